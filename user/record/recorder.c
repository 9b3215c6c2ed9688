#include "record/recorder.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/privileges.h"
#include "base/text.h"
#include "kernel/keeper.h"
#include "kernel/requirements.h"
#include "record/fork_guard.h"
#include "record/gpu_watch.h"
#include "record/helpers.h"
#include "record/memory_watch.h"
#include "record/pacer.h"
#include "record/snapshot.h"
#include "record/tracker.h"
#include "target/process.h"
#include "version.h"

/* Each wake-up costs the job, so the ring is left to fill to about this before it is read. */
#define BYTES_PER_POLL (1U << 20)
#define SHORTEST_POLL (5 * NS_PER_MS)
#define LONGEST_POLL (90 * NS_PER_MS)
#define BACKGROUND_POLL (250 * NS_PER_MS)
#define SEARCH_INTERVAL (90 * NS_PER_MS)

struct recorder {
    struct recorder_options options;
    struct loader *loader;
    struct inspector *inspector;
    struct target_finder *finder;
    GArray *first; /* what its first look found */
    uint64_t searched_at;
    struct ring *ring;
    struct mapping_log *mappings;
    struct drain *drain;
    struct resolver *resolver;
    struct pacer *pacer;
    struct probing probing;
    struct tracker *tracker;
    GThread *tracker_thread; /* keeps reading a new jaxlib off the drain's path */
    atomic_bool stopping;
    atomic_bool is_broken;
    GMutex watchers_lock;
    struct watchers watchers;
    bool has_had_targets;
    atomic_size_t processes;
    uint64_t polled_at;
    uint64_t polled_bytes;
};

/* A misspelt --probe is worth stopping for while that costs nothing. */
static bool check_native_probes(const struct inspection *inspection, GError **error)
{
    for (size_t i = 0; i < MAX_NATIVE_PROBES; i++)
        if (inspection->native_problems[i])
            return fail(error, "%s", inspection->native_problems[i]);
    return true;
}

/* Of the many processes in a cgroup or on a host, only those with JAX are worth reading ahead. */
static GArray *list_first_of_note(const struct recorder *recorder)
{
    GArray *pids = g_array_new(false, false, sizeof(pid_t));

    for (size_t i = 0; !recorder->options.command_held && i < recorder->first->len; i++)
        if (recorder->options.selection.pids->len > 0 ||
            target_finder_is_job(g_array_index(recorder->first, pid_t, i)))
            g_array_append_val(pids, g_array_index(recorder->first, pid_t, i));
    return pids;
}

/* Also fills the inspector's cache, so that the probes go on right at the start. */
static bool inspect_targets(struct recorder *recorder, GError **error)
{
    g_autoptr(GArray) pids = list_first_of_note(recorder);
    bool were_named = recorder->options.selection.pids->len > 0;

    for (size_t i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        g_autoptr(Inspection) inspection =
            inspect(recorder->inspector, pid, were_named ? error : NULL);

        if (inspection ? !check_native_probes(inspection, error) : were_named)
            return false;
        if (inspection && !inspection->is_job && !recorder->options.stacks_only)
            say("process %d has no XLA or PyTorch in it so far: its samples and scheduling are "
                "recorded, and "
                "either is picked up if it or a child loads it",
                pid);
    }
    return true;
}

/* Loading the helper takes it to read the job's seccomp filters. */
bool recorder_needs_admin(const struct recorder_options *options)
{
    return options->hlo || options->gpu || recording_needs_admin();
}

struct recorder *recorder_new(const struct recorder_options *options, GError **error)
{
    g_autoptr(Recorder) recorder = g_new0(struct recorder, 1);

    g_mutex_init(&recorder->watchers_lock);
    recorder->options = *options;
    recorder->inspector = inspector_new(options->native_probes);
    if (options->hlo)
        inspector_expect_helper(recorder->inspector, options->gpu, options->prefers_plugin);
    recorder->finder = target_finder_new(&recorder->options.selection, error);
    if (!recorder->finder)
        return NULL;
    recorder->first = target_finder_look(recorder->finder);
    if (options->helper_only)
        return inspect_targets(recorder, error) ? g_steal_pointer(&recorder) : NULL;
    recorder->loader = loader_new(error);

    /* The keeper, which reads nothing of the job's, goes on having it for a process whose first
     * thread has exited. */
    if (!recorder_needs_admin(options))
        privileges_keep(~CAPABILITY(CAP_SYS_ADMIN));
    recorder->pacer =
        recorder->loader ? pacer_new(recorder->loader, &options->governor, error) : NULL;
    recorder->mappings = recorder->pacer ? mapping_log_open(error) : NULL;
    if (!recorder->mappings)
        return NULL;

