#include "replay/replay.h"

#include <inttypes.h>

#include "base/progress.h"
#include "base/text.h"
#include "replay/closing_notices.h"
#include "replay/damage.h"
#include "replay/gpu/eager_kernels.h"
#include "replay/gpu/gpu_calls.h"
#include "replay/gpu/gpu_collectives.h"
#include "replay/gpu/gpu_devices.h"
#include "replay/gpu/gpu_queue.h"
#include "replay/gpu/gpu_work.h"
#include "replay/gpu_readings.h"
#include "replay/lifecycle.h"
#include "replay/memory.h"
#include "replay/notices.h"
#include "replay/one_process.h"
#include "replay/processes.h"
#include "replay/redaction.h"
#include "replay/spans/collectives.h"
#include "replay/spans/launches.h"
#include "replay/spans/spans.h"
#include "replay/standings.h"
#include "replay/threads/final_states.h"
#include "replay/threads/samples.h"
#include "replay/threads/sched.h"
#include "replay/threads/waits.h"
#include "replay/windows.h"

#define RECORDS_PER_PROGRESS 65536
#define MAX_LAPSES 4096

/* Any span may have lost its end, and any CPU a switch. */
static void begin_loss(struct replay *replay, const struct record *record)
{
    struct timeline *timeline = replay->timeline;

    timeline->quality.lost_events += record->loss.events;
    replay->loss_size += record->loss.events;
    if (replay->loss_begin)
        return;
    replay->loss_begin = timeline->end;
    sched_forget(replay, timeline->end);
    EACH (struct process, process, timeline->processes) {
        process->has_losses = true;
        spans_cut_process(replay, process, ALL_GROUPS, timeline->end);
    }
}

static void end_loss(struct replay *replay)
{
    if (!replay->loss_begin)
        return;

    g_autofree char *text =
        g_strdup_printf("%" PRIu64 " event%s lost", replay->loss_size, plural(replay->loss_size));
    replay_mark(replay, NULL, "Lost events", text, replay->loss_begin, replay->timeline->end);
    replay->loss_begin = 0;
    replay->loss_size = 0;
}

static void take_resident(struct replay *replay, const struct record *record)
{
    struct resident resident = {processes_find(replay, record->resident.pid), record->time,
                                record->resident.bytes};

    EMIT(replay, resident, &resident);
}

/* The records that only the timeline itself needs. */
static void take_rest(struct replay *replay, const struct record *record)
{
    struct timeline *timeline = replay->timeline;
    struct quality *quality = &timeline->quality;

    if (record->type == RECORD_STOP) {
        quality->complete = true;
        replay->damage.is_in_trace = record->stop.is_partial;
    } else if (record->type == RECORD_COST) {
        quality->overhead =
            (double)record->cost.spent / (double)MAX(timeline->end - timeline->begin, 1);
        quality->lost_samples = record->cost.lost_samples;
        quality->host_busy_ns = record->cost.busy;
        quality->host_stolen_ns = record->cost.stolen;
    } else if (record->type == RECORD_GPU_LOSS) {
        quality->lost_gpu_records += record->loss.events;
    } else if (record->type == RECORD_SOURCE) {
        source_texts_take(timeline->source_texts, record);
    } else if (record->type >= RECORD_FRAME && record->type <= RECORD_OP_MEMBER) {
        replay->catalog_full |= !ids_take(timeline->ids, record);
    }
}

