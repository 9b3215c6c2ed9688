#include "agent/live_metrics.h"

#include <string.h>

#include "agent/metrics_text.h"
#include "agent/step_meter.h"
#include "base/clock.h"
#include "base/text.h"
#include "replay/replay.h"
#include "target/process.h"

#define PRUNE_INTERVAL (5 * NS_PER_SECOND)
#define RUN_QUEUE_INTERVAL NS_PER_SECOND
#define MAX_KNOWN_MODULES 256
#define LAUNCH_WEIGHT_NS 20000

struct module_use {
    uint64_t weight;    /* its time in executions and launches */
    uint64_t uncounted; /* launches that were probed since XLA's counter last moved */
    char label[];
};

struct live_process {
    struct job_metrics *job;
    uint64_t seen_at;
    bool has_worked;        /* it has launched or taken a step */
    GHashTable *modules;    /* name to struct module_use */
    GHashTable *run_queues; /* tid to its wait as last read; NULL before the first reading */
    struct step_meter steps;
    struct memory_state *memory[MEMORY_PART_COUNT]; /* or NULL */
    struct gpu_reading *gpus[MAX_HEALTH_GPUS];      /* or NULL */
};

struct live_metrics {
    struct record_output output;
    struct record_output *next;
    struct sink sink;
    struct sink *sinks[2];

    GMutex lock; /* for the rest */
    struct replay *replay;
    GHashTable *processes; /* struct process to struct live_process */
    struct metrics metrics;
    struct record cost;
    uint64_t lapsed_at; /* or 0 */
    uint64_t pruned_at;
    uint64_t run_queues_read_at;
    uint64_t time; /* of the latest record */
    struct incidents *incidents;
};

static struct live_metrics *live_metrics_of(struct sink *sink)
{
    return (struct live_metrics *)((char *)sink - offsetof(struct live_metrics, sink));
}

static struct live_process *find_process(struct sink *sink, const struct process *process)
{
    return g_hash_table_lookup(live_metrics_of(sink)->processes, process);
}

static void forget_memory(struct live_process *measured, size_t part)
{
    g_ptr_array_remove_fast(measured->job->memory, measured->memory[part]);
    memory_state_free(measured->memory[part]);
}

static void free_process(void *data)
{
    struct live_process *measured = data;

    for (size_t part = 0; part < MEMORY_PART_COUNT; part++)
        forget_memory(measured, part);
    for (size_t i = 0; i < MAX_HEALTH_GPUS; i++) {
        g_ptr_array_remove_fast(measured->job->gpus, measured->gpus[i]);
        g_free(measured->gpus[i]);
    }
    markers_free(measured->steps.markers);
    metrics_leave(measured->job);
    g_hash_table_unref(measured->modules);
    g_clear_pointer(&measured->run_queues, g_hash_table_unref);
    g_free(measured);
}

static void raise_incident(struct live_metrics *live, const struct process *process,
                           struct incident what, const char *text)
{
    const struct live_process *measured = find_process(&live->sink, process);

    if (!incidents_raise(live->incidents, what, process, measured ? measured->seen_at : what.time,
                         text))
        live->metrics.skipped_dumps[what.reason]++;
}

static void count_steps(struct live_metrics *live, const struct process *process,
                        struct live_process *measured)
{
    struct stretch slow = step_meter_update(&measured->steps, measured->job, live->time);
    uint64_t overdue_ns =
        process->exited ? 0 : step_meter_find_overdue(&measured->steps, live->time);
    struct incident incident = {.reason = DUMP_SLOW_STEP,
                                .time = slow.end ? slow.end : live->time,
                                .length = slow.end ? stretch_length(slow) : overdue_ns};

    measured->has_worked |= measured->steps.count > 0;
    if (!incident.length)
        return;

    g_autofree char *took = text_from_duration(incident.length);
    g_autofree char *usually = text_from_duration(step_meter_usual_ns(&measured->steps));
    g_autofree char *text = slow.end
                                ? g_strdup_printf("was slow: a step took %s, not %s", took, usually)
                                : g_strdup_printf("was slow: no step has ended for %s", took);
    raise_incident(live, process, incident, text);
}

static void count_all_steps(void *process, void *measured, void *live)
{
    count_steps(live, process, measured);
}

