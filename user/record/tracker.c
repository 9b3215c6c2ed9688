#include "record/tracker.h"

#include <string.h>

#include "base/clock.h"
#include "capture/identity.h"
#include "kernel/native_probe.h"
#include "record/fork_guard.h"
#include "record/gpu_watch.h"
#include "record/helpers.h"
#include "record/memory_watch.h"
#include "record/snapshot.h"
#include "target/container.h"
#include "target/process.h"

/* A process that has loaded no code for a while is looked at less often. Importing JAX takes
 * several times as long as this interval. */
#define QUIET_AFTER (5 * NS_PER_SECOND)
#define QUIET_INTERVAL (100 * NS_PER_MS)
#define QUIET_INTERVAL_FOR_EACH (20 * NS_PER_MS)
#define WATCH_INTERVAL (10 * NS_PER_MS)

/* Generated code looks like a new library too, and makes the list of mappings longer each time. So
 * a look that has found none is followed by a rest of this many times its length. */
#define REST_AFTER_NOTHING 300
#define LONGEST_REST (5 * NS_PER_SECOND)

#define EXEC_DELAY_US 3000

#define IDENTITY_INTERVAL NS_PER_SECOND
#define GAP_ECHO NS_PER_SECOND
#define STILL_AFTER NS_PER_SECOND
#define STILL_INTERVAL (10 * NS_PER_SECOND)

struct tracked {
    struct loader_target target;
    uint64_t round;   /* the last update that found it alive */
    bool awaits_code; /* as its last inspection said */
    uint64_t library_kb;
    unsigned libraries; /* mappings of files, at its last inspection */
    uint64_t rests_until;
    uint64_t changed_at;
    uint64_t checked_at;
    uint64_t measured_at;
    uint64_t identified_at;
    uint64_t resident;
    struct credentials credentials;
    bool is_job;
    unsigned progress; /* as last seen to change, at that time */
    uint64_t progress_at;
    uint64_t stacks_at;
    uint64_t gap_at; /* when its launches were last found not to be probed, or 0 */
    const struct probing *probing;
    struct probe_groups *probes;
    struct fork_guard guard;
    uint64_t left_alone_until;
    void *polls[FRAMEWORK_COUNT]; /* the states of those that have started */
    struct facts facts;
};

static void free_tracked(void *data)
{
    struct tracked *process = data;

    helpers_withdraw(process->probing->helpers, &process->target);
    gpu_watch_withdraw(process->probing->gpus, process->target.pid);
    memory_watch_withdraw(process->probing->memory, process->facts.counts);
    probe_groups_free(process->probes);
    EACH_FRAMEWORK (id, counters)
        if (process->polls[id])
            frameworks[id]->counters->stop(process->polls[id]);
    process_counts_release(process->facts.counts);
    g_free(process);
}

struct tracker {
    const struct probing *probing;
    struct loader *loader;
    struct inspector *inspector;
    struct drain *drain;
    const GPtrArray *native_probes;
    GHashTable *processes; /* pid to struct tracked */
    GArray *targets;       /* as last listed, or NULL */
    uint64_t target_changes;
    bool has_had_targets;
    bool has_gaps; /* some process has launch gaps */
    bool watching; /* some process may be about to load code that we want */
    struct containers *containers;
    uint64_t swept_at;
    uint64_t round;
    struct watchers watchers; /* those for whom the budget is not raised as a whole */
    bool has_seen_job;
    uint64_t native_seen; /* bit n: a target has mapped the library of the nth --probe */
};

struct tracker *tracker_new(const struct probing *probing, struct inspector *inspector,
                            const GPtrArray *native_probes)
{
    struct tracker *tracker = g_new(struct tracker, 1);

    *tracker = (struct tracker){
        .probing = probing,
        .loader = probing->loader,
        .inspector = inspector,
        .drain = probing->drain,
        .native_probes = native_probes,
        .processes = g_hash_table_new_full(NULL, NULL, NULL, free_tracked),
        .containers = containers_new(),
    };
    return tracker;
}

