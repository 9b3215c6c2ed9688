#include "analysis/findings.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"

/* docs/questions.md lists these. */
#define LEAST_STEPS 3
#define LEAST_RECOMPILES 3
#define RECOMPILING_SHARE 0.05
#define HOST_SHARE 0.5
#define SHORT_LAUNCH_NS 500000
#define DISPATCH_SHARE 0.2 /* of that */
#define GPU_SHARE 0.8
#define FULL_GPU_SHARE 0.97
#define AWAITED_SHARE 0.05
#define EXPOSED_SHARE 0.25 /* of the GPUs' work */
#define BLOCKED_SHARE 0.25
#define THROTTLED_SHARE 0.1
#define CROWDED_RATIO 1.0 /* of time waiting for a CPU to time on one */
#define LEAST_CROWDED_SHARE 0.5
#define LEAST_READY_THREADS 1.5
#define FILLED_SHARE 0.75
#define DISPLACED_SHARE 0.2 /* of the CPU time that the job would have had */
#define LEAST_DISPLACED_SHARE 0.1
#define NAMED_NEIGHBOURS 4
#define LEAST_LENGTH (200 * NS_PER_MS)

struct inquiry {
    const struct timeline *timeline;
    const struct tally *tally;
    const GPtrArray *series;
    GPtrArray *findings;
};

static void free_finding(void *finding)
{
    g_free(((struct finding *)finding)->evidence);
    g_free(finding);
}

static void add(const struct inquiry *inquiry, struct finding finding)
{
    g_ptr_array_add(inquiry->findings, g_memdup2(&finding, sizeof(finding)));
}

static double share(uint64_t part, uint64_t whole)
{
    return (double)part / (double)MAX(whole, 1);
}

static uint64_t duration(const struct inquiry *inquiry)
{
    return inquiry->timeline->end - inquiry->timeline->begin;
}

/* While a job sets up, it compiles the same small functions for each shape of its model. */
static uint64_t end_of_set_up(const struct inquiry *inquiry, const struct process *process)
{
    for (size_t i = 0; i < inquiry->series->len; i++)
        if (((const struct step_series *)inquiry->series->pdata[i])->process == process)
            return ((const struct step_series *)inquiry->series->pdata[i])->first_end;
    return 0;
}

static const char *remedy_for_change(enum compile_change cause)
{
    switch (cause) {
    case CHANGE_SHAPE:
        return "Pad to a few fixed shapes. --by compile shows each change.";
    case CHANGE_TYPE:
        return "Give that argument one dtype, with jnp.asarray(x, dtype). --by compile shows each "
               "change.";
    case CHANGE_COUNT:
        return "Keep the structure of its arguments the same from call to call. --by compile shows "
               "each change.";
    case CHANGE_NO_ARRAY:
        return "Pass a value that changes as an ordinary argument and not a static one, and make "
               "each "
               "jitted function once, outside the loop. JAX_EXPLAIN_CACHE_MISSES=1 says which it "
               "is.";
    default:
        return "JAX_EXPLAIN_CACHE_MISSES=1 has JAX say what changed.";
    }
}

static void find_recompiling(const struct inquiry *inquiry)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    const struct compile_row *worst = NULL;
    const struct compile_entry *latest = NULL;
    uint64_t total_ns = 0;

    compile_log_list(inquiry->tally->compiles, rows);
    for (size_t i = 0; i < rows->len; i++) {
        const struct compile_row *row = rows->pdata[i];
        uint64_t from = end_of_set_up(inquiry, row->process);
        const struct compile_entry *last = NULL;
        uint64_t count = 0;
        uint64_t ns = 0;

        for (size_t e = 0; e < row->entries->len; e++) {
            const struct compile_entry *entry = row->entries->pdata[e];

            if (entry->is_repeat && entry->end > from) {
                last = entry;
                count++;
                ns += COMPILE_TOTAL(entry);
            }
        }
        total_ns += count >= LEAST_RECOMPILES ? ns : 0;
        if (count >= LEAST_RECOMPILES && !worst) {
            worst = row;
            latest = last;
        }
    }
    if (worst && share(total_ns, duration(inquiry)) >= RECOMPILING_SHARE)
        add(inquiry,
            (struct finding){
                "recompiling", "Recompiling",
                g_strdup_printf("%.0f%% of the time went into compiling again. %s%s%s%s was "
                                "compiled %" PRIu64 " times; the last time, %s.",
                                100 * MIN(share(total_ns, duration(inquiry)), 1), worst->function,
                                worst->source ? ", called at " : "",
                                worst->source ? worst->source->name : "", worst->source ? "," : "",
                                worst->count, latest->change),
                remedy_for_change(latest->cause)});
}

