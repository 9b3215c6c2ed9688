#include "model/gpu_activity.h"

#include <glib.h>

#include "base/clock.h"
#include "base/sorted.h"

#define MAX_PROCESSES 1024
#define MAX_INTERVALS 65536
#define MAX_PAUSES 262144 /* the last one then takes in all later ones */
#define FULL_SETS 16      /* the later ones have a smaller limit */
#define MOST_LOST 0.02
#define RELEASE_DELAY (2 * NS_PER_MS) /* from the end of an execution's work to its release */

struct process_activity {
    struct busy_time *busy[ALL_GPUS + 1];
    struct stretch work; /* from the first to the last */
    uint64_t first_call;
    struct stretch probed; /* the probes saw work that began before this, and that ended after it */
    GArray *pauses;  /* of struct stretch, in order. One that never ended ends at UINT64_MAX */
    uint64_t cut_at; /* or 0 */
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
    g_array_unref(process->pauses);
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
    process->pauses = g_array_new(false, false, sizeof(struct stretch));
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

#define PAUSE(process, index) (&g_array_index((process)->pauses, struct stretch, index))

/* An excerpt of a flight recorder can begin inside a pause. */
static void take_tracing(struct process_activity *process, const struct record *record)
{
    guint count = process->pauses->len;
    struct stretch *last = count ? PAUSE(process, count - 1) : NULL;
    bool resumes = record->gpu_tracing.state == GPU_TRACING_RESUMED;
    struct stretch pause = {.begin = resumes ? 0 : record->time,
                            .end = resumes ? record->time : UINT64_MAX};

    if (record->gpu_tracing.state == GPU_TRACING_CUT)
        process->cut_at = record->time;
    else if (last && (resumes || last->end == UINT64_MAX || count == MAX_PAUSES))
        last->end = pause.end;
    else
        g_array_append_val(process->pauses, pause);
}

void gpu_activity_take(struct gpu_activity *activity, const struct record *record, uint32_t device)
{
    bool is_execution = (record->type == RECORD_BEGIN || record->type == RECORD_END) &&
                        record->span.kind == SPAN_EXECUTION &&
                        record->span.group == GROUP_GPU_LAUNCH;
    bool is_release = record->type == RECORD_RESERVATION && !record->reservation.moved_from;
    struct process_activity *process =
        is_execution || is_release || record->type == RECORD_GPU_CALL ||
                record->type == RECORD_GPU_TRACING || record->type == RECORD_GPU_WORK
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
    } else if (record->type == RECORD_GPU_TRACING) {
        take_tracing(process, record);
    } else if (record->type == RECORD_BEGIN) {
        process->probed.end = MAX(process->probed.end, time);
    } else {
        process->probed.begin = MIN(process->probed.begin, time);
        if (is_release)
            process->probed.end = MAX(process->probed.end, time - MIN(RELEASE_DELAY, time));
    }
}

/* The time around `time` in which no work was recorded. */
static struct stretch find_silence(const struct process_activity *process, uint64_t time)
{
    if (!process->busy[ALL_GPUS] || time <= process->work.begin)
        return (struct stretch){.begin = 0, .end = process->work.begin};
    if (time >= process->work.end)
        return (struct stretch){.begin = process->work.end, .end = UINT64_MAX};

    struct stretch gap = busy_time_next_gap(process->busy[ALL_GPUS], time);
    return gap.begin <= time && time <= gap.end ? gap
                                                : (struct stretch){.begin = time, .end = time};
}

/* CUPTI reports neither the work that was unfinished when a pause began, nor what was queued during
 * it. So a pause reaches from the last work before it to the first work after it. */
static void widen_pauses(struct process_activity *process)
{
    guint kept = 0;

    for (guint i = 0; i < process->pauses->len; i++) {
        struct stretch pause = {.begin = find_silence(process, PAUSE(process, i)->begin).begin,
                                .end = find_silence(process, PAUSE(process, i)->end).end};

        if (kept && pause.begin <= PAUSE(process, kept - 1)->end)
            stretch_widen(PAUSE(process, kept - 1), pause);
        else
            *PAUSE(process, kept++) = pause;
    }
    g_array_set_size(process->pauses, kept);
}

static void finish_process(void *pid, void *data, void *unused)
{
    struct process_activity *process = data;

    for (size_t i = 0; i <= ALL_GPUS; i++)
        if (process->busy[i])
            busy_time_finish(process->busy[i]);
    widen_pauses(process);
}

void gpu_activity_finish(struct gpu_activity *activity)
{
    g_hash_table_foreach(activity->processes, finish_process, NULL);
}

uint64_t gpu_activity_paused_ns(const struct gpu_activity *activity, uint32_t pid,
                                struct stretch stretch)
{
    const struct process_activity *process = find(activity, pid);
    uint64_t ns = 0;

    guint count = process ? process->pauses->len : 0;
    size_t begun =
        count ? count_up_to(process->pauses->data, count, sizeof(stretch), stretch.begin) : 0;

    for (size_t i = MAX(begun, 1) - 1; i < count && PAUSE(process, i)->begin < stretch.end; i++) {
        uint64_t begin = MAX(stretch.begin, PAUSE(process, i)->begin);

        ns += MAX(MIN(stretch.end, PAUSE(process, i)->end), begin) - begin;
    }
    return ns;
}

/* CUPTI starts after the probes do, and stops before them. */
bool gpu_activity_covers(const struct gpu_activity *activity, uint32_t pid, struct stretch stretch)
{
    const struct process_activity *process = find(activity, pid);

    return process && process->busy[ALL_GPUS] &&
           (double)activity->lost <= MOST_LOST * (double)activity->records &&
           (stretch.begin >= process->work.begin || process->probed.begin > process->first_call) &&
           (stretch.end <= process->work.end ||
            (!process->cut_at && process->probed.end <= process->work.end)) &&
           gpu_activity_paused_ns(activity, pid, stretch) == 0;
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

struct gpu_coverage gpu_activity_coverage(const struct gpu_activity *activity, uint32_t pid)
{
    const struct process_activity *process = find(activity, pid);

    if (!process)
        return (struct gpu_coverage){0};
    return (struct gpu_coverage){
        .first_call = process->first_call == UINT64_MAX ? 0 : process->first_call,
        .work = process->busy[ALL_GPUS] ? process->work : (struct stretch){0},
        .cut_at = process->cut_at};
}
