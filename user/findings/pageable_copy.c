/* Copies from or to memory that is not pinned hold up both the host and the GPU. */
#include <string.h>

#include "findings/advice.h"
#include "findings/facts.h"

#define LEAST_SHARE 0.15
#define LEAST_BYTES (64U << 10) /* a smaller copy, as for item(), takes as long if it is pinned */

struct copies {
    const struct source *line;
    uint64_t ns;
    uint64_t bytes;
    uint64_t count;
    bool is_to_host;
};

static const struct source *line_of(const struct tally_cost *cost)
{
    return cost->op && cost->op->sources->len ? cost->op->sources->pdata[0] : cost->source;
}

static bool is_transfer(const struct tally_cost *cost, const struct driver *driver)
{
    return cost->device && cost->copied_bytes && !g_str_equal(cost->code->name, "MemcpyD2D") &&
           gpu_activity_of(driver->timeline->gpu_activity, driver->thread->process->pid,
                           cost->device->number);
}

/* Those of the line that has most of their time. `part` is the share of all transfers' time that is
 * for pageable memory. */
static struct copies find_worst(const struct tally *tally, const struct driver *driver,
                                double *part)
{
    g_autoptr(GHashTable) by_line = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct copies worst = {0};
    uint64_t pageable_ns = 0;
    uint64_t all_ns = 0;

    EACH (const struct tally_cost, cost, tally->costs) {
        if (!is_transfer(cost, driver))
            continue;
        all_ns += cost->gpu_ns;
        if (!strstr(cost->code->file, ":pageable"))
            continue;

        struct copies *own = VALUE_OF(struct copies, by_line, line_of(cost));
        if (cost->gpu_ns > own->ns)
            own->is_to_host = strstr(cost->code->file, "kind_dst:pageable");
        own->line = line_of(cost);
        own->ns += cost->gpu_ns;
        own->bytes += cost->copied_bytes;
        own->count += cost->gpu_count;
        pageable_ns += cost->gpu_ns;
        worst = own->ns > worst.ns ? *own : worst;
    }
    *part = share(pageable_ns, all_ns);
    return worst;
}

static bool is_at(const struct row *row, const void *line)
{
    return line && row_source(row) == line;
}

/* Only the time in which a GPU computed nothing can be saved. That includes the host's part of a
 * copy, in which the driver moves the data into pinned memory. */
struct finding find_pageable_copy(const struct facts *facts, const struct driver *driver)
{
    const struct process *process = driver->thread->process;
    struct stretch work = gpu_activity_coverage(facts->timeline->gpu_activity, process->pid).work;
    double part;
    struct copies worst = find_worst(facts->tally, driver, &part);
    double exposed_ns = part * (double)facts_idle_ns(facts, process, IDLE_TRANSFER);
    struct match host;

    if (worst.count < LEAST_STEPS || worst.bytes < LEAST_BYTES * worst.count ||
        exposed_ns < LEAST_SHARE * (double)stretch_length(work))
        return NO_FINDING;
    driver_claim(driver, is_at, worst.line, 0, &host);
    return (struct finding){
        .kind = "pageable_copy",
        .title = "Copies of pageable memory",
        .evidence = g_strdup_printf(
            "Copies %s memory that is not pinned keep a GPU from computing for %.0f%% of the time. "
            "Most of that is%s%s, where a copy has %s and takes %s.",
            worst.is_to_host ? "to" : "from", 100 * MIN(share(exposed_ns, stretch_length(work)), 1),
            worst.line ? " at " : " in one place", worst.line ? worst.line->name : "",
            BYTES(worst.bytes / worst.count), DURATION(worst.ns / worst.count)),
        .next_step = worst.is_to_host
                         ? "Reduce that data on the GPU first, copy it less often, or copy it into "
                           "pinned memory."
                         : advice_for(timeline_frontend(facts->timeline), "pageable_copy", NULL),
        .cost = estimate_exactly(exposed_ns),
        .source = worst.line};
}
