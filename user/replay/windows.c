#include "replay/windows.h"

#include "replay/notices.h"
#include "replay/processes.h"
#include "replay/spans/launches.h"
#include "replay/spans/spans.h"
#include "replay/threads/sched.h"
#include "replay/threads/waits.h"

static bool is_shared(size_t group)
{
    return group == GROUP_SCHED || group == GROUP_SAMPLES || group == GROUP_CLOCKS;
}

char *windows_name_group(const struct replay *replay, size_t group, const char *before_probe)
{
    if (group >= GROUP_NATIVE && group < GROUP_OWN)
        return g_strdup_printf("%s--probe %zu", before_probe, group - GROUP_NATIVE + 1);
    return g_strdup(replay->group_names[group] ? replay->group_names[group]
                                               : probe_group_name((unsigned)group));
}

/* `process` is NULL for the windows that all share. */
static struct window *window_of(struct replay *replay, const struct process *process, size_t group)
{
    return process ? &process->work->windows[group] : &replay->shared[group];
}

static void close_window(struct replay *replay, struct process *process, size_t group,
                         enum window_state next, uint64_t time)
{
    if (process)
        spans_cut_process(replay, process, (uint32_t)group, time);
    else if (group == GROUP_SCHED)
        sched_forget(replay, time);
    for (size_t i = 0; !process && group != GROUP_SCHED && i < replay->timeline->threads->len; i++)
        waits_cut(replay, replay->timeline->threads->pdata[i], time);
    if (process && group == GROUP_LAUNCH && next == WINDOW_PAUSED)
        launches_pause(replay, process);
}

static void close_gap(struct replay *replay, struct process *process, size_t group,
                      struct stretch gap)
{
    const struct window *window = window_of(replay, process, group);
    struct coverage *total = &replay->coverage[group];
    uint64_t length = gap.end - gap.begin;
    g_autofree char *name = windows_name_group(replay, group, "");
    g_autofree char *track = g_strconcat("Gaps in ", name, NULL);

    replay_mark(replay, process, track, "not probed", gap.begin, gap.end);
    *(window->awaited ? &total->awaited_ns : &total->paused_ns) += length;
    total->lapsed_ns += window->has_lapsed ? length : 0;
    replay->late_forks += window->awaited && group == GROUP_LAUNCH;
    if (group == GROUP_SAMPLES) {
        busy_time_add(replay->timeline->lapses, gap);
        waits_skip(replay, gap.end);
    }
    if (process && !window->awaited) {
        if (group == (process->work->windows[GROUP_STARTS].since ? GROUP_STARTS : GROUP_ANNOTATION))
            process->starts_missed_at = gap.end;
        process->has_op_gaps |= group == GROUP_OP;
        process->gap_ns[group] += length;
    }
}

static void describe_coverage(struct process *process, size_t group, uint64_t time)
{
    const struct window *windows = process->work->windows;
    bool is_whole = windows[group].state != WINDOW_PAUSED && !process->gap_ns[group];

    if (group == GROUP_COLLECTIVE)
        process->sees_collectives = is_whole;
    if (group == GROUP_STARTS)
        process->counts_annotations = is_whole;
    if (group != GROUP_LAUNCH && group != GROUP_STARTS && group != GROUP_ANNOTATION)
        return;
    process->probed_since =
        windows[GROUP_LAUNCH].state != WINDOW_PAUSED && windows[GROUP_STARTS].state != WINDOW_PAUSED
            ? (group == GROUP_ANNOTATION && process->probed_since ? process->probed_since : time)
            : 0;
    process->unprobed_ns = process_unprobed_ns(process, time);
    process->unprobed_since = process->probed_since ? 0 : time;
}

static void change_window(struct replay *replay, struct process *process, size_t group,
                          enum window_state state, uint64_t time)
{
    struct window *window = window_of(replay, process, group);
    uint64_t length = elapsed(window->since, time);

    if (window->state == state)
        return;
    if (window->state == WINDOW_ON) {
        close_window(replay, process, group, state, time);
        replay->coverage[group].on_ns += length;
    } else if (window->state == WINDOW_PAUSED) {
        close_gap(replay, process, group, (struct stretch){window->since, window->since + length});
    }
    window->awaited = window->has_lapsed = false;
    window->opened_at = window->state == WINDOW_OFF && state == WINDOW_ON ? time : 0;
    window->state = state;
    window->since = MAX(window->since, time);
    if (process)
        describe_coverage(process, group, time);
}

/* A window that now goes on was off since the damage, whatever it was before that. */
static void take_state(struct replay *replay, struct process *process, const struct record *record)
{
    size_t group = record->window.group;
    enum window_state state = (enum window_state)record->window.state;
    struct window *window = window_of(replay, process, group);

    if (window->known_after != replay->damage.gaps && window->state == WINDOW_ON &&
        state == WINDOW_ON)
        change_window(replay, process, group, WINDOW_PAUSED, window->since);
    change_window(replay, process, group, state, record->time);
    window->known_after = replay->damage.gaps;
    window->has_lapsed |= record->window.has_failed;
}

