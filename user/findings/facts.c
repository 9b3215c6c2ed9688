#include "findings/facts.h"

static bool is_about(const struct finding *finding, const struct process *process)
{
    return !process || finding->process == process ||
           (finding->job && process->rank.count && g_str_equal(finding->job, process->rank.job));
}

bool facts_has(const struct facts *facts, const char *kind, const struct process *process)
{
    EACH (const struct finding, finding, facts->findings)
        if (is_about(finding, process) && g_str_equal(finding->kind, kind))
            return true;
    return false;
}

struct query {
    row_predicate *predicate;
    const void *context;
};

static bool is_unclaimed_match(const struct row *row, const void *context)
{
    const struct query *query = context;

    return !row->is_claimed && query->predicate(row, query->context);
}

struct match driver_match(const struct driver *driver, row_predicate *predicate,
                          const void *context)
{
    return account_match(driver, driver->steady, is_unclaimed_match,
                         &(struct query){predicate, context});
}

bool driver_claim(const struct driver *driver, row_predicate *predicate, const void *context,
                  double least_share, struct match *match)
{
    *match = driver_match(driver, predicate, context);
    if (match->whole_ns < LEAST_LENGTH || match->time.min_ns < least_share * match->whole_ns)
        return false;
    EACH_ROW (row, driver->rows)
        row->is_claimed |= predicate(row, context);
    return true;
}

bool facts_is_gpu_bound(const struct facts *facts)
{
    EACH (const struct driver, driver, facts->drivers)
        if (!facts_has(facts, "gpu_bound", driver->thread->process))
            return false;
    return facts->drivers->len > 0;
}

double facts_count_launches(const struct facts *facts, const struct driver *driver, bool only_eager)
{
    const struct markers *markers =
        g_hash_table_lookup(facts->tally->markers, driver->thread->process);

    return markers ? markers_count_launches(markers, driver->steady, only_eager) : 0;
}

bool row_is_in_framework(const struct row *row)
{
    const struct stack *stack = row->stack;

    while (stack && !frame_is_python(stack->frame))
        stack = stack->parent;
    return row->part == PART_DISPATCH ||
           (row->part == PART_PYTHON && stack && stack->frame->kind == FRAME_PYTHON_LIBRARY);
}

static bool is_queued(const struct row *row, const void *unused)
{
    return row->is_queued;
}

struct stretch driver_stepping(const struct driver *driver)
{
    struct stretch steady = driver->series ? driver->series->steady : driver->steady;

    steady.end = MIN(steady.end, driver->life.end); /* its work may outlast it */
    return steady;
}

/* CUPTI sees no work that was queued before it started, and nor do the steps. */
double driver_gpu_share(const struct driver *driver)
{
    struct match match = account_match(driver, driver_stepping(driver), is_queued, NULL);

    return share(match.time.ns, match.whole_ns);
}

double driver_exposed_share(const struct facts *facts, const struct driver *driver)
{
    struct stretch stretch = driver_stepping(driver);

    return share(
        sample_table_busy_ns(facts->tally->table, driver->thread->process, BUSY_EXPOSED, stretch),
        stretch_length(stretch));
}

uint64_t facts_idle_ns(const struct facts *facts, const struct process *process,
                       enum idle_cause cause)
{
    uint64_t by_device[MAX_GPUS] = {0};
    uint64_t most = 0;

    EACH_VALUE (const struct tally_row, row, facts->tally->rows) {
        if (row->kind != TALLY_IDLE || row->idle.cause != cause || row->idle.process != process)
            continue;
        by_device[row->idle.device->number] += row->whole_ns;
        most = MAX(most, by_device[row->idle.device->number]);
    }
    return most;
}

bool driver_has_gpu_times(const struct driver *driver)
{
    return gpu_activity_of(driver->timeline->gpu_activity, driver->thread->process->pid, ALL_GPUS);
}

double driver_count_units(const struct driver *driver, const char **words)
{
    double covered_ns = 0;
    double steps = driver->series && !driver->series->has_holes
                       ? steps_count_within(driver->series, driver->steady, &covered_ns)
                       : 0;
    bool by_steps = steps >= LEAST_STEPS && covered_ns > (double)stretch_length(driver->steady) / 2;

    *words = by_steps ? "a step" : "a second";
    return by_steps ? steps * (double)stretch_length(driver->steady) / covered_ns
                    : (double)stretch_length(driver->steady) / NS_PER_SECOND;
}