/* A worker, such as a data loader, has JAX mapped too, and is often ended by a signal. */
static void take_death(struct live_metrics *live, const struct process *process,
                       const struct live_process *measured)
{
    bool is_worker = !measured->has_worked && process->parent && process->parent->has_probes;
    enum death_cause cause = process->out_of_memory ? DEATH_OUT_OF_MEMORY
                             : process->death       ? DEATH_SIGNAL
                                                    : DEATH_EXIT_STATUS;
    g_autofree char *text = process->death
                                ? g_strconcat("was ", process->death, NULL)
                                : g_strdup_printf("exited with status %d", process->exit_status);

    (is_worker ? measured->job->worker_deaths : measured->job->main_deaths)[cause]++;
    if (!is_worker || process->out_of_memory)
        raise_incident(live, process,
                       (struct incident){.reason = DUMP_DEATH, .time = process->exited_at}, text);
}

/* This also comes when a process's identity changes, and then it moves to another job. */
static void on_process(struct sink *sink, const struct process *process)
{
    struct live_metrics *live = live_metrics_of(sink);
    struct live_process *before = find_process(sink, process);

    if (before)
        count_steps(live, process, before);

    uint64_t seen_at = before ? before->seen_at : live->time;
    bool has_worked = before && before->has_worked;

    if (before && (process->death || process->exit_status))
        take_death(live, process, before);
    g_hash_table_remove(live->processes, process);
    if (process->exited || !process->has_probes)
        return;

    struct live_process *measured = g_new(struct live_process, 1);
    *measured = (struct live_process){
        .job = metrics_join(&live->metrics, process),
        .seen_at = seen_at,
        .has_worked = has_worked,
        .steps.markers = markers_new(process),
        .modules = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    g_hash_table_insert(live->processes, (void *)process, measured);
}

static struct module_use *use_module(struct live_process *measured, const char *name)
{
    struct module_use *use = g_hash_table_lookup(measured->modules, name);

    if (!use) {
        if (g_hash_table_size(measured->modules) == MAX_KNOWN_MODULES)
            g_hash_table_remove_all(measured->modules);

        g_autofree char *label = metrics_module_label(name);
        use = g_malloc0(sizeof(*use) + strlen(label) + 1);
        memcpy(use->label, label, strlen(label) + 1);
        g_hash_table_insert(measured->modules, g_strdup(name), use);
    }
    return use;
}

static void on_launch(struct sink *sink, const struct launch *launch)
{
    struct live_process *measured = find_process(sink, launch->process);

    if (!measured)
        return;

    struct module_use *use = use_module(measured, launch->module);
    measured->has_worked = true;
    markers_add_launch(measured->steps.markers, launch);
    metrics_module(measured->job, use->label, use->weight += LAUNCH_WEIGHT_NS)->launches++;
    use->uncounted++;
}

static void on_counted(struct sink *sink, const struct counted_launches *counted)
{
    struct live_process *measured = find_process(sink, counted->process);

    if (measured)
        markers_add_counted(measured->steps.markers, counted);
    if (!measured || counted->module_count > 1)
        return;

    struct module_use *use = use_module(measured, counted->modules[0]);
    uint64_t probed = MIN(use->uncounted, counted->count);
    use->uncounted -= probed;
    if (counted->gap_ns && counted->count > probed)
        metrics_module(measured->job, use->label, use->weight)->unprobed_launches +=
            (double)(counted->count - probed);
    else if (!counted->gap_ns)
        use->uncounted = 0;
}

static void on_span(struct sink *sink, const struct span *span)
{
    struct live_process *measured = find_process(sink, span->thread->process);

    if (!measured || span->truncated)
        return;
    if (span->kind == SPAN_EXECUTION && span->group == GROUP_LAUNCH) {
        struct module_use *use = use_module(measured, span->name);

        use->weight += span->end - span->begin;
        histogram_add(&metrics_module(measured->job, use->label, use->weight)->executions,
                      span->end - span->begin);
    }
    markers_add_span(measured->steps.markers, span);
    if (span->kind == SPAN_COMPILE) {
        measured->job->compiles++;
        measured->job->compile_ns += span->end - span->begin;
    }
}

static void on_start(struct sink *sink, const struct annotation_start *start)
{
    struct live_process *measured = find_process(sink, start->thread->process);

    if (measured && (start->claim || start->is_numbered))
        markers_add_start(measured->steps.markers, start);
}

static void on_completion(struct sink *sink, const struct completion *completion)
{
    struct live_process *measured = find_process(sink, completion->process);

    if (measured)
        markers_add_completion(measured->steps.markers, completion);
}

static void on_memory(struct sink *sink, const struct memory_state *state)
{
    struct live_process *measured = find_process(sink, state->process);

    if (!measured)
        return;
    forget_memory(measured, state->part);
    g_ptr_array_add(measured->job->memory,
                    measured->memory[state->part] = memory_state_copy(state));
}

static void on_gpu_reading(struct sink *sink, const struct gpu_reading *reading)
{
    struct live_process *measured = find_process(sink, reading->process);

    if (!measured)
        return;
    if (!measured->gpus[reading->index])
        g_ptr_array_add(measured->job->gpus,
                        measured->gpus[reading->index] = g_new(struct gpu_reading, 1));
    *measured->gpus[reading->index] = *reading;
}

static void on_gpu_xid(struct sink *sink, const struct gpu_xid *xid)
{
    struct live_process *measured = find_process(sink, xid->process);

    if (measured && gpu_xid_meaning(xid->code))
        measured->job->hardware_xids++;
    else if (measured)
        measured->job->other_xids++;
}

/* JAX raises an exception, so the job may well end without a signal. */
static void on_failed_allocation(struct sink *sink, const struct failed_allocation *failure)
{
    raise_incident(live_metrics_of(sink), failure->process,
                   (struct incident){.reason = DUMP_OUT_OF_MEMORY, .time = failure->time},
                   "was out of memory");
}

static void count_costs(struct live_metrics *live, const struct record *record)
{
    struct metrics *metrics = &live->metrics;

    if (record->type == RECORD_START && live->time)
        metrics->restarting_ns += record->time - MIN(live->time, record->time);
    if (record->type == RECORD_LOSS)
        metrics->lost_events += record->loss.events;
    if (record->type == RECORD_LAPSE)
        live->lapsed_at = record->time;
    if (record->type == RECORD_WINDOW && record->window.group == GROUP_SAMPLES && live->lapsed_at) {
        metrics->lapsed_ns += record->time - live->lapsed_at;
        live->lapsed_at = 0;
    }
    if (record->type == RECORD_GPU_LOSS)
        metrics->lost_gpu_records += record->loss.events;
    if (record->type == RECORD_COST) {
        metrics->overhead_ns += record->cost.spent - live->cost.cost.spent;
        metrics->lost_samples += record->cost.lost_samples - live->cost.cost.lost_samples;
        live->cost = *record;
    }
}

static void stop_following(struct live_metrics *live)
{
    g_hash_table_remove_all(live->processes);
    if (live->replay)
        timeline_free(timeline_finish(g_steal_pointer(&live->replay), 0));
    live->cost = (struct record){0};
    live->lapsed_at = 0;
}

/* The timeline would keep names for good, and the metrics need none of these. */
static bool is_needed(const struct record *record)
{
    return record->type <= RECORD_RUN_FAILED
               ? record->type != RECORD_SWITCH && record->type != RECORD_WAKING &&
                     record->type != RECORD_NOTICE
               : record->type == RECORD_IDENTITY || record->type == RECORD_COST ||
                     record->type == RECORD_GPU_LOSS || record->type == RECORD_LAUNCHES ||
                     record->type == RECORD_READING || record->type == RECORD_RESERVATION ||
                     record->type == RECORD_LAPSE ||
                     (record->type >= RECORD_ARRAYS && record->type <= RECORD_MEMORY) ||
                     record->type == RECORD_EXHAUSTED || record->type == RECORD_GPU_STATE ||
                     record->type == RECORD_GPU_XID;
}

static void write_record(struct record_output *output, const struct record *record)
{
    struct live_metrics *live = (struct live_metrics *)output;
    struct record copy = *record;

    live->next->write(live->next, record);
    if (!is_needed(record))
        return;
    g_mutex_lock(&live->lock);
    count_costs(live, record);
    live->time = MAX(live->time, record->time);
    if (record->type == RECORD_START) {
        stop_following(live);
        copy.start.has_helpers = false;
        live->replay = timeline_follow(&copy, live->sinks);
    } else if (live->replay) {
        timeline_feed(live->replay, &copy);
    }
    if (record->type == RECORD_COST)
        g_hash_table_foreach(live->processes, count_all_steps, live);
    if (live->replay && record->time > live->pruned_at + PRUNE_INTERVAL) {
        timeline_prune(live->replay, live->pruned_at);
        live->pruned_at = record->time;
    }
    g_mutex_unlock(&live->lock);
}

static int flush(struct record_output *output)
{
    struct record_output *next = ((struct live_metrics *)output)->next;

    return next->flush(next);
}

struct live_metrics *live_metrics_new(void)
{
    struct live_metrics *live = g_new0(struct live_metrics, 1);

    live->output = (struct record_output){write_record, flush};
    live->sink = (struct sink){.process = on_process,
                               .launch = on_launch,
                               .counted = on_counted,
                               .annotation_start = on_start,
                               .span = on_span,
                               .completion = on_completion,
                               .memory = on_memory,
                               .memory_failed = on_memory,
                               .gpu_reading = on_gpu_reading,
                               .gpu_xid = on_gpu_xid,
                               .failed_allocation = on_failed_allocation};
    live->sinks[0] = &live->sink;
    live->processes = g_hash_table_new_full(NULL, NULL, NULL, free_process);
    live->incidents = incidents_new();
    metrics_init(&live->metrics);
    g_mutex_init(&live->lock);
    return live;
}

void live_metrics_free(struct live_metrics *live)
{
    stop_following(live);
    g_hash_table_unref(live->processes);
    incidents_free(live->incidents);
    metrics_destroy(&live->metrics);
    g_mutex_clear(&live->lock);
    g_free(live);
}

struct record_output *live_metrics_output(struct live_metrics *live, struct record_output *next)
{
    live->next = next;
    return &live->output;
}

struct incident *live_metrics_take_incident(struct live_metrics *live, uint64_t time)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&live->lock);

    return incidents_take(live->incidents, time);
}

