#include "analysis/comparison.h"

#include <math.h>
#include <string.h>

#include "analysis/breakdown.h"
#include "analysis/call_tree.h"
#include "analysis/line_shift.h"
#include "analysis/memory_lines.h"
#include "analysis/run_passes.h"
#include "analysis/totals.h"
#include "model/scope_names.h"

#define LEAST_STEPS 4
#define LEAST_TRACED_STEPS 2 /* of an imported trace, which has few, and all exactly */
#define LEAST_CHANGE 0.01    /* of a step */
#define MAX_LOOPS 16

static guint hash_line(const void *line)
{
    return g_str_hash(((const struct compared_line *)line)->name);
}

static gboolean lines_equal(const void *left, const void *right)
{
    const struct compared_line *a = left;
    const struct compared_line *b = right;

    return a->role == b->role && g_str_equal(a->name, b->name);
}

static void enter_memory(struct comparison *comparison, size_t side, const struct tally *tally)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    g_autoptr(GHashTable) known = g_hash_table_new(hash_line, lines_equal);

    EACH (struct compared_line, line, comparison->lines)
        g_hash_table_add(known, line);
    memory_lines_list(tally, rows);
    comparison->has_memory[side] = rows->len > 0;
    EACH (const struct memory_line, row, rows) {
        struct compared_line *line = g_hash_table_lookup(
            known, &(struct compared_line){.name = (char *)row->name, .role = row->owner.role});

        if (!line) {
            line = NEW(struct compared_line, .name = g_strdup(row->name), .role = row->owner.role);
            g_hash_table_add(known, line);
            g_ptr_array_add(comparison->lines, line);
        }
        line->bytes[side] += row->bytes;
    }
}

struct surveyor {
    struct comparison *comparison;
    GPtrArray *surveys; /* of each run: its struct run_loops */
    guint first_lacks;  /* a hash of what the first run lacks, if it is an imported trace */
};

static bool survey(void *context, size_t run, const struct pass *pass, GError **error)
{
    struct surveyor *surveyor = context;
    struct comparison *comparison = surveyor->comparison;
    const struct timeline *timeline = pass->timeline;
    const char *path = pass->path;
    unsigned least = timeline->is_imported ? LEAST_TRACED_STEPS : LEAST_STEPS;
    GPtrArray *loops = run_loops_list(pass->whole, least);
    const char *lacks = "";

    g_ptr_array_add(surveyor->surveys, loops);
    if (loops->len == 0)
        return fail(
            error, "%s has fewer than %u whole steps (%s)", path, least,
            timeline->quality.complete
                ? comparison->step
                      ? "check the name after --step"
                      : "record for longer; a script with no loop has only `report --by function`"
                : "it is damaged or ends early: copy it or record it again");
    if (run == 0 || run == comparison->runs[0])
        enter_memory(comparison, run > 0, pass->whole);
    if (!timeline->quality.complete)
        comparison->damaged = path;
    EACH (const struct record, notice, timeline->notices) {
        g_ptr_array_add(comparison->notices, notice_about(notice, path));
        if (notice_is(notice, "imported"))
            lacks = notice_field(notice, "lacks");
        if (notice_is(notice, "flight_damaged"))
            comparison->damaged = path;
    }
    if (run == 0) {
        surveyor->first_lacks = g_str_hash(lacks);
        comparison->is_coarse = false;
    } else if (g_str_hash(lacks) != surveyor->first_lacks && !comparison->is_coarse) {
        comparison->is_coarse = true;
        g_ptr_array_add(comparison->notices,
                        notice_new("traces_differ capture",
                                   "%s was not traced in the same way as the first, so only steps "
                                   "and modules are compared, and those include the profilers' "
                                   "different costs (trace both with the same options)",
                                   path));
    }
    return true;
}

struct ledger {
    const size_t *runs; /* on each side */
    struct compared_loop *compared;
    GHashTable *by_name;
    size_t run;
    size_t stretch;
    bool is_coarse;
};

static struct compared_row *enter(const struct ledger *ledger, enum compared_kind kind,
                                  const char *name, double ns)
{
    g_autofree char *key = g_strdup_printf("%d %s", kind, name);
    struct compared_row *row = g_hash_table_lookup(ledger->by_name, key);

    if (!row) {
        row = NEW(struct compared_row, .kind = kind, .name = g_strdup(name),
                  .costs = g_new0(struct stretches, ledger->runs[0] + ledger->runs[1]));
        for (size_t side = 0; kind == COMPARED_SOURCE && side < 2; side++)
            row->lines[side] = g_hash_table_new_full(NULL, NULL, NULL, g_free);
        g_hash_table_insert(ledger->by_name, g_steal_pointer(&key), row);
        g_ptr_array_add(ledger->compared->rows, row);
    }
    row->costs[ledger->run].ns[ledger->stretch] += ns;
    return row;
}