void windows_take(struct replay *replay, const struct record *record)
{
    size_t group = record->window.group;

    if (group >= GROUP_COUNT || record->window.state > WINDOW_PAUSED)
        return;
    if (group >= GROUP_OWN && !replay->group_names[group])
        replay->group_names[group] =
            catalog_text(replay->timeline->catalog, record_string(record, 0));
    /* The recorder starts the timers last, and says so. */
    if (group == GROUP_SAMPLES && record->window.state == WINDOW_ON &&
        replay->shared[GROUP_SAMPLES].state == WINDOW_ON && !replay->timeline->quality.samples) {
        replay->timeline->sampled_from = record->time;
        waits_skip(replay, record->time);
    }
    if (is_shared(group)) {
        take_state(replay, NULL, record);
        return;
    }

    struct process *process = processes_find(replay, record->window.pid);
    if (process->exited)
        return;
    if (!process->has_probes) {
        process->has_probes = true;
        EMIT(replay, process, process);
    }
    take_state(replay, process, record);
}

static void lapse(struct replay *replay, struct process *process, size_t group, uint64_t time)
{
    struct window *window = window_of(replay, process, group);

    if (window->state != WINDOW_ON)
        return;
    change_window(replay, process, group, WINDOW_PAUSED, time);
    window->has_lapsed = true;
}

void windows_take_lapse(struct replay *replay, const struct record *record)
{
    EACH (struct process, process, replay->timeline->processes) {
        for (unsigned group = 0; group < GROUP_COUNT; group++)
            if (record->lapse.is_total || !outlasts_lapse(group))
                lapse(replay, process, group, record->time);
        process->work->has_lost_readings |= record->lapse.is_total;
        spans_cut_process(replay, process, record->lapse.is_total ? ALL_GROUPS : GROUP_LAUNCH,
                          record->time);
    }
    lapse(replay, NULL, GROUP_SCHED, record->time);
    lapse(replay, NULL, GROUP_CLOCKS, record->time);
    lapse(replay, NULL, GROUP_SAMPLES, record->time);
}

static void set_suspended(struct replay *replay, bool is_suspended, uint64_t time)
{
    const GPtrArray *processes = replay->timeline->processes;

    for (size_t i = 0; i <= processes->len; i++) {
        struct process *process = i < processes->len ? processes->pdata[i] : NULL;

        for (size_t group = 0; group < GROUP_COUNT; group++) {
            struct window *window =
                is_shared(group) == !process ? window_of(replay, process, group) : NULL;

            if (window && window->is_suspended && window->state == WINDOW_PAUSED)
                change_window(replay, process, group, WINDOW_ON, time);
            if (window)
                window->is_suspended = is_suspended && window->state == WINDOW_ON;
        }
    }
}

void windows_suspend(struct replay *replay, uint64_t time)
{
    set_suspended(replay, true, time);
    windows_take_lapse(
        replay, &(struct record){.type = RECORD_LAPSE, .time = time, .lapse.is_total = true});
}

void windows_resume(struct replay *replay, uint64_t time)
{
    set_suspended(replay, false, time);
}

void windows_expect(struct replay *replay, struct process *process, size_t group)
{
    struct window *window = window_of(replay, process, group);

    if (window->known_after == replay->damage.gaps || window->state != WINDOW_OFF)
        return;
    change_window(replay, process, group, WINDOW_PAUSED, replay->damage.gap_begin);
    window->has_lapsed = true;
}

void windows_confirm(struct replay *replay, struct process *process, size_t group, uint64_t time)
{
    struct window *window = window_of(replay, process, group);

    if (window->known_after == replay->damage.gaps || is_shared(group) != !process)
        return;
    windows_expect(replay, process, group);
    window->known_after = replay->damage.gaps;
    windows_take(replay, &(struct record){.type = RECORD_WINDOW,
                                          .time = time,
                                          .window = {.pid = process ? process->pid : 0,
                                                     .group = group,
                                                     .state = WINDOW_ON}});
}

/* A forked child has its parent's libraries at once, but its probes only a moment later. */
void windows_inherit(struct process *child, uint64_t time)
{
    for (size_t group = 0; child->parent && group < GROUP_COUNT; group++)
        if (child->parent->work->windows[group].state != WINDOW_OFF)
            child->work->windows[group] =
                (struct window){.state = WINDOW_PAUSED, .since = time, .awaited = true};
}

/* A child that goes straight on to exec has missed nothing. */
void windows_disinherit(struct process *child)
{
    for (size_t group = 0; group < GROUP_COUNT; group++)
        if (child->work->windows[group].awaited)
            child->work->windows[group] = (struct window){0};
}

void windows_close(struct replay *replay, struct process *process, uint64_t time)
{
    for (size_t group = 0; group < GROUP_COUNT; group++)
        if (process || is_shared(group))
            change_window(replay, process, group, WINDOW_OFF, time);
}
