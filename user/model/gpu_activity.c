#include "model/gpu_activity.h"

#include <glib.h>

#include "base/clock.h"

#define MAX_PROCESSES 1024
#define MAX_INTERVALS 65536
#define FULL_SETS 16 /* the later ones have a smaller limit */
#define MOST_LOST 0.02
#define RELEASE_DELAY (2 * NS_PER_MS) /* from the end of an execution's work to its release */

struct process_activity {
    struct busy_time *busy[ALL_GPUS + 1];
    struct stretch work; /* from the first to the last */
    uint64_t first_call;
    struct stretch probed; /* the probes saw work that began before this, and that ended after it */
};

struct gpu_activity {
    GHashTable *processes;
    size_t sets;
    uint64_t records;
    uint64_t lost;
};

static void free_process(void *data)
{
    struct process_activity *process = data;

    for (size_t i = 0; i <= ALL_GPUS; i++)
        g_clear_pointer(&process->busy[i], busy_time_free);
    g_free(process);
}

struct gpu_activity *gpu_activity_new(void)
{
    struct gpu_activity *activity = g_new0(struct gpu_activity, 1);

    activity->processes = g_hash_table_new_full(NULL, NULL, NULL, free_process);
    return activity;
}

void gpu_activity_free(struct gpu_activity *activity)
{
    g_hash_table_unref(activity->processes);
    g_free(activity);
}

static struct process_activity *find(const struct gpu_activity *activity, uint64_t pid)
{
    return g_hash_table_lookup(activity->processes, GUINT_TO_POINTER((uint32_t)pid));
}

static struct process_activity *find_or_add(struct gpu_activity *activity, uint64_t pid)
{
    struct process_activity *process = find(activity, pid);

    if (process || g_hash_table_size(activity->processes) == MAX_PROCESSES)
        return process;
    process = g_new0(struct process_activity, 1);
    process->work.begin = process->first_call = process->probed.begin = UINT64_MAX;
    g_hash_table_insert(activity->processes, GUINT_TO_POINTER((uint32_t)pid), process);
    return process;
}

static void add_work(struct gpu_activity *activity, struct process_activity *process,
                     uint32_t device, struct stretch work)
{
    if (!process->busy[device])
        process->busy[device] =
            busy_time_new(activity->sets++ < FULL_SETS ? MAX_INTERVALS : MAX_INTERVALS / 64);
    busy_time_add(process->busy[device], work);
    process->work =
        (struct stretch){MIN(process->work.begin, work.begin), MAX(process->work.end, work.end)};
}

void gpu_activity_take(struct gpu_activity *activity, const struct record *record, uint32_t device)
{
    bool is_execution = (record->type == RECORD_BEGIN || record->type == RECORD_END) &&
                        record->span.kind == SPAN_EXECUTION &&
                        record->span.group == GROUP_GPU_LAUNCH;
    bool is_release = record->type == RECORD_RESERVATION && !record->reservation.moved_from;
    struct process_activity *process = is_execution || is_release ||
                                               record->type == RECORD_GPU_CALL ||
                                               record->type == RECORD_GPU_WORK
                                           ? find_or_add(activity, record->fields[0])
                                           : NULL;
    uint64_t time = record->time;

    if (record->type == RECORD_GPU_LOSS)
        activity->lost += record->loss.events;
    if (!process)
        return;

    if (record->type == RECORD_GPU_WORK) {
        struct stretch work = {time - MIN(record->work.duration, time), time};

        add_work(activity, process, device % MAX_GPUS, work);
        add_work(activity, process, ALL_GPUS, work);
        activity->records++;
    } else if (record->type == RECORD_GPU_CALL) {
        process->first_call = MIN(process->first_call, time);
    } else if (record->type == RECORD_BEGIN) {
        process->probed.end = MAX(process->probed.end, time);
    } else {
        process->probed.begin = MIN(process->probed.begin, time);
        if (is_release)
            process->probed.end = MAX(process->probed.end, time - MIN(RELEASE_DELAY, time));
    }
}

static void finish_process(void *pid, void *data, void *unused)
{
    struct process_activity *process = data;

    for (size_t i = 0; i <= ALL_GPUS; i++)
        if (process->busy[i])
            busy_time_finish(process->busy[i]);
}

void gpu_activity_finish(struct gpu_activity *activity)
{
    g_hash_table_foreach(activity->processes, finish_process, NULL);
}

/* CUPTI starts after the probes do, and stops before them. */
bool gpu_activity_covers(const struct gpu_activity *activity, uint32_t pid, struct stretch stretch)
{
    const struct process_activity *process = find(activity, pid);

    return process && process->busy[ALL_GPUS] &&
           (double)activity->lost <= MOST_LOST * (double)activity->records &&
           (stretch.begin >= process->work.begin || process->probed.begin > process->first_call) &&
           (stretch.end <= process->work.end || process->probed.end <= process->work.end);
}

const struct busy_time *gpu_activity_of(const struct gpu_activity *activity, uint32_t pid,
                                        uint32_t device)
{
    const struct process_activity *process = find(activity, pid);

    return process ? process->busy[device] : NULL;
}

bool gpu_activity_has_several_processes(const struct gpu_activity *activity)
{
    return g_hash_table_size(activity->processes) > 1;
}

uint64_t gpu_activity_unseen_ns(const struct gpu_activity *activity, uint32_t pid, uint64_t end)
{
    const struct process_activity *process = find(activity, pid);
    uint64_t seen_from = process ? MIN(process->work.begin, end) : 0;

    return process ? seen_from - MIN(process->first_call, seen_from) : 0;
}
