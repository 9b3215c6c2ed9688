#include "analysis/ranks.h"

#include <string.h>

#include "analysis/standings.h"
#include "analysis/wait_rows.h"
#include "base/clock.h"

static void free_rank(void *data)
{
    struct rank_row *rank = data;

    g_array_unref(rank->exchanges);
    g_hash_table_unref(rank->activities);
    g_free(rank->host);
    g_free(rank->job);
    g_free(rank->whereabouts);
    g_free(rank->held_in);
    g_free(rank->held_line);
    g_free(rank->line);
    g_array_unref(rank->standings);
    g_clear_pointer(&rank->texts, g_string_chunk_free);
    g_free(rank);
}

GPtrArray *ranks_new(void)
{
    return g_ptr_array_new_with_free_func(free_rank);
}

static char *name_execution(const struct final_state *end)
{
    const struct op *op = end->op;
    g_autofree char *scope = op ? scope_path(op->scope) : NULL;
    const char *module = end->module ? end->module : "a module that cannot be named";

    if (end->is_collective && !end->module)
        return g_strdup(end->collective ? end->collective : "a collective");
    if (end->is_collective)
        return g_strdup_printf("%s of %s",
                               op                ? op->name
                               : end->collective ? end->collective
                                                 : "a collective",
                               module);
    return op ? g_strdup_printf("the op %s of %s, in %s", op->name, module, scope)
              : g_strdup_printf("an execution of %s", module);
}

static void take_end(struct rank_row *rank, const struct final_state *end, uint64_t now)
{
    const struct source *line = end->stack ? end->stack->source : NULL;

    rank->line = line ? g_strdup(line->name) : NULL;
    if (end->is_stopped)
        rank->whereabouts =
            g_strconcat("stopped or frozen", line ? " at " : "", line ? line->name : "", NULL);
    else if (end->stack)
        rank->whereabouts = activity_describe(end->is_asleep ? end->reason : RUNNING, line);
    if (!end->since || end->is_stopped)
        return;
    line = end->op && end->op->sources->len ? end->op->sources->pdata[0] : line;
    rank->held_in = name_execution(end);
    rank->held_line = line ? g_strdup(line->name) : NULL;
    rank->held_ns = now - MIN(end->since, now);
    rank->held_from_start = end->began_before;
    rank->is_in_collective = end->is_collective;
    rank->is_running = end->is_running;
}

static void take_standings(struct rank_row *rank, const GArray *standings)
{
    rank->texts = g_string_chunk_new(256);
    g_array_append_vals(rank->standings, standings->data, standings->len);
    EACH_ITEM (struct standing, standing, rank->standings) {
        standing->name = g_string_chunk_insert_const(rank->texts, standing->name);
        standing->group_name = g_string_chunk_insert_const(rank->texts, standing->group_name);
    }
}

static struct rank_row *new_rank(const struct timeline *timeline, const struct process *process,
                                 const struct exchanges *seen)
{
    struct rank_row *rank =
        NEW(struct rank_row, .host = g_strdup(timeline->host),
            .job = g_strdup(process->rank.count ? process->rank.job : ""), .pid = process->pid,
            .index = process->rank.index, .count = process->rank.count,
            .duration_ns = timeline->end - timeline->begin, .collective_ns = seen->ns,
            .exchanging_ns = seen->last_end - seen->first_begin,
            .unprobed_ns =
                process->gap_ns[GROUP_COLLECTIVE] + elapsed(seen->kept_until, seen->last_end),
            .exchanges = g_array_ref(seen->runs),
            .standings = g_array_new(false, false, sizeof(struct standing)),
            .activities = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL));

    if (process->exited)
        rank->whereabouts = g_strdup(process->death ? process->death : "gone: it has exited");
    else if (seen->end.process)
        take_end(rank, &seen->end, timeline->end);
    if (!process->exited && process->standings)
        take_standings(rank, process->standings);
    return rank;
}

/* An op counts at its own line. */
static void add_activity(struct row *row, double ns, void *context)
{
    struct rank_row *rank = context;
    const struct source *line =
        row->op && row->op->sources->len ? row->op->sources->pdata[0] : row_source(row);

    if (row->reason != WAIT_RESULT)
        add_by_key(rank->activities,
                   activity_describe(row->reason, row_is_runnable(row) ? NULL : line),
                   whole_number(ns));
}

/* What keeps a process from its next collective: its ops, and all else that its loop does. */
static void take_activities(struct rank_row *rank, const struct tally *tally,
                            const struct driver *driver, struct stretch rounds)
{
    account_visit(driver, rounds, add_activity, rank);
    EACH (const struct thread, thread, driver->timeline->threads)
        if (thread->process == driver->thread->process && thread != driver->thread)
            EACH_ROW (row, sample_table_rows(tally->table, thread))
                if (row->op && row->reason == RUNNING && row->begin >= rounds.begin &&
                    row->end <= rounds.end)
                    add_activity(row, row->ns, rank);
}

