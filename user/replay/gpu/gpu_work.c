/* The GPUs' work. CUPTI hands its buffers over in any order, so the work is held back and
 * sorted. Only then can streams be drawn and idle time be found. */
#include "replay/gpu/gpu_work.h"

#include <inttypes.h>

#include "base/sorted.h"
#include "model/scopes.h"
#include "replay/gpu/gpu_calls.h"
#include "replay/gpu/gpu_collectives.h"
#include "replay/gpu/gpu_devices.h"
#include "replay/gpu/gpu_idle.h"
#include "replay/op_tracks.h"
#include "replay/processes.h"

#define HELD_BACK 100000
#define MAX_STREAMS 4096

static size_t describe(const struct gpu_work *work, struct span_arg *args, char *details,
                       size_t size)
{
    const struct op *op = work->op;
    size_t count = 0;

    g_snprintf(details, size, "%s %s:%" PRIu64, work->code->file,
               work->kind == GPU_COPY ? "size" : "num_bytes", work->bytes);
    if (work->kind == GPU_KERNEL)
        args[count++] = (struct span_arg){"kernel_details", ARG_LABEL, .text = work->code->file};
    else
        args[count++] =
            (struct span_arg){work->kind == GPU_COPY ? "memcpy_details" : "memset_details",
                              ARG_TEXT, .text = details};
    if (work->correlation)
        args[count++] = (struct span_arg){"correlation_id", ARG_UINT, .natural = work->correlation};
    if (work->node)
        args[count++] = (struct span_arg){"cuda_graph_node_id", ARG_UINT, .natural = work->node};
    return count +
           (op && !work->is_inferred ? op_describe(op, work->op_is_known, args + count) : 0);
}

/* Returns false if there are too many streams. */
static bool find_lane(struct gpu_work *work)
{
    GHashTable *streams = work->device->work->lanes;
    void *stream = GSIZE_TO_POINTER((uint64_t)work->process->index << 32 | work->stream);
    GArray *lanes = g_hash_table_lookup(streams, stream);

    if (!lanes && g_hash_table_size(streams) == MAX_STREAMS)
        return false;
    if (!lanes)
        g_hash_table_insert(streams, stream, lanes = g_array_new(false, true, sizeof(uint64_t)));
    work->lane =
        take_lane(lanes, work->begin + 1, work->end); /* a graph's branches share a stream */
    return true;
}

static void draw_above(struct replay *replay, const struct gpu_work *work)
{
    GHashTable *canvases = work->device->work->canvases;
    struct op_tracks *canvas = g_hash_table_lookup(canvases, work->process);

    if (!canvas)
        g_hash_table_insert(canvases, (void *)work->process,
                            canvas = op_tracks_new(replay, work->process, work->device));
    op_tracks_add_gpu_work(canvas, work);
}

static bool begins_run(const struct gpu_work *work)
{
    GHashTable *first_codes = work->device->work->first_codes;

    if (!work->op_is_known || work->place)
        return work->op_is_known && work->place == WORK_FIRST;

    const struct frame *first = g_hash_table_lookup(first_codes, work->op);
    if (!first)
        g_hash_table_insert(first_codes, (void *)work->op, (void *)work->code);
    return !first || first == work->code;
}

static void hand_over(struct replay *replay, struct gpu_work *work)
{
    struct span_arg args[MAX_SPAN_ARGS];
    char details[256];

    if (replay->draws && !find_lane(work)) {
        replay->timeline->quality.lost_gpu_records++;
        return;
    }
    work->begins_run = begins_run(work);
    idle_take_work(replay, work->device->work->idle, work);
    work->args = args;
    work->arg_count = replay->draws ? describe(work, args, details, sizeof(details)) : 0;
    EMIT(replay, gpu_work, work);
    if (work->site)
        gpu_collectives_hand_over(replay, work);
    if (replay->draws && work->op && !work->is_inferred)
        draw_above(replay, work);
    work->args = NULL;
}

static void release(struct replay *replay, guint count)
{
    g_array_sort(replay->held_work, compare_first_words);
    for (guint i = 0; i < count; i++)
        hand_over(replay, &g_array_index(replay->held_work, struct gpu_work, i));
    g_array_remove_range(replay->held_work, 0, count);
}

static enum gpu_purpose purpose_of(const struct gpu_work *work)
{
    if (work->op && work->op->purpose)
        return work->op->purpose;
    if (g_str_has_prefix(work->code->name, "nccl") || g_str_has_prefix(work->code->name, "rccl"))
        return FOR_COLLECTIVE;
    return work->kind == GPU_COPY && !g_str_equal(work->code->name, "MemcpyD2D") ? FOR_TRANSFER
                                                                                 : FOR_COMPUTING;
}

/* A transfer outside any module has no op to miss. */
static void count_work(struct replay *replay, const struct gpu_work *work)
{
    const struct op *op = work->op;
    uint64_t length = work->end - work->begin;

    replay->timeline->quality.gpu_records++;
    replay->timeline->quality.gpu_ns += length;
    if (!op)
        replay->gpu_ns_without_module += work->kind == GPU_KERNEL ? length : 0;
    else if (!work->op_is_known)
        replay->gpu_ns_without_op += length;
    else if (scopes_are_unknown(op) || !(op->sources->len || work->source))
        replay->gpu_ns_without_line += length;
}

void gpu_take_work(struct replay *replay, const struct record *record)
{
    struct timeline *timeline = replay->timeline;
    struct gpu_work work = {.begin = replay_begin_of(replay, record, MAX(record->work.duration, 1)),
                            .end = record->time,
                            .stream = (uint32_t)record->work.stream,
                            .kind = (enum gpu_work_kind)record->work.kind,
                            .code = ids_frame(timeline->ids, record->work.frame),
                            .node = record->work.node,
                            .bytes = record->work.bytes,
                            .op = ids_op(timeline->ids, record->work.op),
                            .place = (enum work_place)MIN(record->work.place, WORK_RESUMED)};

    if (work.begin == work.end || !work.code || record->work.kind < GPU_KERNEL ||
        record->work.kind > GPU_MEMSET)
        return;

    struct process *process = processes_find(replay, record->work.pid);
    work.process = process;
    work.device = gpu_device(replay, process->pid, record->work.device);

    struct collective_call call = gpu_find_origin(replay, process, record->work.correlation, &work);
    work.purpose = purpose_of(&work);
    if (work.purpose == FOR_COLLECTIVE)
        gpu_collectives_describe(replay, call, &work);
    count_work(replay, &work);
    if (timeline->is_imported) /* each device's is in order already */
        hand_over(replay, &work);
    else if (g_array_append_val(replay->held_work, work)->len == 2 * HELD_BACK)
        release(replay, HELD_BACK);
}

void gpu_finish(struct replay *replay)
{
    release(replay, replay->held_work->len);
    EACH (const struct process, process, replay->timeline->processes)
        gpu_calls_finish(replay, process->work->gpu_calls);
    EACH (const struct gpu_device, device, replay->timeline->gpus) {
        idle_finish(replay, device->work->idle);
        EACH_VALUE (struct op_tracks, tracks, device->work->canvases)
            op_tracks_close(tracks, NULL);
    }
}
