#include "findings/stalls.h"

/* A line is too small to stand for unexplained waits that are this many times as long. */
#define MOST_UNEXPLAINED 100

static uint64_t estimate(const struct inquiry *inquiry, const struct wait_row *row)
{
    return inquiry_scale_waits(inquiry, row->stalled_ns, row->reach);
}

/* How much of the reach of `row` lies in that of `other`. */
static double share_among(const struct wait_row *row, const struct wait_row *other)
{
    uint64_t begin = MAX(row->reach.begin, other->reach.begin);
    uint64_t end = MIN(row->reach.end, other->reach.end);

    return share(end - MIN(begin, end), row->reach.end - row->reach.begin);
}

static bool can_stand_for(const struct wait_row *row, const struct wait_row *unexplained)
{
    return share_among(unexplained, row) >= 0.5 &&
           row->stalled_ns >= unexplained->stalled_ns / MOST_UNEXPLAINED;
}

/* With `must_explain`, only a line that can stand for the unexplained waits is the worst. */
static struct stalls blame(const struct inquiry *inquiry, const GPtrArray *lines,
                           const struct wait_row *unexplained, bool must_explain)
{
    struct stalls stalls = {0};

    for (size_t i = 0; i < lines->len; i++) {
        const struct wait_row *row = lines->pdata[i];
        uint64_t ns = estimate(inquiry, row);

        stalls.seen_ns += row->stalled_ns;
        stalls.other_ns += ns;
        /* A wait before the first step or after the last is seldom repeated. */
        if (row->count >= LEAST_STEPS && row->reason != WAIT_STOPPED && ns > stalls.worst_ns &&
            (!must_explain || can_stand_for(row, unexplained))) {
            stalls.worst = row;
            stalls.worst_ns = ns;
        }
    }
    stalls.other_ns -= stalls.worst_ns;
    if (stalls.worst && unexplained) {
        double among = share_among(unexplained, stalls.worst);
        uint64_t reach_ns = stalls.worst->reach.end - stalls.worst->reach.begin;
        uint64_t room_ns = reach_ns - MIN(stalls.worst_ns, reach_ns);

        stalls.unexplained_ns =
            MIN((uint64_t)(among * (double)estimate(inquiry, unexplained)), room_ns);
        stalls.seen_ns +=
            MIN((uint64_t)(among * (double)unexplained->stalled_ns), stalls.unexplained_ns);
    }
    return stalls;
}

struct stalls stalls_add_up(const struct inquiry *inquiry, const struct process *process)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    g_autoptr(GPtrArray) lines = g_ptr_array_new();
    const struct wait_row *unexplained = NULL;

    wait_log_list(inquiry->tally->waits, rows);
    for (size_t i = 0; i < rows->len; i++) {
        struct wait_row *row = rows->pdata[i];

        if (row->process == process && !row->source && row->reason == WAIT_OTHER)
            unexplained = row;
        else if (row->process == process)
            g_ptr_array_add(lines, row);
    }

    /* The line with most seen may have stalled only for a while, and another all along. */
    struct stalls most = blame(inquiry, lines, unexplained, false);
    struct stalls lasting = blame(inquiry, lines, unexplained, unexplained != NULL);
    return lasting.worst_ns + lasting.unexplained_ns > most.worst_ns + most.unexplained_ns ? lasting
                                                                                           : most;
}