/* By the type of record. One that `needs_pid` begins with that, and is dropped if it is 0. */
static const struct {
    void (*take)(struct replay *replay, const struct record *record);
    bool needs_pid;
} takers[] = {
    [RECORD_NOTICE] = {.take = replay_take_notice},
    [RECORD_LOSS] = {.take = begin_loss},
    [RECORD_DAMAGE] = {.take = damage_take},
    [RECORD_PROCESS] = {.take = lifecycle_take_process},
    [RECORD_IDENTITY] = {.take = lifecycle_take_identity},
    [RECORD_THREAD] = {.take = lifecycle_take_thread},
    [RECORD_EXEC] = {.take = lifecycle_take_exec},
    [RECORD_THREAD_EXIT] = {.take = lifecycle_take_thread_exit},
    [RECORD_PROCESS_EXIT] = {.take = lifecycle_take_exit},
    [RECORD_WINDOW] = {.take = windows_take},
    [RECORD_LAPSE] = {.take = windows_take_lapse},
    [RECORD_SWITCH] = {.take = sched_take_switch},
    [RECORD_WAKING] = {.take = sched_take_waking},
    [RECORD_NEIGHBOUR] = {.take = sched_take_neighbour},
    [RECORD_BEGIN] = {.take = spans_take, .needs_pid = true},
    [RECORD_END] = {.take = spans_take, .needs_pid = true},
    [RECORD_ARGUMENTS] = {.take = spans_take, .needs_pid = true},
    [RECORD_RUN_ID] = {.take = spans_take, .needs_pid = true},
    [RECORD_RUN_FAILED] = {.take = spans_take, .needs_pid = true},
    [RECORD_SAMPLE] = {.take = replay_take_sample, .needs_pid = true},
    [RECORD_OP_RUN] = {.take = replay_take_op_run, .needs_pid = true},
    [RECORD_THREAD_LABEL] = {.take = replay_take_thread_label},
    [RECORD_WAIT] = {.take = waits_take_stack, .needs_pid = true},
    [RECORD_OFF_CPU] = {.take = waits_take_off_cpu, .needs_pid = true},
    [RECORD_LAUNCHES] = {.take = launches_take_counted},
    [RECORD_READING] = {.take = launches_take_reading},
    [RECORD_RANK] = {.take = collectives_take_rank, .needs_pid = true},
    [RECORD_GROUP_READING] = {.take = standings_take_reading, .needs_pid = true},
    [RECORD_GROUP_STANDING] = {.take = standings_take, .needs_pid = true},
    [RECORD_RESIDENT] = {.take = take_resident},
    [RECORD_GPU_STATE] = {.take = gpu_readings_take_state, .needs_pid = true},
    [RECORD_GPU_XID] = {.take = gpu_readings_take_xid, .needs_pid = true},
    [RECORD_ARRAYS] = {.take = memory_take_part},
    [RECORD_ALLOCATOR] = {.take = memory_take_part},
    [RECORD_MEMORY] = {.take = memory_take_part},
    [RECORD_PLAN] = {.take = memory_take_plan},
    [RECORD_BUFFER] = {.take = memory_take_buffer},
    [RECORD_EXHAUSTED] = {.take = memory_take_failure},
    [RECORD_GPU_CALL] = {.take = gpu_take_call, .needs_pid = true},
    [RECORD_NVTX_RANGE] = {.take = gpu_take_call, .needs_pid = true},
    [RECORD_GPU_NODE] = {.take = gpu_take_node, .needs_pid = true},
    [RECORD_GPU_WORK] = {.take = gpu_take_work, .needs_pid = true},
    [RECORD_RESERVATION] = {.take = gpu_queue_take, .needs_pid = true},
    [RECORD_COLLECTIVE_CALL] = {.take = gpu_collectives_take_call, .needs_pid = true},
    [RECORD_OP_LAUNCH] = {.take = eager_kernels_take_launch, .needs_pid = true},
};

void timeline_feed(struct replay *replay, struct record *record)
{
    struct timeline *timeline = replay->timeline;

    record->time = MAX(record->time, timeline->begin);
    timeline->end = MAX(timeline->end, record->time);
    timeline->frontends |= frontend_bit_of(record);
    if (record->type != RECORD_LOSS)
        end_loss(replay);
    if (replay->damage.gaps)
        damage_recover(replay, record);
    if (record_is_in_time_order(record))
        gpu_queue_advance(replay, record->time);

    if (record->type >= G_N_ELEMENTS(takers) || !takers[record->type].take)
        take_rest(replay, record);
    else if ((uint32_t)record->fields[0] || !takers[record->type].needs_pid)
        takers[record->type].take(replay, record);
}