static const struct source *busiest_python_line(const struct tally *tally)
{
    const struct tally_cost *best = NULL;
    const struct tally_cost *cost;
    GHashTableIter iterator;

    g_hash_table_iter_init(&iterator, tally->costs);
    while (g_hash_table_iter_next(&iterator, (void **)&cost, NULL))
        if (cost->role == ROLE_PYTHON && cost->source && (!best || cost->cpu_ns > best->cpu_ns))
            best = cost;
    return best ? best->source : NULL;
}

static bool find_busy_host(const struct inquiry *inquiry, const struct step_sums *sums)
{
    uint64_t host_ns = sums->parts[PART_DISPATCH] + sums->parts[PART_PYTHON];
    const struct source *line = busiest_python_line(inquiry->tally);
    g_autofree char *each =
        text_from_duration(sums->parts[PART_EXECUTION] / MAX(sums->launches, 1));
    double host = share(host_ns, sums->wall_ns);

    if (host < HOST_SHARE || sums->launches == 0)
        return false;
    if (host_ns / sums->launches < SHORT_LAUNCH_NS &&
        share(sums->parts[PART_DISPATCH], host_ns) >= DISPATCH_SHARE)
        add(inquiry,
            (struct finding){
                "dispatch_bound", "Dispatch-bound",
                g_strdup_printf("%.0f%% of a step is Python and dispatch. A step has %.0f "
                                "launch%s, and each executes for only %s.",
                                100 * host, share(sums->launches, sums->count),
                                share(sums->launches, sums->count) < 1.5 ? "" : "es", each),
                "Put more work in each launch: jit the whole step, use lax.scan for the loop, or "
                "vmap over the inputs."});
    else
        add(inquiry,
            (struct finding){
                "python_bound", "Held up by Python",
                g_strdup_printf(
                    "%.0f%% of a step is Python and dispatch, with nothing executing%s%s.",
                    100 * host, line ? ". The busiest line is " : "", line ? line->name : ""),
                "Move that work into the jitted function, or prepare inputs in another process. "
                "--by source shows the lines."});
    return true;
}

static uint64_t idle_ns(const struct tally *tally, enum idle_cause cause)
{
    const struct tally_row *row;
    GHashTableIter iterator;
    uint64_t sum = 0;

    g_hash_table_iter_init(&iterator, tally->rows);
    while (g_hash_table_iter_next(&iterator, (void **)&row, NULL))
        sum += row->kind == TALLY_IDLE && row->idle.cause == cause && row->idle.has_work
                   ? row->whole_ns
                   : 0;
    return sum;
}

static const char *remedy_for_gpu(const struct inquiry *inquiry)
{
    uint64_t work_ns = inquiry->timeline->quality.gpu_ns;

    if (share(idle_ns(inquiry->tally, IDLE_TRANSFER), work_ns) >= EXPOSED_SHARE)
        return "Much of that is transfers with no computation beside them. --by idle shows their "
               "lines, and --by kernel their bytes.";
    if (share(idle_ns(inquiry->tally, IDLE_COLLECTIVE), work_ns) >= EXPOSED_SHARE)
        return "Much of that is collectives with no computation beside them. --by idle shows their "
               "lines.";
    return "A faster host would not help. --by scope, --by source and --by op show where the GPU's "
           "time goes.";
}