    g_autoptr(GArray) jobs = list_first_of_note(recorder);
    uint64_t watched_at = clock_now();
    loader_watch_forks(recorder->loader, (const pid_t *)jobs->data, jobs->len);
    if (!inspect_targets(recorder, error))
        return NULL;
    if (!options->governor.exact)
        fork_guard_look(recorder->loader, jobs, watched_at);
    return g_steal_pointer(&recorder);
}

static void write_start(struct recorder *recorder)
{
    struct utsname system = {0};

    uname(&system);

    const char *host = getenv("JITSCOPE_HOST"); /* in a pod, the host name is the pod's */
    const char *strings[] = {host && *host ? host : system.nodename, system.release, system.machine,
                             JITSCOPE_VERSION};
    struct record record = {
        .type = RECORD_START,
        .time = clock_now(),
        .start = {clock_unix(), (uint64_t)sysconf(_SC_NPROCESSORS_CONF),
                  recorder->options.governor.exact, recorder->options.hlo},
        .strings = strings,
        .string_count = G_N_ELEMENTS(strings),
    };
    resolver_record(recorder->resolver, &record);
}

static void write_threads(struct recorder *recorder, pid_t pid)
{
    g_autoptr(GArray) tids = process_list_threads(pid);

    for (size_t i = 0; i < tids->len; i++) {
        pid_t tid = g_array_index(tids, pid_t, i);
        g_autofree char *name = process_read_name(tid);
        struct record record = {.type = RECORD_THREAD,
                                .thread = {(uint64_t)pid, (uint64_t)tid},
                                .strings = (const char *const *)&name,
                                .string_count = 1};

        if (name)
            drain_record(recorder->drain, &record);
    }
}

static bool add_target(struct recorder *recorder, pid_t pid, GError **error)
{
    if (loader_has_target(recorder->loader, pid))
        return true;
    if (!loader_add_target(recorder->loader, pid, error))
        return false;
    write_threads(recorder, pid);
    if (process_has_exited(pid))
        drain_record(recorder->drain, &(struct record){RECORD_PROCESS_EXIT,
                                                       .exit = {(uint64_t)pid, .unseen = true}});
    return true;
}

/* From the moment that a process is a target, BPF adds what it forks and names its new threads.
 * So each is added before its threads are listed, and a second listing finds the children
 * that were forked just before their parent was added. */
static bool add_targets(struct recorder *recorder, const GArray *pids, GError **error)
{
    const struct selection *selection = &recorder->options.selection;
    bool with_children = selection->pids->len > 0 || selection->only_jobs;

    for (int round = 0; pids->len > 0 && round < 1 + with_children; round++) {
        g_autoptr(GArray) tree =
            with_children ? process_list_tree(pids) : g_array_copy((GArray *)pids);

        loader_watch_forks(recorder->loader, (const pid_t *)tree->data, tree->len);
        for (size_t i = 0; i < tree->len; i++)
            if (!add_target(recorder, g_array_index(tree, pid_t, i), error))
                return false;
    }
    return true;
}

static void search_for_targets(struct recorder *recorder)
{
    const GArray *targets = tracker_targets(recorder->tracker);
    uint64_t now = recorder->searched_at = clock_now();
    g_autoptr(GArray) found = target_finder_look(recorder->finder);
    g_autoptr(GError) error = NULL;

    for (size_t i = 0; targets && i < targets->len; i++) {
        const struct loader_target *target = &g_array_index(targets, struct loader_target, i);

        if (target->program < now && target_finder_has_lost(recorder->finder, target->pid))
            loader_remove_target(recorder->loader, target->pid);
    }
    if (!add_targets(recorder, found, &error))
        drain_notice(recorder->drain, "process_not_added cause", "%s", error->message);
}

static void update_targets(struct recorder *recorder)
{
    size_t count = tracker_update(recorder->tracker);

    recorder->has_had_targets |= count > 0 || recorder->options.selection.pids->len > 0;
    recorder->processes = MAX(count, !recorder->has_had_targets);
}

/* The drain has put the lapse into the capture, before anything that is written here. */
static void end_lapse(struct recorder *recorder)
{
    g_autofree char *length = text_from_duration(clock_now() - loader_lapsed_at(recorder->loader));

    tracker_take_lapse(recorder->tracker);
    pacer_pause(recorder->pacer);
    if (!keeper_end_lapse(loader_keeper(recorder->loader))) {
        drain_notice(recorder->drain, "keeper_died",
                     "the recording ends here: " KEEPER_NAME
                     ", the process that held its probes, was killed");
        recorder->is_broken = true;
        return;
    }
    drain_notice(recorder->drain, "lapse length",
                 "jitscope was stopped or hung, so its probes and timers came off the job for %s. "
                 "That time has no samples, spans or scheduling",
                 length);
    pacer_resume(recorder->pacer);
}

