#include "findings/inquiry.h"

#define BUSY_THREAD_SHARE 0.25
#define WHOLE_COVERAGE 0.9
#define MOSTLY_SEEN 0.8

static void free_finding(void *finding)
{
    g_free(((struct finding *)finding)->evidence);
    g_free(finding);
}

static struct cpu_use add_up_cpu_use(const struct timeline *timeline, uint64_t duration_ns)
{
    double coverage = timeline->quality.sched_coverage;
    struct cpu_use use = {.seen_ns = (uint64_t)((double)duration_ns * coverage)};

    if (use.seen_ns < LEAST_LENGTH)
        return (struct cpu_use){0};
    for (size_t i = 0; i < timeline->threads->len; i++) {
        const struct thread *thread = timeline->threads->pdata[i];

        use.cpu_ns += (uint64_t)((double)thread->cpu_ns * coverage);
        use.ready_ns += thread->runnable_ns - thread->throttled_ns;
        use.displaced_ns += thread->displaced_ns;
        use.longest_throttled_ns = MAX(use.longest_throttled_ns, thread->throttled_ns);
        use.busy_threads +=
            share(thread->runnable_ns, use.seen_ns) + share(thread->cpu_ns, duration_ns) >
            BUSY_THREAD_SHARE;
    }
    return use;
}

struct inquiry inquiry_begin_with_ranks(GPtrArray *ranks)
{
    return (struct inquiry){.ranks = g_ptr_array_ref(ranks),
                            .findings = g_ptr_array_new_with_free_func(free_finding)};
}

struct inquiry inquiry_begin(const struct timeline *timeline, const struct tally *tally)
{
    g_autoptr(GPtrArray) ranks = ranks_new();
    struct inquiry inquiry = inquiry_begin_with_ranks(ranks);

    ranks_collect(ranks, timeline, tally, true);
    ranks_match(ranks);
    inquiry.timeline = timeline;
    inquiry.tally = tally;
    inquiry.duration_ns = timeline->end - timeline->begin;
    inquiry.series = step_log_list(tally->steps);
    inquiry.cpu = add_up_cpu_use(timeline, inquiry.duration_ns);
    return inquiry;
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = *(struct finding *const *)left;
    const struct finding *b = *(struct finding *const *)right;

    return a->is_fatal != b->is_fatal ? b->is_fatal - a->is_fatal
                                      : (a->cost < b->cost) - (a->cost > b->cost);
}

static bool has_gaps(const struct process *process)
{
    return process->gap_ns[GROUP_LAUNCH] || process->gap_ns[GROUP_ANNOTATION];
}

double inquiry_share_in_loop(const struct inquiry *inquiry, const struct step_series *series)
{
    const struct process *process = series->process;
    uint64_t first =
        series->first_end - MIN(step_length(series_quantile(series, 0.5)), series->first_end);
    uint64_t last = !has_gaps(process) ? series->last_end
                    : process->exited  ? process->exited_at
                                       : inquiry->timeline->end;

    return MIN(share(MAX(last - MIN(first, last), series->all.wall_ns), inquiry->duration_ns), 1);
}

double inquiry_limit_share(const struct inquiry *inquiry, const struct step_series *series,
                           double of_steps, uint64_t whole_ns)
{
    double loop_ns = inquiry_share_in_loop(inquiry, series) * (double)inquiry->duration_ns;

    return has_gaps(series->process) ? MIN(of_steps, (double)whole_ns / MAX(loop_ns, 1)) : of_steps;
}

bool inquiry_has_waits(const struct inquiry *inquiry)
{
    return inquiry->timeline->quality.sched_coverage >= WHOLE_COVERAGE;
}

uint64_t inquiry_scale_waits(const struct inquiry *inquiry, uint64_t seen_ns, struct stretch reach)
{
    double coverage = inquiry->timeline->quality.sched_coverage;
    double reach_ns = (double)(reach.end - reach.begin);

    return coverage > 0 ? MAX((uint64_t)MIN((double)seen_ns / coverage, reach_ns), seen_ns)
                        : seen_ns;
}

void inquiry_note_estimate(const struct inquiry *inquiry, const struct step_series *series,
                           GString *evidence, double of_loop, uint64_t seen_ns)
{
    double seen = share(seen_ns, inquiry->duration_ns) / inquiry_share_in_loop(inquiry, series);

    if (!inquiry_has_waits(inquiry) && seen < MOSTLY_SEEN * of_loop)
        g_string_append_printf(evidence,
                               " The cost is estimated from windows, in which it came to "
                               "%.0f%% of the loop's whole time.",
                               100 * seen);
}

GPtrArray *inquiry_end(struct inquiry *inquiry)
{
    for (size_t i = 0; i < inquiry->findings->len; i++) {
        struct finding *finding = inquiry->findings->pdata[i];

        if (finding->loop)
            finding->cost *= inquiry_share_in_loop(inquiry, g_steal_pointer(&finding->loop));
    }
    g_clear_pointer(&inquiry->series, g_ptr_array_unref);
    g_ptr_array_unref(inquiry->ranks);
    g_ptr_array_sort(inquiry->findings, compare_findings);
    return inquiry->findings;
}

void inquiry_add(const struct inquiry *inquiry, struct finding finding)
{
    finding.cost = CLAMP(finding.cost, 0, 1);
    g_ptr_array_add(inquiry->findings, g_memdup2(&finding, sizeof(finding)));
}

static const struct finding *find(const struct inquiry *inquiry, const char *kind)
{
    for (size_t i = 0; i < inquiry->findings->len; i++)
        if (g_str_equal(((const struct finding *)inquiry->findings->pdata[i])->kind, kind))
            return inquiry->findings->pdata[i];
    return NULL;
}

bool inquiry_has(const struct inquiry *inquiry, const char *kind)
{
    return find(inquiry, kind);
}

double inquiry_cost(const struct inquiry *inquiry, const char *kind)
{
    const struct finding *finding = find(inquiry, kind);

    return finding ? finding->cost : 0;
}

void inquiry_try_jobs(const struct inquiry *inquiry, job_rule *rule)
{
    for (guint first = 0, end; first < inquiry->ranks->len; first = end) {
        end = ranks_end_of_job(inquiry->ranks, first);
        if (rule(inquiry, (struct rank_row **)inquiry->ranks->pdata + first, end - first))
            return;
    }
}

void inquiry_try_loops(const struct inquiry *inquiry, series_rule *rule)
{
    size_t known = inquiry->findings->len;

    for (size_t i = 0; i < inquiry->series->len; i++) {
        const struct step_series *longest = inquiry->series->pdata[0];
        const struct step_series *series = inquiry->series->pdata[i];

        /* A series that fills little of the recording is not a main loop. */
        if (series->all.wall_ns >= longest->all.wall_ns / 2 && rule(inquiry, series)) {
            for (; known < inquiry->findings->len; known++)
                ((struct finding *)inquiry->findings->pdata[known])->loop = series;
            return;
        }
    }
}

double series_gpu_share(const struct step_series *series)
{
    if (series->steady.gpu_count >= LEAST_STEPS)
        return share(series->steady.gpu_ns, series->steady.gpu_wall_ns);
    return series->steady.count >= LEAST_STEPS
               ? share(series->steady.queued_ns, series->steady.wall_ns)
               : 0;
}

bool series_is_paced_by_host(const struct step_series *series)
{
    return series->clear.count >= LEAST_STEPS && series_gpu_share(series) < GPU_SHARE;
}