static double gpu_share(const struct step_series *series)
{
    if (series->steady.gpu_count >= LEAST_STEPS)
        return share(series->steady.gpu_ns, series->steady.gpu_wall_ns);
    return series->steady.count >= LEAST_STEPS
               ? share(series->steady.queued_ns, series->steady.wall_ns)
               : 0;
}

/* A host that never waits for its GPUs is what sets the pace, however many of them it keeps busy.
 */
static bool host_is_held_back(const struct inquiry *inquiry, const struct step_series *series)
{
    const struct step_sums *sums = series_best_sums(series);

    for (uint32_t i = 0; i < MAX_GPUS; i++)
        if (series_device_share(series, inquiry->timeline->gpu_activity, i) >= FULL_GPU_SHARE)
            return true;
    return share(sums->awaited_ns, sums->queued_ns) >= AWAITED_SHARE;
}

static bool find_busy_gpu(const struct inquiry *inquiry, const struct step_series *series)
{
    bool is_measured = series->steady.gpu_count >= LEAST_STEPS;
    double busy = gpu_share(series);

    if (busy < GPU_SHARE || !host_is_held_back(inquiry, series))
        return false;
    add(inquiry, (struct finding){
                     "gpu_bound", "Limited by the GPU",
                     g_strdup_printf(is_measured ? "A GPU is busy for %.0f%% of a step."
                                                 : "A GPU has work queued for %.0f%% of a step.",
                                     100 * busy),
                     is_measured ? remedy_for_gpu(inquiry)
                                 : "Record with --gpu to see its time by op, scope and line."});
    return true;
}

static const char *remedy_for(enum wait_reason reason)
{
    switch (reason) {
    case WAIT_GIL:
        return "Another thread's Python holds it up: move that work into a process.";
    case WAIT_SLEEP:
        return "Take the sleep out of the loop, or wait in another thread.";
    case WAIT_DISK:
        return "Read ahead, and write checkpoints and logs, in another thread. --by wait shows "
               "each line.";
    case WAIT_PIPE:
    case WAIT_LOCK:
        return "If that is the input, prefetch it or load it in more processes. --by wait shows "
               "each line.";
    case WAIT_CHILD:
        return "Wait for that process in another thread, or outside the loop.";
    default:
        return "--by wait shows each line, and `jitscope stacks` the call that it waits in.";
    }
}

/* Where few steps were probed, the waits say more: they are of the whole recording. */
static double blocked_by_waits(const struct inquiry *inquiry, const struct process *process,
                               uint64_t stalled_ns)
{
    double seen_ns = (double)duration(inquiry) * inquiry->timeline->quality.sched_coverage;

    return process->gap_ns[GROUP_LAUNCH] > duration(inquiry) / 2 && seen_ns >= LEAST_LENGTH
               ? MIN((double)stalled_ns / seen_ns, 1)
               : 0;
}

static bool find_starving(const struct inquiry *inquiry, const struct step_series *series,
                          const struct step_sums *sums)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    const struct wait_row *worst = NULL;
    uint64_t unexplained_ns = 0;
    double blocked = share(sums->parts[PART_BLOCKED], sums->wall_ns);

    wait_log_list(inquiry->tally->waits, rows);
    for (size_t i = 0; i < rows->len; i++) {
        const struct wait_row *row = rows->pdata[i];

        /* A wait before the first step or after the last is seldom repeated. */
        if (row->process != series->process || row->count < LEAST_STEPS ||
            row->reason == WAIT_STOPPED)
            continue;
        if (!row->source && row->reason == WAIT_OTHER) /* there were too many to look at each */
            unexplained_ns += row->stalled_ns;
        else if (!worst || row->stalled_ns > worst->stalled_ns)
            worst = row;
    }
    blocked =
        MAX(blocked, worst ? blocked_by_waits(inquiry, series->process, worst->stalled_ns) : 0);
    if (blocked < BLOCKED_SHARE || !worst || worst->stalled_ns == 0 ||
        4 * worst->stalled_ns + unexplained_ns < sums->parts[PART_BLOCKED])
        return false;

    const struct thread *waker = wait_row_waker(worst);
    g_autofree char *who =
        waker ? g_strdup_printf(", from %s in process %u", waker->name, waker->process->pid) : NULL;
    add(inquiry,
        (struct finding){
            "starved",
            worst->reason == WAIT_PIPE || worst->reason == WAIT_LOCK ? "Starved of input"
                                                                     : "Held up by waiting",
            g_strdup_printf(
                "%.0f%% of a step is waiting, with nothing executing: mostly%s%s for %s%s.",
                100 * blocked, worst->source ? " at " : "",
                worst->source ? worst->source->name : "", wait_reason_name(worst->reason, true),
                who ? who : ""),
            remedy_for(worst->reason)});
    return true;
}