static struct watchers copy_watchers(struct recorder *recorder)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&recorder->watchers_lock);

    return recorder->watchers;
}

/* The helper's messages have no way to say that they are urgent, and --exact waits for nothing. */
static void watch_resolver(const struct recorder *recorder)
{
    if (recorder->loader && !recorder->options.hlo && !recorder->options.stacks_only &&
        !recorder->options.governor.exact)
        drain_watch_resolver(recorder->drain, loader_counters(recorder->loader).urgent_events);
}

static void *track(void *context)
{
    struct recorder *recorder = context;
    const struct governor *governor = pacer_governor(recorder->pacer);
    const struct governor_options *usual = &recorder->options.governor;
    const struct governor_options close = governor_close_options(usual);

    for (bool closely = false; !recorder->stopping;) {
        tracker_wait(recorder->tracker);
        watch_resolver(recorder);
        drain_events(recorder->drain); /* a probe may have woken it for an event that cannot wait */
        if (loader_lapsed_at(recorder->loader))
            end_lapse(recorder);
        if (recorder->is_broken)
            break;

        struct watchers watchers = copy_watchers(recorder);
        if (closely != tracker_take_watchers(recorder->tracker, &watchers)) {
            closely = !closely;
            pacer_update(recorder->pacer, closely ? &close : usual);
        }
        if (clock_now() > recorder->searched_at + SEARCH_INTERVAL * governor_pace(governor))
            search_for_targets(recorder);
        update_targets(recorder);
        pacer_update(recorder->pacer, NULL);
        pacer_watch_faults(recorder->pacer, memory_watch_wants_faults(recorder->probing.memory));
        if (!usual->exact)
            loader_note_governed(recorder->loader);
    }
    return NULL;
}

void recorder_set_watchers(struct recorder *recorder, const struct watchers *watchers)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&recorder->watchers_lock);

    if (watchers->count != recorder->watchers.count)
        loader_wake(recorder->loader);
    recorder->watchers = *watchers;
}

void recorder_take_stacks(struct recorder *recorder)
{
    snapshot_take(recorder->loader, recorder->drain, SNAPSHOT_STACKS, 0);
}

void recorder_tick(struct recorder *recorder)
{
    drain_record(recorder->drain, &(struct record){.type = RECORD_TICK});
}

static bool begin_output(struct recorder *recorder, struct record_output *output, GError **error)
{
    g_autoptr(GArray) pids = list_first_of_note(recorder);

    recorder->resolver =
        resolver_new(recorder->loader, recorder->mappings, output, recorder->options.native_probes);
    resolver_prepare(recorder->resolver, pids);
    write_start(recorder);
    output->flush(output);
    if (recorder->loader && !(recorder->ring = ring_open(recorder->loader, error)))
        return false;
    recorder->drain = drain_new(recorder->ring, recorder->resolver, output);
    return true;
}

/* With no probes to tell when a process loads something, this one look is all there is. */
static void offer_without_bpf(struct recorder *recorder, pid_t pid)
{
    g_autoptr(Inspection) inspection = inspect(recorder->inspector, pid, NULL);

    if (!inspection)
        return;

    struct facts facts = inspection->facts;
    facts.counts = process_counts_new();
    facts.counts->driver_is_unprobed = true;
    inspection_keep(inspection, facts.counts->leases);
    write_threads(recorder, pid);
    helpers_offer(recorder->probing.helpers, &(struct loader_target){.pid = pid}, &facts);
    gpu_watch_offer(recorder->probing.gpus, pid, inspection->mappings);
    process_counts_release(facts.counts);
}

static size_t count_alive(const GArray *pids)
{
    size_t count = 0;

    for (size_t i = 0; i < pids->len; i++)
        count += !process_has_exited(g_array_index(pids, pid_t, i));
    return count;
}