static double cost_of(const struct cost_row *row)
{
    return row->apportioned_ns + row->apportioned_gpu_ns;
}

static void enter_line(const struct ledger *ledger, const struct run_loop *loop,
                       const struct source *source, double ns)
{
    size_t side = ledger->run >= ledger->runs[0];
    g_autofree char *file = g_path_get_basename(source->file);
    g_autofree char *name =
        g_strdup_printf("%s in %s", *source->function ? source->function : "code", file);
    GHashTable *lines = enter(ledger, COMPARED_SOURCE, name, ns)->lines[side];

    *VALUE_OF(double, lines, GUINT_TO_POINTER(source->line)) +=
        ns / (double)(loop->count * ledger->runs[side]);
}

/* XLA numbers its instructions anew at any change, so an op goes by its scope and its kind. */
static void enter_op(const struct ledger *ledger, const struct op *op, double ns)
{
    g_autofree char *scope = scope_path_without_lines(op->scope);
    g_autofree char *name =
        g_strdup_printf("%.*s in %s", (int)strcspn(op->name, "."), op->name, scope);

    enter(ledger, COMPARED_OP, name, ns);
}

static void enter_stretch(const struct ledger *ledger, const struct run_loop *loop,
                          const struct timeline *timeline, const struct tally *tally)
{
    double steps = loop->length / loop->step_ns.ns[ledger->stretch];
    g_autoptr(GPtrArray) lines = g_ptr_array_new();
    g_autoptr(GPtrArray) modules = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) scopes = g_ptr_array_new();
    g_autoptr(GPtrArray) ops = g_ptr_array_new();

    enter(ledger, COMPARED_STEP, "step", loop->step_ns.ns[ledger->stretch]);
    totals_list(tally, SPAN_EXECUTION, modules);
    EACH (const struct tally_row, row, modules)
        enter(ledger, COMPARED_MODULE, row->name,
              share(row->gpu_ns ? row->gpu_ns : row->wall_ns + row->sampled_ns, steps));
    if (ledger->is_coarse)
        return;
    breakdown_by_source(timeline, tally, lines);
    EACH (const struct cost_row, row, lines)
        if (row->source)
            enter_line(ledger, loop, row->source, cost_of(row) / steps);
    breakdown_by_scope(timeline, tally, scopes);
    EACH (const struct cost_row, row, scopes) {
        g_autofree char *path = row->scope ? scope_path_without_lines(row->scope) : NULL;

        enter(ledger, COMPARED_SCOPE, path ? path : row->name, cost_of(row) / steps);
    }
    breakdown_by_op(timeline, tally, ops);
    EACH (const struct cost_row, row, ops)
        if (row->op)
            enter_op(ledger, row->op, cost_of(row) / steps);
}

/* Without those of JAX and the standard library, which only repeat their callers. */
static void enter_functions(const struct ledger *ledger, const struct run_loop *loop,
                            const struct tally *tally, const struct driver *driver)
{
    g_autoptr(CallTree) tree = call_tree_new(true);
    double steps = loop->length / loop->step_ns.ns[ledger->stretch];

    call_tree_add_wall(tree, driver, tally->table, run_loop_stretch(loop, ledger->stretch));
    EACH (const struct call_node, function, tree->functions) {
        g_autofree char *file = g_path_get_basename(function->frame->file);
        g_autofree char *name = g_strdup_printf("%s in %s", call_node_name(function),
                                                *function->frame->file ? file : "the trace");

        if (function->frame->kind == FRAME_PYTHON)
            enter(ledger, COMPARED_FUNCTION, name, weights_ns(&function->wall) / steps)->is_users =
                function->kind == FUNCTION_USER;
    }
}

static bool enter_run(void *context, size_t run, const struct pass *pass, GError **error)
{
    struct ledger ledger = *(struct ledger *)context;
    const struct run_loop *loop = pass->cutter.loop;
    const GPtrArray *processes = pass->timeline->processes;
    const struct driver *driver =
        loop->process < processes->len
            ? account_driver_of(pass->whole->drivers, processes->pdata[loop->process])
            : NULL;

    for (ledger.run = run; ledger.stretch < loop->count; ledger.stretch++) {
        enter_stretch(&ledger, loop, pass->timeline, pass->cutter.tallies[ledger.stretch]);
        if (driver && !ledger.is_coarse)
            enter_functions(&ledger, loop, pass->whole, driver);
    }
    return true;
}

