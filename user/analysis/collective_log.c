#include "analysis/collective_log.h"

#define MAX_NAMES 1000 /* of collectives on the host */

/* `key` is the site, or on the host the name. */
static struct collective_row *find_row(struct sink *sink, const void *key,
                                       struct collective_site site)
{
    struct collective_log *log = (struct collective_log *)sink;
    struct collective_row *row = g_hash_table_lookup(log->by_key, key);

    if (!row) {
        g_ptr_array_add(log->rows, row = NEW(struct collective_row, .site = site));
        g_hash_table_insert(log->by_key, (void *)key, row);
    }
    return row;
}

static void add_time(struct collective_row *row, uint64_t ns)
{
    row->wall_ns += ns;
    row->max_ns = MAX(row->max_ns, ns);
}

static void add_work(struct sink *sink, const struct gpu_work *work)
{
    struct collective_row *row = work->site ? find_row(sink, work->site, *work->site) : NULL;

    if (!row)
        return;
    row->on_gpu = true;
    row->count += work->place != WORK_RESUMED;
    add_time(row, work->end - work->begin);
    row->sized += work->bytes > 0;
    row->sized_ns += work->bytes ? work->end - work->begin : 0;
    row->bytes += work->bytes;
}

static void add_idle(struct sink *sink, const struct gpu_idle *idle)
{
    if (idle->site)
        find_row(sink, idle->site, *idle->site)->exposed_ns += idle->end - idle->begin;
}

static void add_span(struct sink *sink, const struct span *span)
{
    struct collective_log *log = (struct collective_log *)sink;

    if (span->kind != SPAN_COLLECTIVE)
        return;

    const char *name = g_string_chunk_insert_const(
        log->names, log->rows->len < MAX_NAMES ? span->name : "(all other collectives)");
    struct collective_row *row = find_row(sink, name, (struct collective_site){.name = name});
    row->count++;
    add_time(row, span->end - span->begin);
}

static int compare_rows(const void *left, const void *right)
{
    return LARGER_FIRST((*(struct collective_row *const *)left)->wall_ns,
                        (*(struct collective_row *const *)right)->wall_ns);
}

static void finish(struct sink *sink, struct timeline *timeline)
{
    struct collective_log *log = (struct collective_log *)sink;
    bool has_gaps = false;

    EACH (const struct process, process, timeline->processes)
        has_gaps |= process->gap_ns[GROUP_COLLECTIVE] > 0;
    EACH (struct collective_row, row, log->rows)
        row->has_gaps = has_gaps && !row->on_gpu;
    g_ptr_array_sort(log->rows, compare_rows);
}

struct collective_log *collective_log_new(struct sink *leader)
{
    struct collective_log *log = NEW(
        struct collective_log,
        .sink = {.gpu_work = add_work, .gpu_idle = add_idle, .span = add_span, .finish = finish},
        .rows = g_ptr_array_new_with_free_func(g_free), .by_key = g_hash_table_new(NULL, NULL),
        .names = g_string_chunk_new(256));

    sink_attach(leader, &log->sink);
    return log;
}

void collective_log_free(struct collective_log *log)
{
    g_ptr_array_unref(log->rows);
    g_hash_table_unref(log->by_key);
    g_string_chunk_free(log->names);
    g_free(log);
}