bool recorder_start(struct recorder *recorder, struct record_output *output, GError **error)
{
    const struct recorder_options *options = &recorder->options;
    struct helper_options helper_options = {
        .hlo = options->hlo,
        .gpu = options->gpu,
        .keeps_graphs = options->keeps_graphs,
        .keeps_cupti = options->keeps_cupti,
        .prefers_plugin = options->prefers_plugin,
        .pids = options->command_held ? NULL : options->selection.pids};

    if (!begin_output(recorder, output, error))
        return false;
    recorder->probing.helpers = helpers_new(&helper_options, recorder->drain);
    if (!options->stacks_only)
        recorder->probing.gpus = gpu_watch_new(recorder->drain, options->governor.is_background);
    if (options->helper_only) {
        drain_notice(recorder->drain, "helper_only",
                     "--helper-only records no launches, samples or scheduling, "
                     "so there are no steps, and idle time has no cause");
        for (size_t i = 0; i < options->selection.pids->len; i++)
            offer_without_bpf(recorder, g_array_index(options->selection.pids, pid_t, i));
        return true;
    }
    loader_enable(recorder->loader, true);
    if (!add_targets(recorder, recorder->first, error))
        return false;
    pacer_begin(recorder->pacer, recorder->drain);

    recorder->probing = (struct probing){
        recorder->loader,
        recorder->drain,
        pacer_governor(recorder->pacer),
        recorder->probing.helpers,
        options->stacks_only,
        options->stacks_only ? NULL : memory_watch_new(recorder->drain, &options->governor),
        recorder->probing.gpus};
    recorder->tracker =
        tracker_new(&recorder->probing, recorder->inspector, recorder->options.native_probes);
    recorder->processes = 1;
    if (!options->command_held)
        update_targets(recorder);
    memory_watch_begin(recorder->probing.memory);
    pacer_start(recorder->pacer, resolver_costs(recorder->resolver));
    return true;
}

struct recorder_progress recorder_poll(struct recorder *recorder)
{
    struct recorder_progress progress = {
        .processes =
            recorder->loader ? recorder->processes : count_alive(recorder->options.selection.pids)};

    if (!recorder->tracker_thread && recorder->tracker)
        recorder->tracker_thread = g_thread_new("tracker", track, recorder);
    watch_resolver(recorder);

    struct drain_totals totals = drain_events(recorder->drain);
    uint64_t now = clock_now();
    uint64_t longest =
        recorder->options.governor.exact ? LONGEST_POLL / 4
        : recorder->options.governor.is_background && !watchers_exist(&recorder->watchers)
            ? BACKGROUND_POLL
            : LONGEST_POLL;
    uint64_t affordable = MIN(now - recorder->polled_at, longest) * BYTES_PER_POLL /
                          MAX(totals.bytes - recorder->polled_bytes, 1);

    progress.next_poll_ns = CLAMP(affordable, SHORTEST_POLL, longest);
    progress.events = totals.events;
    progress.ready = helpers_are_ready(recorder->probing.helpers);
    recorder->polled_at = now;
    recorder->polled_bytes = totals.bytes;
    progress.lost_events = totals.lost_events;
    progress.is_broken = recorder->is_broken;
    progress.write_failed = drain_write_error(recorder->drain) != 0;
    return progress;
}

static void stop_tracking(struct recorder *recorder)
{
    recorder->stopping = true;
    if (!recorder->tracker_thread)
        return;
    loader_wake(recorder->loader);
    g_thread_join(g_steal_pointer(&recorder->tracker_thread));
}

void recorder_stop(struct recorder *recorder)
{
    struct record stop = {.type = RECORD_STOP};

    stop_tracking(recorder);
    g_clear_pointer(&recorder->probing.gpus, gpu_watch_free);
    helpers_finish(g_steal_pointer(&recorder->probing.helpers));
    if (recorder->loader) {
        if (loader_lapsed_at(recorder->loader) && !recorder->is_broken)
            end_lapse(recorder);
        if (!recorder->options.selection.only_jobs && !recorder->options.stacks_only)
            tracker_report_missing(recorder->tracker);
        tracker_finish(recorder->tracker);
        /* A wait that has not ended may have no stack yet. */
        if (!recorder->options.stacks_only)
            snapshot_take(recorder->loader, recorder->drain, SNAPSHOT_PYTHON, 0);
        loader_enable(recorder->loader, false);
        pacer_finish(recorder->pacer);
    }
    stop.stop.unix_time = clock_unix();
    drain_record(recorder->drain, &stop);
    memory_watch_hold(recorder->probing.memory);
    g_clear_pointer(&recorder->tracker, tracker_free);
    memory_watch_finish(g_steal_pointer(&recorder->probing.memory));
    g_clear_pointer(&recorder->drain, drain_free);
    if (recorder->loader)
        keeper_dismiss(loader_keeper(recorder->loader));
}

void recorder_free(struct recorder *recorder)
{
    stop_tracking(recorder);
    g_clear_pointer(&recorder->probing.gpus, gpu_watch_free);
    helpers_finish(g_steal_pointer(&recorder->probing.helpers));
    tracker_free(recorder->tracker);
    memory_watch_finish(recorder->probing.memory);
    drain_free(recorder->drain);
    ring_close(recorder->ring);
    resolver_free(recorder->resolver);
    mapping_log_close(recorder->mappings);
    pacer_free(recorder->pacer);
    target_finder_free(recorder->finder);
    g_clear_pointer(&recorder->first, g_array_unref);
    g_clear_pointer(&recorder->loader, loader_free);
    inspector_free(recorder->inspector);
    g_mutex_clear(&recorder->watchers_lock);
    g_free(recorder);
}