static void write_polled(void *drain, const struct record *record)
{
    drain_record(drain, record);
}

static void start_polling(const struct tracker *tracker, struct tracked *process)
{
    struct poll_context context = {process->target.pid,        &process->facts, tracker->loader,
                                   tracker->probing->governor, write_polled,    tracker->drain};

    EACH_FRAMEWORK (id, counters)
        if (!process->polls[id] &&
            (!tracker->probing->compiles_only || frameworks[id]->counters->explains_hangs))
            process->polls[id] = frameworks[id]->counters->start(&context);
}

static void poll_frameworks(const struct tracked *process, bool is_last)
{
    EACH_FRAMEWORK (id, counters)
        if (process->polls[id])
            frameworks[id]->counters->poll(process->polls[id], is_last);
}

/* The resolver may trust what it reads of a framework's objects only once the probes on their frees
 * are on. It gets the facts before BPF does, so that no event comes that it cannot read. */
static void share_facts(struct tracker *tracker, struct tracked *process,
                        const struct inspection *inspection)
{
    bool has_changed[FRAMEWORK_COUNT];
    bool any = false;

    for (unsigned id = 0; id < FRAMEWORK_COUNT; id++) {
        const struct framework_facts *found = &inspection->facts.of[id];
        struct framework_facts *known = &process->facts.of[id];

        has_changed[id] = found->is_found &&
                          memcmp(found->own, known->own, sizeof(found->own)) != 0 &&
                          (!frameworks[id]->code || process->guard.is_holding ||
                           probe_groups_is_on(process->probes, GROUP_COMPILE));
        if (has_changed[id])
            *known = *found;
        any |= has_changed[id];
    }
    if (any)
        drain_facts(tracker->drain, process->target.pid, &process->facts);
    EACH_FRAMEWORK (id, tell_bpf)
        if (has_changed[id])
            frameworks[id]->tell_bpf(&process->facts, tracker->loader, process->target.pid);
    start_polling(tracker, process);
}

static void add_plans(struct tracked *process, const struct inspection *inspection, unsigned group)
{
    for (size_t i = 0; i < inspection->plans->len; i++)
        if (g_array_index(inspection->plans, struct probe_plan, i).group == group)
            probe_groups_add(process->probes,
                             &g_array_index(inspection->plans, struct probe_plan, i));
}

static void report_failure(struct tracker *tracker, pid_t pid, const GError *error)
{
    if (!process_has_exited(pid))
        drain_notice(tracker->drain, "process_not_probed pid cause",
                     "process %d is not fully probed: %s", pid, error->message);
}

static void guard_forks(const struct tracker *tracker, struct tracked *process)
{
    bool is_held =
        !fork_guard_update(&process->guard, tracker->loader, tracker->drain, process->target.pid,
                           tracker->probing->governor->options.exact);

    probe_groups_hold(process->probes, is_held);
    if (is_held)
        process->facts.counts->frees_seen_from = UINT64_MAX;
    else if (process->facts.counts->frees_seen_from == UINT64_MAX &&
             probe_groups_is_on(process->probes, GROUP_COMPILE))
        process->facts.counts->frees_seen_from = clock_now();
}