struct cpu_use {
    uint64_t cpu_ns;
    uint64_t ready_ns;     /* waiting for a CPU, and not for its quota */
    uint64_t displaced_ns; /* the CPU time that other processes took from it */
    uint64_t longest_throttled_ns;
    unsigned busy_threads;
};

static int compare_neighbours(const void *left, const void *right)
{
    const struct other_process *a = left;
    const struct other_process *b = right;

    return a->cpu_ns != b->cpu_ns ? (a->cpu_ns < b->cpu_ns) - (a->cpu_ns > b->cpu_ns)
                                  : (int)(a->pid - b->pid);
}

static void find_neighbours(const struct inquiry *inquiry, const struct cpu_use *use,
                            uint64_t seen_ns)
{
    g_autoptr(GList) others =
        g_list_sort(g_hash_table_get_values(inquiry->timeline->neighbours), compare_neighbours);
    double taken = share(use->displaced_ns, use->cpu_ns + use->displaced_ns);
    const GList *link = others;

    if (taken < DISPLACED_SHARE || share(use->displaced_ns, seen_ns) < LEAST_DISPLACED_SHARE)
        return;

    GString *text = g_string_new(NULL);
    g_string_printf(text,
                    "Other processes took %.0f%% of the CPU time that the job was ready to use, "
                    "and it got %.1f cores.",
                    100 * taken, share(use->cpu_ns, seen_ns));
    for (int i = 0; link && i < NAMED_NEIGHBOURS; i++, link = link->next) {
        const struct other_process *other = link->data;

        g_string_append(text, i ? ", " : " On its CPUs ran ");
        if (other->pid)
            g_string_append_printf(text, "%s (pid %u, ", other->name, other->pid);
        else
            g_string_append(text, "processes of other PID namespaces (");
        g_string_append_printf(text, "%.1f cores)", share(other->cpu_ns, duration(inquiry)));
    }
    if (link)
        g_string_append_printf(text, " and %u more", g_list_length((GList *)link));
    g_string_append(text, others ? "." : "");
    add(inquiry,
        (struct finding){
            "neighbours", "Busy neighbours", g_string_free(text, false),
            "Stop or move those, or give the job CPUs of its own with taskset or a cpuset."});
}

/* XLA sizes its own pools. While one process's ops fill the cores, their turns cost nothing. */
static bool ops_fill_the_cores(const struct inquiry *inquiry)
{
    const struct timeline *timeline = inquiry->timeline;
    const struct tally_row *row;
    GHashTableIter iterator;

    for (size_t i = 0; i < timeline->processes->len; i++) {
        uint64_t op_ns = 0;

        g_hash_table_iter_init(&iterator, inquiry->tally->rows);
        while (g_hash_table_iter_next(&iterator, (void **)&row, NULL))
            op_ns += row->process == timeline->processes->pdata[i] ? row->op_cpu_ns : 0;
        if (share(op_ns, timeline->quality.sampled_ns) >= FILLED_SHARE)
            return true;
    }
    return false;
}

