#include "findings/supplier.h"

#define MAX_HOPS 4
#define RELAY_RATIO 10

static enum supplier_state state_of(const struct activity_row *row)
{
    switch ((int)row->reason) {
    case COMPUTING:
    case WAIT_RESULT:
    case WAIT_COMPILER:
        return SUPPLIER_COMPUTING;
    case WAIT_CPU:
        return SUPPLIER_SHORT_OF_CPU;
    case WAIT_GIL:
        return SUPPLIER_SHORT_OF_GIL;
    case WAIT_SLEEP:
        return SUPPLIER_SLEEPING;
    case WAIT_DISK:
        return SUPPLIER_READING;
    case WAIT_PIPE:
        return row->waker && row->waker_lead_ns > row->ns / 2 ? SUPPLIER_WAITING : SUPPLIER_READING;
    default:
        return SUPPLIER_WAITING;
    }
}

/* A thread that hardly computes, such as the one that feeds a queue, only passes on the work of the
 * busiest one in its process. Gives that one, or NULL. */
static const struct thread *find_worker(const struct inquiry *inquiry, const struct thread *thread)
{
    const struct activity_row *busiest = NULL;
    const struct activity_row *row;
    GHashTableIter iterator;

    g_hash_table_iter_init(&iterator, inquiry->tally->activities);
    while (g_hash_table_iter_next(&iterator, (void **)&row, NULL))
        if (row->thread->process == thread->process && row->reason == COMPUTING && row->source &&
            !row->is_op && !row->is_stepping && (!busiest || row->ns > busiest->ns))
            busiest = row;
    return busiest && busiest->thread->cpu_ns > RELAY_RATIO * thread->cpu_ns ? busiest->thread
                                                                             : NULL;
}

static bool is_waiter(const struct inquiry *inquiry, const struct wait_row *wait,
                      const struct thread *thread)
{
    const struct activity_row *row = g_hash_table_lookup(
        inquiry->tally->activities, &(struct activity_row){thread, wait->source, wait->reason});

    return row && row->is_stepping && thread->process == wait->process;
}

/* Also gives the thread to look at next, or NULL. */
static struct supplier look_at(const struct inquiry *inquiry, const struct wait_row *wait,
                               const struct thread *thread, const struct thread **next,
                               bool *is_on_pipe)
{
    const struct activity_row *longest[SUPPLIER_STATE_COUNT] = {0};
    double totals[SUPPLIER_STATE_COUNT] = {0};
    enum supplier_state most = SUPPLIER_COMPUTING;
    const struct activity_row *row;
    GHashTableIter iterator;

    g_hash_table_iter_init(&iterator, inquiry->tally->activities);
    while (g_hash_table_iter_next(&iterator, (void **)&row, NULL)) {
        enum supplier_state state = state_of(row);

        if (row->thread != thread)
            continue;
        totals[state] += activity_ns(row, inquiry->timeline);
        longest[state] = !longest[state] || row->ns > longest[state]->ns ? row : longest[state];
    }
    totals[SUPPLIER_SHORT_OF_CPU] *=
        1.5; /* sharing a core with one other, it waits as long as it runs */
    for (enum supplier_state state = 0; state < SUPPLIER_STATE_COUNT; state++)
        most = totals[state] > totals[most] ? state : most;

    row = longest[most == SUPPLIER_SHORT_OF_CPU ? SUPPLIER_COMPUTING : most];
    *next = most == SUPPLIER_WAITING ? row->waker : NULL;

    /* One that waits for the loop itself answers its requests, as for a tensor's shared memory. */
    bool is_answering = *next && is_waiter(inquiry, wait, *next);
    if (is_answering || most == SUPPLIER_SHORT_OF_GIL)
        *next = find_worker(inquiry, thread);
    *is_on_pipe = row && row->reason == WAIT_PIPE && !is_answering;
    return (struct supplier){longest[most] ? thread : NULL, most, row ? row->source : NULL};
}

/* A thread that reads what some other program writes is as far as this goes. */
struct supplier supplier_find(const struct inquiry *inquiry, const struct wait_row *wait)
{
    const struct thread *waker = wait_row_waker(wait);
    struct supplier found = {0};
    struct supplier reader = {0};

    for (int hop = 0; waker && hop < MAX_HOPS; hop++) {
        bool is_on_pipe = false;

        found = look_at(inquiry, wait, waker, &waker, &is_on_pipe);
        if (is_on_pipe && found.source)
            reader = (struct supplier){found.thread, SUPPLIER_READING, found.source};
    }
    return found.state == SUPPLIER_WAITING || (!found.source && reader.thread) ? reader : found;
}