static void probe_new_code(struct tracker *tracker, struct tracked *process)
{
    pid_t pid = process->target.pid;
    uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
    g_autoptr(GError) error = NULL;
    g_autoptr(Inspection) inspection = inspect(tracker->inspector, pid, &error);

    if (!inspection) {
        report_failure(tracker, pid, error);
        return;
    }
    if (inspection->is_job && !inspection->awaits_code &&
        inspection->mappings->len == process->libraries)
        process->rests_until =
            clock_now() +
            MIN(REST_AFTER_NOTHING * (clock_read(CLOCK_THREAD_CPUTIME_ID) - began), LONGEST_REST);
    process->libraries = inspection->mappings->len;
    inspection_keep(inspection, process->facts.counts->leases);
    if (inspection->is_job)
        guard_forks(tracker, process);
    share_facts(tracker, process, inspection);

    /* Compiles come first, so that the other groups' events can be resolved from the start. */
    add_plans(process, inspection, GROUP_COMPILE);
    share_facts(tracker, process, inspection);
    if (inspection->is_job)
        memory_watch_offer(process->probing->memory, pid, &process->facts);
    for (unsigned turn = 1; turn < GROUP_COUNT && !tracker->probing->compiles_only; turn++)
        add_plans(process, inspection, (GROUP_COMPILE + turn) % GROUP_COUNT);

    process->awaits_code = inspection->awaits_code;
    process->is_job = inspection->is_job;
    tracker->has_seen_job |= inspection->is_job;
    tracker->native_seen |= inspection->native_found;
    helpers_offer(process->probing->helpers, &process->target, &process->facts);
    gpu_watch_offer(process->probing->gpus, pid, inspection->mappings);
    for (size_t i = 0; i < inspection->notices->len; i++)
        drain_record(tracker->drain, inspection->notices->pdata[i]);
}

/* A host has hundreds of processes, and under the agent most have all that they will ever load. */
static uint64_t quiet_interval(const struct tracker *tracker, const struct tracked *process)
{
    uint64_t interval = MAX(QUIET_INTERVAL, tracker->targets->len * QUIET_INTERVAL_FOR_EACH) *
                        governor_pace(tracker->probing->governor);

    return MIN(interval, MAX((clock_now() - process->changed_at) / 4, QUIET_INTERVAL));
}

static void watch_for_code(struct tracker *tracker, struct tracked *process)
{
    uint64_t now = clock_now();
    bool quiet = now - process->changed_at > QUIET_AFTER || !process->awaits_code;
    struct process_status status;

    tracker->watching |= !quiet;
    if (now < process->rests_until ||
        (quiet && now - process->checked_at < quiet_interval(tracker, process)))
        return;
    process->checked_at = now;
    if (!process_read_status(process->target.pid, &status) ||
        status.library_kb == process->library_kb)
        return;
    process->library_kb = status.library_kb;
    process->changed_at = now;
    probe_new_code(tracker, process);
}

static void write_command(struct tracker *tracker, struct tracked *process)
{
    pid_t pid = process->target.pid;
    g_auto(GStrv) command = process_read_command(pid);
    struct process_status status;

    if (!command || !process_read_status(pid, &status) ||
        !credentials_read(pid, &process->credentials))
        return;

    struct record record = {.type = RECORD_PROCESS,
                            .process = {(uint64_t)pid, (uint64_t)status.parent},
                            .strings = (const char *const *)command,
                            .string_count = g_strv_length(command)};
    drain_record(tracker->drain, &record);

    const struct container *home = containers_find(tracker->containers, pid);
    const char *names[] = {home ? home->id : "", home ? home->name : "", home ? home->pod : "",
                           home ? home->namespace : ""};
    struct record identity = {.type = RECORD_IDENTITY,
                              .identity = {.pid = (uint64_t)pid,
                                           .inner_pid = (uint64_t)status.inner_pid,
                                           .birth = process_read_birth(pid)},
                              .strings = names,
                              .string_count = home ? G_N_ELEMENTS(names) : 0};

    identity_put_credentials(&identity, &process->credentials);
    drain_record(tracker->drain, &identity);
}

static void check_memory_and_owner(struct tracker *tracker, struct tracked *process)
{
    if (clock_now() - process->measured_at < quiet_interval(tracker, process) &&
        process->measured_at)
        return;

    uint64_t bytes = process_read_resident(process->target.pid);
    struct credentials present;

    if (bytes && bytes != process->resident)
        drain_record(
            tracker->drain,
            &(struct record){RECORD_RESIDENT, .resident = {(uint64_t)process->target.pid, bytes}});
    process->measured_at = clock_now();
    process->resident = bytes;
    memory_watch_see_resident(process->probing->memory, process->facts.counts, bytes);
    if (!tracker->probing->governor->options.is_background &&
        clock_now() < process->identified_at + IDENTITY_INTERVAL)
        return;
    process->identified_at = clock_now();
    if (credentials_read(process->target.pid, &present) &&
        !credentials_equal(&present, &process->credentials))
        write_command(tracker, process);
}