static struct timeline *timeline_new(const struct record *start, char *const *user_code)
{
    struct timeline *timeline = g_new0(struct timeline, 1);

    timeline->host = g_strdup(record_string(start, 0));
    timeline->kernel = g_strdup(record_string(start, 1));
    timeline->machine = g_strdup(record_string(start, 2));
    timeline->cpus = (uint32_t)start->start.cpus;
    timeline->is_exact = start->start.exact;
    timeline->is_imported = start->start.imported;
    timeline->frontends = frontend_bit_of(start);
    timeline->begin = timeline->end = MAX(start->time, 1); /* a time of 0 means "none" */
    timeline->unix_begin = start->start.unix_time;
    timeline->processes = g_ptr_array_new_with_free_func(lifecycle_free_process);
    timeline->threads = g_ptr_array_new_with_free_func(lifecycle_free_thread);
    timeline->notices = g_ptr_array_new_with_free_func(g_free);
    timeline->traced_annotations = g_ptr_array_new_with_free_func(g_free);
    timeline->gpus = g_ptr_array_new_with_free_func(gpu_free_device);
    timeline->collective_sites = gpu_collectives_new_sites();
    timeline->gpu_health = g_ptr_array_new_with_free_func(g_free);
    timeline->neighbours = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    timeline->gpu_activity = gpu_activity_new();
    timeline->lapses = busy_time_new(MAX_LAPSES);
    timeline->programs = programs_new();
    timeline->source_texts = source_texts_new();
    timeline->catalog = catalog_new(user_code);
    timeline->ids = ids_new(timeline->catalog, timeline->programs);
    timeline->quality.overhead = -1;
    return timeline;
}

static void note_work(struct replay *replay, const struct record *record)
{
    if (!replay->timeline->is_imported)
        gpu_endings_match_work(replay->gpu_endings, record);
    gpu_activity_take(replay->timeline->gpu_activity, record,
                      record->type == RECORD_GPU_WORK
                          ? gpu_device(replay, record->work.pid, record->work.device)->number
                          : 0);
}

/* Modules and devices can come after the work that needs them, and that work after its step. An
 * import has its devices first, and so needs one pass fewer. */
static void look_ahead(struct replay *replay, struct capture_reader *reader)
{
    struct record record;
    bool needs_second_pass = false;

    while (capture_read(reader, &record)) {
        gpu_endings_list_executions(replay->gpu_endings, &record);
        if (record.type == RECORD_HLO)
            programs_take(replay->timeline->programs, &record);
        else if (record.type == RECORD_GPU_DEVICE)
            gpu_take_device(replay, &record);
        else if (replay->timeline->is_imported)
            note_work(replay, &record);
        else
            needs_second_pass |= record.type == RECORD_GPU_WORK || record.type == RECORD_GPU_CALL;
    }
    capture_read_start(reader, &record, NULL);
    while (needs_second_pass && capture_read(reader, &record))
        note_work(replay, &record);
    gpu_activity_finish(replay->timeline->gpu_activity);
    capture_read_start(reader, &record, NULL);
}

static struct replay *replay_new(const struct record *start, char *const *user_code,
                                 struct sink *const *sinks)
{
    struct replay *replay =
        NEW(struct replay, .timeline = timeline_new(start, user_code), .user_code = user_code,
            .sinks = sinks, .processes = g_hash_table_new(NULL, NULL),
            .threads = g_hash_table_new(NULL, NULL),
            .cpus = g_array_new(false, true, sizeof(struct cpu)),
            .has_helpers = start->start.has_helpers, .gpu_endings = gpu_endings_new(),
            .gpus_by_ordinal = g_hash_table_new(NULL, NULL),
            .held_work = g_array_new(false, false, sizeof(struct gpu_work)));