static int compare_rows(const void *left, const void *right)
{
    const struct compared_row *a = *(struct compared_row *const *)left;
    const struct compared_row *b = *(struct compared_row *const *)right;
    double x = fabs(a->after_ns - a->before_ns);
    double y = fabs(b->after_ns - b->before_ns);

    if (a->kind != b->kind)
        return (int)a->kind - (int)b->kind;
    if (a->has_changed != b->has_changed)
        return b->has_changed - a->has_changed;
    return a->is_users != b->is_users ? b->is_users - a->is_users : (x < y) - (x > y);
}

static void free_row(void *data)
{
    struct compared_row *row = data;

    g_clear_pointer(&row->lines[0], g_hash_table_unref);
    g_clear_pointer(&row->lines[1], g_hash_table_unref);
    g_free(row->costs);
    g_free(row->line);
    g_free(row->name);
    g_free(row);
}

static void free_loop(void *data)
{
    struct compared_loop *loop = data;

    g_ptr_array_unref(loop->rows);
    g_free(loop->name);
    g_free(loop);
}

static void free_line(void *line)
{
    g_free(((struct compared_line *)line)->name);
    g_free(line);
}

static int compare_lines(const void *left, const void *right)
{
    return LARGER_FIRST(compared_line_change(*(struct compared_line *const *)left),
                        compared_line_change(*(struct compared_line *const *)right));
}

static void judge(GPtrArray *rows, const size_t runs[2], const size_t *counts)
{
    const struct compared_row *step = rows->pdata[0];

    EACH (struct compared_row, row, rows) {
        struct difference found = noise_compare(
            (struct runs){row->costs, step->costs, counts, runs[0]},
            (struct runs){row->costs + runs[0], step->costs + runs[0], counts + runs[0], runs[1]},
            row->kind == COMPARED_STEP || row->kind == COMPARED_MODULE);
        double change = found.after_ns - found.before_ns;

        row->before_ns = found.before_ns;
        row->after_ns = found.after_ns;
        row->noise_ns = found.noise_ns;
        row->has_changed = fabs(change) > MAX(row->noise_ns, LEAST_CHANGE * step->before_ns);

        uint32_t line = row->has_changed && row->lines[0]
                            ? line_that_explains(row->lines[0], row->lines[1], change)
                            : 0;
        if (line)
            row->line = g_strdup_printf("%s:%u", strstr(row->name, " in ") + strlen(" in "), line);
    }
    g_ptr_array_sort(rows, compare_rows);
}

/* `loops` has one for each run, or NULL where a run has nothing like the first. */
static bool compare_loop(struct comparison *comparison, char *const *paths,
                         const struct run_loop *const *loops, GError **error)
{
    size_t count = comparison->runs[0] + comparison->runs[1];
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree size_t *counts = g_new0(size_t, count);

    if (!loops[0])
        return true;
    for (size_t run = 0; run < count; run++) {
        if (loops[run])
            continue;
        g_ptr_array_add(
            comparison->notices,
            notice_new("process_not_compared pid capture",
                       "process %u is not compared: %s has none with steps like its own",
                       loops[0]->pid, paths[run]));
        return true;
    }

    struct compared_loop *compared =
        NEW(struct compared_loop, .rows = g_ptr_array_new_with_free_func(free_row),
            .pids = {loops[0]->pid, loops[comparison->runs[0]]->pid}, .rank = loops[0]->rank,
            .name = g_strdup(loops[0]->name));
    g_ptr_array_add(comparison->loops, compared);
    if (!visit_runs(paths, comparison->runs[0] + comparison->runs[1], comparison->step, loops,
                    enter_run,
                    &(struct ledger){.runs = comparison->runs,
                                     .compared = compared,
                                     .by_name = by_name,
                                     .is_coarse = comparison->is_coarse},
                    error))
        return false;
    for (size_t run = 0; run < count; run++) {
        counts[run] = loops[run]->count;
        compared->steps[run >= comparison->runs[0]] += loops[run]->steps;
    }
    judge(compared->rows, comparison->runs, counts);
    return true;
}