/* A job that hangs has no samples, and its own threads' waits are not copied as Python's are. */
static void look_if_still(struct tracker *tracker, struct tracked *process)
{
    unsigned progress = process->facts.counts->op_samples + process->facts.counts->launches;
    uint64_t now = clock_now();

    if (progress != process->progress || !process->progress_at) {
        process->progress = progress;
        process->progress_at = now;
    }
    if (!process->is_job || now < process->progress_at + STILL_AFTER ||
        process->stacks_at > process->progress_at ||
        (process->stacks_at && now < process->stacks_at + STILL_INTERVAL))
        return;
    process->stacks_at = now;
    snapshot_take(tracker->loader, tracker->drain, SNAPSHOT_THREADS, process->target.pid);
}

/* A window has no step to show for a stall that began just before it. Only the counters have, so
 * they keep the pace of a gap for a while. */
static void watch_for_gap(struct tracker *tracker, struct tracked *process)
{
    uint64_t now = clock_now();

    if (probe_groups_is_paused(process->probes, GROUP_LAUNCH))
        process->gap_at = now;
    process->facts.counts->has_launch_gaps = process->gap_at && now < process->gap_at + GAP_ECHO;
    tracker->has_gaps |= process->facts.counts->has_launch_gaps;
}

static void update_target(struct tracker *tracker, const struct loader_target *target)
{
    struct tracked *process = g_hash_table_lookup(tracker->processes, GINT_TO_POINTER(target->pid));

    if (!process || process->target.program != target->program) {
        process = g_new(struct tracked, 1);
        *process = (struct tracked){.target = *target,
                                    .awaits_code = true,
                                    .library_kb = UINT64_MAX,
                                    .changed_at = clock_now(),
                                    .probing = tracker->probing,
                                    .probes = probe_groups_new(tracker->probing, target->pid),
                                    .facts.counts = process_counts_new()};
        process->facts.counts->program = target->program;
        g_hash_table_insert(tracker->processes, GINT_TO_POINTER(target->pid), process);
        if (!tracker->probing->governor->options.exact)
            process->left_alone_until =
                loader_fork_history(tracker->loader, target->pid).left_alone_until;
    }
    process->round = tracker->round;
    if (clock_now() < process->left_alone_until)
        return;
    if (!process->checked_at)
        write_command(tracker, process);
    if (process->is_job)
        guard_forks(tracker, process);
    watch_for_code(tracker, process);
    check_memory_and_owner(tracker, process);
    poll_frameworks(process, false);
    look_if_still(tracker, process);
    if (atomic_exchange(&process->facts.counts->wants_snapshot, false))
        memory_watch_hurry(process->probing->memory, process->facts.counts);

    if (process->facts.counts->cupti_is_on) { /* it sees these calls, and more of them */
        probe_groups_remove(process->probes, GROUP_DRIVER);
        process->facts.counts->driver_is_unprobed = true;
    }
    probe_groups_govern(process->probes, process->facts.counts,
                        watchers_may_see(&tracker->watchers, &process->credentials));
    watch_for_gap(tracker, process);
}

/* Its exit may have been lost, or it may only have left its cgroup. */
static gboolean drop_if_gone(void *pid, void *process, void *context)
{
    const struct tracker *tracker = context;

    if (((struct tracked *)process)->round == tracker->round)
        return false;
    drain_record(tracker->drain, &(struct record){RECORD_PROCESS_EXIT,
                                                  .exit = {GPOINTER_TO_SIZE(pid), .unseen = true}});
    return true;
}

