/* Python or dispatch takes most of the time, for no cause that another finding has named. */
#include "findings/advice.h"
#include "findings/facts.h"

#define HOST_SHARE 0.45
#define SHORT_LAUNCH_NS 500000
#define DISPATCH_SHARE 0.2 /* of the host's time */

static bool is_on_host(const struct row *row, const void *unused)
{
    return row->part == PART_PYTHON || row->part == PART_DISPATCH;
}

static bool walks_model(const struct row *row, const void *unused)
{
    return row->part == PART_PYTHON && stack_has_mark(row->stack, MARK_MODEL_WALK);
}

static struct finding describe_dispatch(const struct driver *driver, const struct match *host,
                                        double launches)
{
    struct match executing = driver_match(driver, row_is_in_part, &(enum part){PART_EXECUTION});
    const char *unit;
    double units = driver_count_units(driver, &unit);

    return (struct finding){
        .kind = "dispatch_bound",
        .title = "Dispatch-bound",
        .evidence = g_strdup_printf("%.0f%% of the time is Python and dispatch. The job makes %.0f "
                                    "launch%s %s, and each executes for under %s.",
                                    match_percent(host), launches / units,
                                    launches / units < 1.5 ? "" : "es", unit,
                                    DURATION(whole_number(executing.time.max_ns / launches))),
        .next_step = "Put more work in each launch: jit the whole step, use lax.scan for the loop, "
                     "or vmap over the inputs.",
        .cost = host->time};
}

struct finding find_busy_host(const struct facts *facts, const struct driver *driver)
{
    struct match python = driver_match(driver, row_is_in_part, &(enum part){PART_PYTHON});
    struct match walking = driver_match(driver, walks_model, NULL);
    double launches = facts_count_launches(facts, driver, false);
    double queued_ns = (double)facts_idle_ns(facts, driver->thread->process, IDLE_QUEUED);
    struct match host;

    /* A faster host does not help work that it has launched already. With several GPUs, though, one
     * may only be waiting for another that the host holds up. */
    if (queued_ns > 0 && driver->timeline->gpus->len <= facts->drivers->len &&
        queued_ns > driver_match(driver, is_on_host, NULL).time.ns / 2)
        return NO_FINDING;
    if (!driver_claim(driver, is_on_host, NULL, HOST_SHARE, &host))
        return NO_FINDING;

    bool is_walking = walking.time.ns > host.time.ns / 2;
    if (!is_walking && host.time.ns < SHORT_LAUNCH_NS * launches &&
        python.time.ns <= (1 - DISPATCH_SHARE) * host.time.ns)
        return describe_dispatch(driver, &host, launches);
    return (struct finding){
        .kind = "python_bound",
        .title = "Held up by Python",
        .evidence = g_strdup_printf(
            "%.0f%% of the time is Python and dispatch, with nothing executing%s%s.",
            match_percent(&host), WITH_LINE(". The busiest line is ", python.line)),
        .next_step = advice_for(launches > 0 ? FRONTEND_JAX : timeline_frontend(facts->timeline),
                                "python_bound", is_walking ? "nnx" : NULL),
        .cost = host.time,
        .source = python.line};
}