static void find_cpu_limits(const struct inquiry *inquiry)
{
    const struct timeline *timeline = inquiry->timeline;
    double coverage = timeline->quality.sched_coverage;
    uint64_t seen_ns = (uint64_t)((double)duration(inquiry) * coverage);
    struct cpu_use use = {0};

    for (size_t i = 0; i < timeline->threads->len; i++) {
        const struct thread *thread = timeline->threads->pdata[i];

        use.cpu_ns += (uint64_t)((double)thread->cpu_ns * coverage);
        use.ready_ns += thread->runnable_ns - thread->throttled_ns;
        use.displaced_ns += thread->displaced_ns;
        use.longest_throttled_ns = MAX(use.longest_throttled_ns, thread->throttled_ns);
        use.busy_threads +=
            share(thread->runnable_ns, seen_ns) + share(thread->cpu_ns, duration(inquiry)) > 0.25;
    }
    if (seen_ns < LEAST_LENGTH)
        return;

    /* Had the others left it the CPUs, that much of its waiting would have been running. */
    uint64_t own_wait_ns = use.ready_ns - MIN(use.displaced_ns, use.ready_ns);
    find_neighbours(inquiry, &use, seen_ns);
    if (share(use.longest_throttled_ns, seen_ns) >= THROTTLED_SHARE)
        add(inquiry,
            (struct finding){
                "throttled", "Throttled",
                g_strdup_printf("The cgroup's CPU quota held the job back for %.0f%% of the time. "
                                "It got %.1f cores.",
                                100 * share(use.longest_throttled_ns, seen_ns),
                                share(use.cpu_ns, seen_ns)),
                "Raise the container's CPU limit, or pin the job to that many cores, by which XLA "
                "sizes its pools."});
    else if (share(own_wait_ns, use.cpu_ns + use.displaced_ns) >= CROWDED_RATIO &&
             share(own_wait_ns, seen_ns) >= LEAST_CROWDED_SHARE &&
             share(use.ready_ns + use.cpu_ns, seen_ns) >= LEAST_READY_THREADS &&
             !ops_fill_the_cores(inquiry))
        add(inquiry, (struct finding){
                         "oversubscribed", "More threads than cores",
                         g_strdup_printf(
                             "On average %.1f threads were ready to run, and they got %.1f cores. "
                             "The recording has %u busy thread%s, on a host with %u CPUs.",
                             share(use.ready_ns + use.cpu_ns, seen_ns), share(use.cpu_ns, seen_ns),
                             use.busy_threads, plural(use.busy_threads), timeline->cpus),
                         "Run fewer workers, set OMP_NUM_THREADS, or give the job more CPUs. "
                         "--by thread shows who waited."});
}

static void find_traced_annotations(const struct inquiry *inquiry)
{
    const GPtrArray *names = inquiry->timeline->traced_annotations;

    if (names->len > 0)
        add(inquiry, (struct finding){"traced_annotation", "An annotation ran only during tracing",
                                      g_strdup_printf("'%s'%s inside a jitted function.",
                                                      (char *)names->pdata[0],
                                                      names->len > 1 ? " and others are" : " is"),
                                      "Use jax.named_scope there, and read --by scope."});
}

GPtrArray *findings_list(const struct timeline *timeline, const struct tally *tally)
{
    g_autoptr(GPtrArray) list = step_log_list(tally->steps);
    struct inquiry inquiry = {timeline, tally, list, g_ptr_array_new_with_free_func(free_finding)};
    bool is_starved = false;
    bool has_busy_host = false;
    bool has_busy_gpu = false;

    find_recompiling(&inquiry);
    for (size_t i = 0; i < list->len; i++) {
        const struct step_series *series = list->pdata[i];

        /* A series that fills little of the recording is not the job's main loop. */
        if (series->all.wall_ns < ((const struct step_series *)list->pdata[0])->all.wall_ns / 2)
            continue;
        has_busy_gpu = has_busy_gpu || find_busy_gpu(&inquiry, series);
        if (series->clear.count < LEAST_STEPS || gpu_share(series) >= GPU_SHARE)
            continue;
        is_starved = is_starved || find_starving(&inquiry, series, &series->clear);
        has_busy_host = has_busy_host || find_busy_host(&inquiry, &series->clear);
    }
    find_cpu_limits(&inquiry);
    find_traced_annotations(&inquiry);
    return inquiry.findings;
}