size_t tracker_update(struct tracker *tracker)
{
    uint64_t changes = loader_counters(tracker->loader).target_changes;

    /* Listing them visits every slot of the map. */
    if (!tracker->targets || changes != tracker->target_changes) {
        g_clear_pointer(&tracker->targets, g_array_unref);
        tracker->targets = loader_list_targets(tracker->loader);
        tracker->target_changes = changes;
    }

    const GArray *targets = tracker->targets;

    tracker->round++;
    tracker->has_had_targets |= targets->len > 0;
    tracker->watching = tracker->has_gaps = false;
    for (size_t i = 0; i < targets->len; i++)
        update_target(tracker, &g_array_index(targets, struct loader_target, i));
    g_hash_table_foreach_remove(tracker->processes, drop_if_gone, tracker);
    if (clock_now() > tracker->swept_at + SWEEP_INTERVAL) {
        inspector_sweep(tracker->inspector);
        tracker->swept_at = clock_now();
    }
    return targets->len;
}

static gboolean is_unwatched(void *pid, void *process, void *watchers)
{
    return !watchers_may_see(watchers, &((struct tracked *)process)->credentials);
}

bool tracker_take_watchers(struct tracker *tracker, const struct watchers *watchers)
{
    bool own_all = watchers_exist(watchers) &&
                   !g_hash_table_find(tracker->processes, is_unwatched, (void *)watchers);

    tracker->watchers = own_all ? (struct watchers){0} : *watchers;
    return own_all;
}

static void take_lapse(void *pid, void *process, void *unused)
{
    probe_groups_take_lapse(((struct tracked *)process)->probes);
}

void tracker_take_lapse(struct tracker *tracker)
{
    g_hash_table_foreach(tracker->processes, take_lapse, NULL);
}

const GArray *tracker_targets(const struct tracker *tracker)
{
    return tracker->targets;
}

void tracker_wait(struct tracker *tracker)
{
    const struct governor *governor = tracker->probing->governor;
    uint64_t interval =
        (tracker->watching ? WATCH_INTERVAL : QUIET_INTERVAL) * governor_pace(governor);

    if (tracker->has_gaps)
        interval = MIN(interval, QUIET_INTERVAL * governor_pace_in_gaps(governor));
    if (watchers_exist(&tracker->watchers))
        interval = MIN(interval, QUIET_INTERVAL);
    loader_wait(tracker->loader, (int)(interval / NS_PER_MS));
    /* Most children call exec at once, and are not worth probing before that. */
    if (tracker->target_changes != loader_counters(tracker->loader).target_changes)
        g_usleep(EXEC_DELAY_US);
}

static void poll_for_the_last_time(void *pid, void *process, void *unused)
{
    poll_frameworks(process, true);
}

void tracker_finish(struct tracker *tracker)
{
    g_hash_table_foreach(tracker->processes, poll_for_the_last_time, NULL);
}

void tracker_report_missing(struct tracker *tracker)
{
    if (!tracker->has_had_targets)
        drain_notice(tracker->drain, "no_process",
                     "no process was there to record (`jitscope ps` lists the jobs)");
    else if (!tracker->has_seen_job)
        drain_notice(tracker->drain, "no_framework",
                     "no XLA or PyTorch was found: no target loaded either, so this capture has "
                     "samples and scheduling "
                     "but no launches or annotations (`jitscope ps` lists the jobs)");
    for (size_t i = 0; i < tracker->native_probes->len; i++) {
        const struct native_probe *probe = tracker->native_probes->pdata[i];

        if (!(tracker->native_seen >> i & 1))
            drain_notice(tracker->drain, "library_not_loaded symbol library",
                         "%s was not probed: no target was seen to load %s (see /proc/PID/maps "
                         "for the file's name)",
                         probe->symbol, probe->library);
    }
}

void tracker_free(struct tracker *tracker)
{
    if (!tracker)
        return;
    g_hash_table_unref(tracker->processes);
    containers_free(tracker->containers);
    g_clear_pointer(&tracker->targets, g_array_unref);
    g_free(tracker);
}
