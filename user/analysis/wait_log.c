#include "analysis/wait_log.h"

#include "model/frame_marks.h"

static guint hash_row(const void *data)
{
    const struct wait_row *row = data;

    return g_direct_hash(row->process) * 31 + g_direct_hash(row->source) + row->reason;
}

static gboolean rows_equal(const void *left, const void *right)
{
    const struct wait_row *a = left;
    const struct wait_row *b = right;

    return a->process == b->process && a->source == b->source && a->reason == b->reason;
}

GHashTable *wait_log_new(void)
{
    return g_hash_table_new_full(hash_row, rows_equal, g_free, NULL);
}

void wait_log_add(GHashTable *log, const struct wait *wait)
{
    struct wait_row key = {wait->thread->process, wait->source, wait->reason};
    struct wait_row *row = g_hash_table_lookup(log, &key);
    uint64_t length = wait->end - wait->begin;

    if (!row)
        g_hash_table_add(log, row = g_memdup2(&key, sizeof(key)));
    row->count++;
    row->wall_ns += length;
    row->max_ns = MAX(row->max_ns, length);
    row->stalled_ns += wait->stalled_ns;
    row->fetching_ns += stack_has_mark(wait->stack, MARK_FETCHING) ? wait->stalled_ns : 0;
    row->stepping_ns += wait->is_stepping ? length : 0;
    stretch_widen(&row->reach, (struct stretch){wait->begin, wait->end});
    for (size_t i = 0; wait->waker && i < MAX_WAKERS; i++) {
        if (!row->wakers[i].thread || row->wakers[i].thread == wait->waker) {
            row->wakers[i].thread = wait->waker;
            row->wakers[i].wall_ns += length;
            break;
        }
    }
}

/* An idle thread sleeps longest of all, and holds nothing up. */
static int compare_rows(const void *left, const void *right)
{
    const struct wait_row *a = *(struct wait_row *const *)left;
    const struct wait_row *b = *(struct wait_row *const *)right;

    if (a->stalled_ns != b->stalled_ns)
        return a->stalled_ns > b->stalled_ns ? -1 : 1;
    if (a->stepping_ns != b->stepping_ns)
        return a->stepping_ns > b->stepping_ns ? -1 : 1;
    return (a->wall_ns < b->wall_ns) - (a->wall_ns > b->wall_ns);
}

void wait_log_list(GHashTable *log, GPtrArray *rows)
{
    GHashTableIter iterator;
    void *row;

    g_hash_table_iter_init(&iterator, log);
    while (g_hash_table_iter_next(&iterator, &row, NULL))
        g_ptr_array_add(rows, row);
    g_ptr_array_sort(rows, compare_rows);
}

const struct thread *wait_row_waker(const struct wait_row *row)
{
    uint64_t known = 0;
    size_t best = 0;

    for (size_t i = 0; i < MAX_WAKERS; i++) {
        known += row->wakers[i].wall_ns;
        best = row->wakers[i].wall_ns > row->wakers[best].wall_ns ? i : best;
    }
    return known >= row->wall_ns / 2 ? row->wakers[best].thread : NULL;
}