/* Compares the main loop of each process of the first run. `surveys` has each run's loops. */
static bool compare_loops(struct comparison *comparison, char *const *paths,
                          const GPtrArray *surveys, GError **error)
{
    const GPtrArray *first = surveys->pdata[0];
    g_autoptr(GPtrArray) wanted = g_ptr_array_new();
    g_autofree const struct run_loop **pairs =
        g_new0(const struct run_loop *, (size_t)surveys->len *MAX_LOOPS);
    g_autofree const struct run_loop **loops = g_new0(const struct run_loop *, surveys->len);

    EACH (struct run_loop, loop, first)
        if (loop->is_main)
            g_ptr_array_add(wanted, loop);
    if (wanted->len > MAX_LOOPS)
        g_ptr_array_add(comparison->notices,
                        notice_new("too_many_processes limit",
                                   "only the %d processes with the longest steps are compared",
                                   MAX_LOOPS));
    g_ptr_array_set_size(wanted, (gint)MIN(wanted->len, MAX_LOOPS));
    for (size_t run = 0; run < surveys->len; run++)
        run_loops_pair(wanted, surveys->pdata[run], pairs + run * MAX_LOOPS);
    for (size_t i = 0; i < wanted->len; i++) {
        for (size_t run = 0; run < surveys->len; run++)
            loops[run] = pairs[run * MAX_LOOPS + i];
        if (!compare_loop(comparison, paths, loops, error))
            return false;
    }
    return true;
}

/* Returns each run's struct run_loops. */
static GPtrArray *survey_all(struct comparison *comparison, char *const *paths, GError **error)
{
    g_autoptr(GPtrArray) surveys =
        g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);

    g_ptr_array_set_size(comparison->lines, 0);
    g_ptr_array_set_size(comparison->notices, 0);
    return visit_runs(paths, comparison->runs[0] + comparison->runs[1], comparison->step, NULL,
                      survey, &(struct surveyor){.comparison = comparison, .surveys = surveys},
                      error)
               ? g_steal_pointer(&surveys)
               : NULL;
}

/* The foremost loop of the first run that has nothing like the first run's, or NULL. */
static const struct run_loop *find_unlike(const GPtrArray *surveys)
{
    const struct run_loop *wanted = ((const GPtrArray *)surveys->pdata[0])->pdata[0];

    for (size_t run = 1; run < surveys->len; run++) {
        const GPtrArray *loops = surveys->pdata[run];
        bool has_like = false;

        EACH (const struct run_loop, loop, loops)
            has_like |= run_loops_match(wanted, loop);
        if (!has_like)
            return loops->pdata[0];
    }
    return NULL;
}

/* Where the runs' own steps differ, what marks those of one side may be there in the other too. */
static bool compare_by_shared_step(struct comparison *comparison, char *const *paths,
                                   const GPtrArray *surveys, GError **error)
{
    const struct run_loop *sides[] = {((const GPtrArray *)surveys->pdata[0])->pdata[0],
                                      find_unlike(surveys)};

    if (!sides[1])
        return compare_loops(comparison, paths, surveys, error);
    for (size_t side = 0; side < 2; side++) {
        g_free(comparison->step);
        comparison->step = g_strdup(sides[side]->name);

        g_autoptr(GPtrArray) again = survey_all(comparison, paths, NULL);
        if (again && !find_unlike(again))
            return compare_loops(comparison, paths, again, error);
    }
    g_clear_pointer(&comparison->step, g_free);

    g_autoptr(GPtrArray) again = survey_all(comparison, paths, error);
    comparison->steps_differ = true;
    g_ptr_array_add(
        comparison->notices,
        notice_new("steps_differ before after",
                   "a step is '%s' before and '%s' after, so they share no unit of work, "
                   "and there is no verdict (put one annotation around the step in both, "
                   "or name a function that both call with --step)",
                   sides[0]->name, sides[1]->name));
    return again;
}

struct comparison *comparison_new(char *const *paths, size_t before, size_t count, const char *step,
                                  GError **error)
{
    g_autoptr(Comparison) comparison =
        NEW(struct comparison, .loops = g_ptr_array_new_with_free_func(free_loop),
            .lines = g_ptr_array_new_with_free_func(free_line),
            .notices = g_ptr_array_new_with_free_func(g_free), .runs = {before, count - before},
            .step = g_strdup(step));
    g_autoptr(GPtrArray) surveys = survey_all(comparison, paths, error);

    if (!surveys || !compare_by_shared_step(comparison, paths, surveys, error))
        return NULL;
    if (!comparison->has_memory[0] || !comparison->has_memory[1])
        g_ptr_array_set_size(comparison->lines, 0);
    g_ptr_array_sort(comparison->lines, compare_lines);
    return g_steal_pointer(&comparison);
}

void comparison_free(struct comparison *comparison)
{
    g_ptr_array_unref(comparison->loops);
    g_ptr_array_unref(comparison->lines);
    g_ptr_array_unref(comparison->notices);
    g_free(comparison->step);
    g_free(comparison);
}