void ranks_collect(GPtrArray *ranks, const struct timeline *timeline, const struct tally *tally,
                   bool every_job)
{
    EACH (const struct process, process, timeline->processes) {
        const struct exchanges *seen = exchange_log_get(tally->exchanges, process);

        if (!process->rank.count && !seen->ns && !(every_job && process->has_probes))
            continue;

        const struct tally_row *module =
            seen->end.module ? tally_find_module(tally, process, seen->end.module) : NULL;
        struct rank_row *rank = new_rank(timeline, process, seen);
        rank->usual_ns = module && module->whole ? module->whole_ns / module->whole : 0;
        g_ptr_array_add(ranks, rank);

        const struct driver *driver = account_driver_of(tally->drivers, process);
        if (driver && driver->series) {
            rank->steps = driver->series->count;
            rank->step_ns = step_length(steps_quantile(driver->series, 0.5));
        }
        if (driver && rank->exchanging_ns)
            take_activities(rank, tally, driver,
                            (struct stretch){seen->first_begin, seen->last_end});
    }
}

static int compare_ranks(const void *left, const void *right)
{
    const struct rank_row *a = *(struct rank_row *const *)left;
    const struct rank_row *b = *(struct rank_row *const *)right;
    int order = strcmp(a->job, b->job);

    return order ? order : (a->index > b->index) - (a->index < b->index);
}

guint ranks_end_of_job(const GPtrArray *ranks, guint first)
{
    const struct rank_row *rank = ranks->pdata[first];
    guint end = first + 1;

    while (rank->count && end < ranks->len &&
           g_str_equal(((const struct rank_row *)ranks->pdata[end])->job, rank->job))
        end++;
    return end;
}

/* Of all the ranks that have one exchange. */
struct meeting {
    double ns;
    double least_ns;
    unsigned ranks;
    bool is_covered; /* by another of its round */
};

static int compare_begins(const void *left, const void *right)
{
    return SMALLER_FIRST(((const struct exchange *)left)->begin,
                         ((const struct exchange *)right)->begin);
}

/* Exchanges that a rank has in flight together are one round, in which a delay shows in each but
 * costs once. The last stands for it, since that is waited for. Where only their starts are known
 * the first does, because the others may have had to wait for a thread. */
static void join_meetings(GHashTable *meetings, GArray *exchanges)
{
    struct meeting *previous = NULL;

    g_array_sort(exchanges, compare_begins);
    EACH_ITEM (const struct exchange, own, exchanges) {
        struct meeting *meeting = VALUE_OF(struct meeting, meetings, GUINT_TO_POINTER(own->run_id));

        meeting->ns += (double)own->ns;
        meeting->least_ns =
            meeting->ranks++ ? MIN(meeting->least_ns, (double)own->ns) : (double)own->ns;
        if (previous && (own->joins || own->begin < own[-1].begin + own[-1].ns))
            (own->is_from_queueing ? previous : meeting)->is_covered = true;
        previous = meeting;
    }
}

/* The ranks leave a collective together, so one that came later spent that much less in it. */
static void match_job(struct rank_row **ranks, guint count)
{
    g_autoptr(GHashTable) meetings = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    for (guint r = 0; r < count; r++)
        join_meetings(meetings, ranks[r]->exchanges);
    for (guint r = 0; r < count; r++) {
        struct rank_row *rank = ranks[r];
        uint64_t first = 0;
        uint64_t last = 0;

        EACH_ITEM (const struct exchange, own, rank->exchanges) {
            const struct meeting *meeting =
                g_hash_table_lookup(meetings, GUINT_TO_POINTER(own->run_id));

            if (count < 2 || meeting->ranks < 2 || meeting->is_covered)
                continue;
            first = rank->matched++ ? first : own->begin;
            last = own->begin;
            rank->waited_ns += (double)own->ns - meeting->least_ns;
            rank->late_ns +=
                (meeting->ns - (double)own->ns) / (meeting->ranks - 1) - (double)own->ns;
        }
        rank->exchanges_per_second =
            last > first ? (double)(rank->matched - 1) * NS_PER_SECOND / (double)(last - first) : 0;
        rank->late_ns /= (double)MAX(rank->matched, 1);
        rank->waited_ns /= (double)MAX(rank->matched, 1);
    }
}

void ranks_match(GPtrArray *ranks)
{
    g_ptr_array_sort(ranks, compare_ranks);
    for (guint first = 0, end; first < ranks->len; first = end) {
        end = ranks_end_of_job(ranks, first);
        match_job((struct rank_row **)ranks->pdata + first, end - first);
        standings_compare((struct rank_row **)ranks->pdata + first, end - first);
    }
}

char *rank_describe(const struct rank_row *rank)
{
    return rank->count
               ? g_strdup_printf("rank %u (process %u on %s)", rank->index, rank->pid, rank->host)
               : g_strdup_printf("process %u", rank->pid);
}