    for (; *sinks; sinks++)
        for (const struct sink *sink = *sinks; sink; sink = sink->next)
            replay->draws |= sink->mark != NULL;
    replay->shared[GROUP_SCHED] = replay->shared[GROUP_SAMPLES] =
        (struct window){.state = WINDOW_ON, .since = replay->timeline->begin};
    return replay;
}

struct replay *timeline_follow(const struct record *start, struct sink *const *sinks)
{
    return replay_new(start, NULL, sinks);
}

struct timeline *timeline_finish(struct replay *replay, uint64_t unread_bytes)
{
    struct timeline *timeline = replay->timeline;

    end_loss(replay);
    final_states_emit(replay);
    sched_forget(replay, timeline->end);
    lifecycle_finish(replay);
    gpu_finish(replay);
    windows_close(replay, NULL, timeline->end);
    damage_explain(replay, unread_bytes);
    closing_notices_add(replay);
    busy_time_finish(timeline->lapses);
    EMIT(replay, finish, timeline);
    g_hash_table_unref(replay->processes);
    g_hash_table_unref(replay->threads);
    g_array_unref(replay->cpus);
    g_hash_table_unref(replay->gpus_by_ordinal);
    g_array_unref(replay->held_work);
    gpu_endings_free(replay->gpu_endings);
    g_free(replay);
    return timeline;
}

struct timeline *timeline_replay(struct capture_reader *reader,
                                 const struct replay_options *options, struct sink *const *sinks,
                                 GError **error)
{
    g_autoptr(OneProcess) filter = options && options->pid ? one_process_new(options->pid) : NULL;
    g_autoptr(GPtrArray) redacted = g_ptr_array_new_with_free_func(g_free);
    struct record record;

    if (!capture_read_start(reader, &record, error))
        return NULL;

    struct replay *replay = replay_new(&record, options ? options->user_code : NULL, sinks);
    replay->timeline->is_redacted = options && options->redacts;
    replay->timeline->step_name = options ? options->step : NULL;
    if (replay->has_helpers)
        look_ahead(replay, reader);
    EMIT(replay, start, replay->timeline);
    for (uint64_t count = 0; capture_read(reader, &record); count++) {
        if (count % RECORDS_PER_PROGRESS == 0 && options && options->progress.what)
            progress_show(options->progress.what,
                          ((double)options->progress.index + capture_share_read(reader)) /
                              (double)MAX(options->progress.count, 1));
        if (replay->timeline->is_redacted)
            redact_record(&record, redacted, replay->timeline);
        if (!filter || one_process_filter(filter, &record))
            timeline_feed(replay, &record);
    }
    return timeline_finish(replay, capture_unread_bytes(reader));
}

void timeline_prune(struct replay *replay, uint64_t time)
{
    lifecycle_prune(replay, time);
}

void timeline_free(struct timeline *timeline)
{
    g_ptr_array_unref(timeline->threads);
    g_ptr_array_unref(timeline->processes);
    g_ptr_array_unref(timeline->notices);
    g_ptr_array_unref(timeline->traced_annotations);
    g_ptr_array_unref(timeline->gpus);
    g_ptr_array_unref(timeline->gpu_health);
    g_hash_table_unref(timeline->neighbours);
    g_hash_table_unref(timeline->collective_sites);
    gpu_activity_free(timeline->gpu_activity);
    busy_time_free(timeline->lapses);
    ids_free(timeline->ids);
    catalog_free(timeline->catalog);
    source_texts_free(timeline->source_texts);
    programs_free(timeline->programs);
    g_free(timeline->host);
    g_free(timeline->kernel);
    g_free(timeline->machine);
    g_free(timeline);
}
