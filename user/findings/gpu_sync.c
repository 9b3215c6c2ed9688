/* The host waits for its GPU again and again, so the two take turns where they could overlap. */
#include "findings/advice.h"
#include "findings/facts.h"

#define LEAST_SHARE (1 - GPU_SHARE)

/* PyTorch also waits for its own threads, as in backward(). */
static bool is_sync(const struct row *row, const void *process)
{
    return row->is_queued && row->reason == WAIT_RESULT &&
           (((const struct process *)process)->uses_gpu || stack_has_mark(row->stack, MARK_SYNC));
}

struct turns {
    const struct process *process;
    bool sees_queue; /* or else only a wait shows that the GPU had work */
    GHashTable *idle;
    bool is_after_sync;
    unsigned count;
};

/* After a wait the GPU has nothing to do, until the host launches more. Where that is not seen, any
 * call of the framework may have. */
static void follow(struct row *row, double ns, void *context)
{
    struct turns *turns = context;
    bool waits = is_sync(row, turns->process);

    if (waits) {
        turns->count += !turns->is_after_sync;
        turns->is_after_sync = true;
    } else if (turns->is_after_sync && row->part != PART_COMPILE &&
               (turns->sees_queue ? !row->is_queued : !row->op && !row_is_in_framework(row))) {
        g_hash_table_add(turns->idle, row);
    } else {
        turns->is_after_sync = false;
    }
}

static bool is_among(const struct row *row, const void *rows)
{
    return g_hash_table_contains((GHashTable *)rows, row);
}

/* Without the wait, the host's work after it would overlap the GPU's, so the shorter is saved. */
struct finding find_gpu_sync(const struct facts *facts, const struct driver *driver)
{
    const struct process *process = driver->thread->process;
    struct match waits = driver_match(driver, is_sync, process);
    g_autoptr(GHashTable) idle = g_hash_table_new(NULL, NULL);
    struct turns turns = {.process = process,
                          .sees_queue = process->uses_gpu || driver_has_gpu_times(driver),
                          .idle = idle};
    struct match host;

    if (waits.time.min_ns < LEAST_SHARE * waits.whole_ns || driver_is_pool(driver))
        return NO_FINDING;
    account_visit(driver, driver->steady, follow, &turns);
    if (turns.count < LEAST_STEPS || !driver_claim(driver, is_among, idle, LEAST_SHARE, &host))
        return NO_FINDING;
    EACH_VALUE (struct row, row, idle) /* a wait for input has a remedy of its own too */
        row->is_claimed &= row->part != PART_BLOCKED;
    return (struct finding){
        .kind = "gpu_sync",
        .title = "The host and the GPU take turns",
        .evidence = g_strdup_printf("The host waits for the GPU for %.0f%% of the time%s%s. After "
                                    "each wait the GPU is idle while the host prepares more work, "
                                    "for %.0f%% of the time%s%s.",
                                    match_percent(&waits), WITH_LINE(", mostly at ", waits.line),
                                    match_percent(&host), WITH_LINE(", mostly at ", host.line)),
        .next_step = advice_for(timeline_frontend(facts->timeline), "gpu_sync", NULL),
        .cost = host.time.ns < waits.time.ns ? host.time : waits.time,
        .source = waits.line};
}