void live_metrics_count_dump(struct live_metrics *live, enum dump_reason reason, bool written)
{
    g_mutex_lock(&live->lock);
    (written ? live->metrics.dumps : live->metrics.skipped_dumps)[reason]++;
    g_mutex_unlock(&live->lock);
}

void live_metrics_count_refusal(struct live_metrics *live)
{
    g_mutex_lock(&live->lock);
    live->metrics.refusals++;
    g_mutex_unlock(&live->lock);
}

void live_metrics_take_flight(struct live_metrics *live, uint64_t bytes, uint64_t gap_ns)
{
    g_mutex_lock(&live->lock);
    live->metrics.flight_bytes = bytes;
    live->metrics.unwritten_ns += gap_ns;
    g_mutex_unlock(&live->lock);
}

/* The kernel's own count has no gaps, and costs nothing between two scrapes. */
static void read_run_queues(void *process, void *data, void *unused)
{
    struct live_process *measured = data;
    pid_t pid = (pid_t)((const struct process *)process)->pid;
    g_autoptr(GArray) tids = process_list_threads(pid);
    g_autoptr(GHashTable) before = measured->run_queues;

    measured->run_queues = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < tids->len; i++) {
        pid_t tid = g_array_index(tids, pid_t, i);
        uint64_t waited = process_read_run_queue_ns(pid, tid);
        uint64_t earlier =
            before ? GPOINTER_TO_SIZE(g_hash_table_lookup(before, GINT_TO_POINTER(tid))) : waited;

        measured->job->run_queue_ns += waited - MIN(earlier, waited);
        g_hash_table_insert(measured->run_queues, GINT_TO_POINTER(tid), GSIZE_TO_POINTER(waited));
    }
}

char *live_metrics_render(struct live_metrics *live, const struct viewer *viewer)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&live->lock);

    if (clock_now() > live->run_queues_read_at + RUN_QUEUE_INTERVAL) {
        g_hash_table_foreach(live->processes, read_run_queues, NULL);
        live->run_queues_read_at = clock_now();
    }
    return metrics_render(&live->metrics, viewer);
}
