/* A GPU sets the pace. */
#include "findings/facts.h"

#define FULL_GPU_SHARE 0.97
#define AWAITED_SHARE 0.05
#define EXPOSED_SHARE 0.25 /* of the GPUs' work */

/* By the work and the idle times of the GPUs that the process uses. */
static const char *remedy_for_gpu(const struct facts *facts, const struct process *process)
{
    const struct gpu_activity *activity = facts->timeline->gpu_activity;
    uint64_t transfers_ns = 0;
    uint64_t work_ns = 0;

    EACH (const struct tally_cost, cost, facts->tally->costs)
        if (cost->device && gpu_activity_of(activity, process->pid, cost->device->number))
            work_ns += cost->gpu_ns;
    EACH_VALUE (const struct tally_row, row, facts->tally->rows)
        if (row->kind == TALLY_IDLE && row->idle.has_work && row->idle.cause == IDLE_TRANSFER &&
            gpu_activity_of(activity, process->pid, row->idle.device->number))
            transfers_ns += row->whole_ns;
    if (share(transfers_ns, work_ns) >= EXPOSED_SHARE)
        return "Much of that is transfers with no computation beside them. --by idle shows their "
               "lines, and --by kernel their bytes.";
    return "A faster host would not help. --by scope, --by source and --by op show where the GPU's "
           "time goes.";
}

static bool awaits_gpu(const struct row *row, const void *unused)
{
    return row->is_queued && (row->reason == WAIT_RESULT || row->reason == WAIT_OTHER);
}

/* A full queue holds a host back inside its calls, where no wait may be seen. */
static bool runs_ahead(const struct step_series *series)
{
    const struct step *usual = series ? steps_quantile(series, 0.5) : NULL;

    return usual && elapsed(usual->called.begin, usual->time.begin) > step_length(usual);
}

/* A host that never waits for its GPUs is what sets the pace, however many of them it keeps busy.
 */
static bool host_is_held_back(const struct driver *driver, struct stretch stretch)
{
    struct match awaited = account_match(driver, stretch, awaits_gpu, NULL);

    for (uint32_t i = 0; i < MAX_GPUS; i++) {
        const struct busy_time *busy =
            gpu_activity_of(driver->timeline->gpu_activity, driver->thread->process->pid, i);

        if (busy && (double)busy_time_within(busy, stretch) >= FULL_GPU_SHARE * awaited.whole_ns)
            return true;
    }
    return runs_ahead(driver->series) || awaited.time.min_ns >= AWAITED_SHARE * awaited.whole_ns;
}

struct finding find_busy_gpu(const struct facts *facts, const struct driver *driver)
{
    const struct process *process = driver->thread->process;
    bool is_measured = driver_has_gpu_times(driver);
    double busy = driver_gpu_share(driver) - driver_exposed_share(facts, driver);

    if (busy < GPU_SHARE || facts_has(facts, "pageable_copy", process) ||
        !host_is_held_back(driver, driver_stepping(driver)))
        return NO_FINDING;
    return (struct finding){
        .kind = "gpu_bound",
        .title = "Limited by the GPU",
        .evidence = g_strdup_printf("A GPU %s for %.0f%% of the time.",
                                    is_measured ? "is busy" : "has work queued", 100 * busy),
        .next_step = is_measured ? remedy_for_gpu(facts, process)
                                 : "Record with --gpu to see its time by op, scope and line."};
}
