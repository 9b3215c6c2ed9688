#include "top/top_tables.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/breakdown.h"
#include "analysis/compile_phases.h"
#include "base/text.h"
#include "capture/flight.h"
#include "replay/replay.h"
#include "top/gpu_table.h"

#define MAX_ROWS 500
#define RECENT_NS 250000000

struct process_row {
    const struct process *process;
    uint64_t cpu_ns;
    uint64_t resident;
    uint64_t private_bytes; /* or 0 */
    uint64_t array_bytes[MEMORY_PART_COUNT];
    bool has_arrays;
    double steps_per_second;
    uint64_t median_ns;
    char *command;
    char *phase; /* of the compiler, as last sampled at that time; or NULL */
    uint64_t phase_at;
};

/* Passes on to a tally what is in focus, and keeps a row for every process. */
struct filter {
    struct sink sink;
    const struct focus *focus;
    struct tally *tally;
    const struct tally *whole; /* with nothing left out */
    GHashTable *rows;          /* by process */
};

static void free_row(void *row)
{
    g_free(((struct process_row *)row)->command);
    g_free(((struct process_row *)row)->phase);
    g_free(row);
}

static struct process_row *row_of(struct sink *sink, const struct process *process)
{
    GHashTable *rows = ((struct filter *)sink)->rows;
    struct process_row *row = g_hash_table_lookup(rows, process);

    if (!row)
        g_hash_table_insert(rows, (void *)process, row = g_new0(struct process_row, 1));
    row->process = process;
    return row;
}

static struct sink *onward(struct sink *sink, const struct process *process, const char *module)
{
    const struct filter *filter = (struct filter *)sink;
    const struct focus *focus = filter->focus;

    return (!focus->pid || focus->pid == process->pid) &&
                   (!focus->module || g_strcmp0(focus->module, module) == 0)
               ? &filter->tally->sink
               : NULL;
}

static void on_sample(struct sink *sink, const struct sample *sample)
{
    struct process_row *row = row_of(sink, sample->thread->process);
    char *phase = sample->role == ROLE_COMPILER         ? compile_phase_of(sample->stack)
                  : sample->role == ROLE_TORCH_COMPILER ? g_strdup(role_name(sample->role))
                                                        : NULL;

    row->cpu_ns += sample->period;
    row->phase_at = sample->role == ROLE_COMPILER || phase ? sample->time : row->phase_at;
    if (phase) {
        g_free(row->phase);
        row->phase = phase;
    }
    if ((sink = onward(sink, sample->thread->process, sample->op ? sample->op->module : NULL)))
        sink->sample(sink, sample);
}

static void on_span(struct sink *sink, const struct span *span)
{
    if ((sink = onward(sink, span->thread->process, span->name)))
        sink->span(sink, span);
}

static void on_launch(struct sink *sink, const struct launch *launch)
{
    if ((sink = onward(sink, launch->process, launch->module)))
        sink->launch(sink, launch);
}

static void on_counted(struct sink *sink, const struct counted_launches *counted)
{
    if ((sink = onward(sink, counted->process, counted->modules[0])))
        sink->counted(sink, counted);
}

static void on_resident(struct sink *sink, const struct resident *resident)
{
    row_of(sink, resident->process)->resident = resident->bytes;
}

static void on_memory(struct sink *sink, const struct memory_state *state)
{
    struct process_row *row = row_of(sink, state->process);

    row->private_bytes = state->part == MEMORY_PAGES ? state->private_bytes : row->private_bytes;
    row->array_bytes[state->part] = state->bytes;
    row->has_arrays = memory_state_lists_arrays(state) ? !state->has_failed : row->has_arrays;
}

static void add_megabytes(struct table *table, uint64_t bytes, bool is_known)
{
    if (is_known)
        table_add(table, "%" PRIu64 " MB", bytes / 1000000);
    else
        table_add(table, "-");
}

static char **split_into_lines(const struct table *table)
{
    g_autofree char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);

    table_print(table, file);
    fclose(file);
    text[size - 1] = '\0';
    return g_strsplit(text, "\n", -1);
}

static int larger_first(double a, double b)
{
    return (a < b) - (a > b);
}

static int compare_processes(const void *left, const void *right, void *order)
{
    const struct process_row *a = *(struct process_row *const *)left;
    const struct process_row *b = *(struct process_row *const *)right;
    int result = GPOINTER_TO_INT(order) == BY_NAME ? strcmp(a->command, b->command)
                 : GPOINTER_TO_INT(order) == BY_RATE
                     ? larger_first(a->steps_per_second, b->steps_per_second)
                     : larger_first((double)a->cpu_ns, (double)b->cpu_ns);

    return result ? result : larger_first(b->process->pid, a->process->pid);
}

/* The folders of the program and its script would fill the line. */
static char *shorten(char *const *command)
{
    GString *text = g_string_new(NULL);

    for (size_t i = 0; command && command[i]; i++)
        g_string_append_printf(text, "%s%s", i ? " " : "",
                               i < 2 && strrchr(command[i], '/') ? strrchr(command[i], '/') + 1
                                                                 : command[i]);
    return g_string_free(text, false);
}

static void list_processes(struct top_pane *pane, struct filter *filter,
                           const struct timeline *timeline, enum table_order order)
{
    g_autoptr(Table) table = table_new(
        ">PID,>CPU,>MEMORY,?>PRIVATE,?>ARRAYS,>STEPS/S,>STEP,?COMPILING,?CONTAINER,COMMAND");
    const GPtrArray *series = filter->whole->series;
    g_autoptr(GPtrArray) rows = g_ptr_array_new();

    for (guint i = series->len; i-- > 0;) {
        const struct step_series *steps = series->pdata[i];
        struct process_row *row = row_of(&filter->sink, steps->process);

        row->steps_per_second = 1e9 * share(steps->count, steps->wall_ns);
        row->median_ns = step_length(steps_quantile(steps, 0.5));
    }
    for (size_t i = 0; i < timeline->processes->len; i++) {
        struct process_row *row = row_of(&filter->sink, timeline->processes->pdata[i]);

        row->command = shorten(row->process->command);
        if (!row->process->exited)
            g_ptr_array_add(rows, row);
    }
    g_ptr_array_sort_with_data(rows, compare_processes, GINT_TO_POINTER(order));
    for (size_t i = 0; i < MIN(rows->len, MAX_ROWS); i++) {
        const struct process_row *row = rows->pdata[i];
        g_autofree char *place = identity_describe(&row->process->identity);

        g_ptr_array_add(pane->keys, g_strdup_printf("%u", row->process->pid));
        table_add(table, "%u", row->process->pid);
        table_add(table, "%.0f%%",
                  100 * (double)row->cpu_ns / (double)MAX(timeline->end - timeline->begin, 1));
        add_megabytes(table, row->resident, true);
        add_megabytes(table, row->private_bytes, row->private_bytes);
        add_megabytes(table, row->array_bytes[MEMORY_ARRAYS] + row->array_bytes[MEMORY_OBJECTS],
                      row->has_arrays);
        if (row->median_ns)
            table_add(table, "%.1f", row->steps_per_second);
        else
            table_add(table, "-");
        table_add_time(table, row->median_ns, row->median_ns);
        table_add(table, "%s",
                  row->phase && timeline->end < row->phase_at + RECENT_NS ? row->phase : "-");
        table_add(table, "%s", *place ? place : "-");
        table_add(table, "%.200s", row->command);
    }
    pane->lines = split_into_lines(table);
}

static int compare_modules(const void *left, const void *right, void *order)
{
    const struct tally_row *a = *(struct tally_row *const *)left;
    const struct tally_row *b = *(struct tally_row *const *)right;

    return GPOINTER_TO_INT(order) == BY_NAME
               ? strcmp(a->name, b->name)
               : larger_first((double)a->launches.value, (double)b->launches.value);
}

static int compare_costs(const void *left, const void *right)
{
    return strcmp((*(struct cost_row *const *)left)->name,
                  (*(struct cost_row *const *)right)->name);
}

static bool is_in_scope(const struct cost_row *row, const char *wanted)
{
    for (size_t i = 0; row->op && i < row->op->scopes->len; i++) {
        g_autofree char *path = scope_path(row->op->scopes->pdata[i]);

        if (g_str_has_prefix(path, wanted) && strchr("/", path[strlen(wanted)]))
            return true;
    }
    return false;
}

static void list_view(struct top_pane *pane, const struct view *view, const struct filter *filter,
                      const struct timeline *timeline, enum table_order order)
{
    g_autoptr(Table) table = table_new(view->headings);
    g_autoptr(GPtrArray) rows = g_ptr_array_new();

    view->list(timeline, filter->tally, rows);
    if (view == &module_view && order != BY_TIME)
        g_ptr_array_sort_with_data(rows, compare_modules, GINT_TO_POINTER(order));
    else if (order == BY_NAME)
        g_ptr_array_sort(rows, compare_costs);
    for (size_t i = 0; i < rows->len && pane->keys->len < MAX_ROWS; i++) {
        const struct cost_row *cost = rows->pdata[i];
        const struct tally_row *module = rows->pdata[i];

        if (view == &op_view && filter->focus->scope && !is_in_scope(cost, filter->focus->scope))
            continue;
        g_ptr_array_add(pane->keys, g_strdup(view == &module_view ? module->name
                                             : cost->scope        ? cost->name
                                                                  : ""));
        view->add_cells(rows->pdata[i], table);
    }
    pane->lines = split_into_lines(table);
}

static char *pick_notice(const struct timeline *timeline)
{
    for (guint i = timeline->notices->len; i-- > 0;)
        if (!notice_is(timeline->notices->pdata[i], "partly_probed") &&
            !notice_is(timeline->notices->pdata[i], "flight_too_short"))
            return text_for_terminal(notice_text(timeline->notices->pdata[i]));
    return NULL;
}

struct top_tables *top_tables_new(struct capture_reader *reader, const struct focus *focus,
                                  enum table_order order, GError **error)
{
    g_autoptr(Tally) tally = tally_new();
    g_autoptr(Tally) whole = tally_new();
    g_autoptr(GHashTable) rows = g_hash_table_new_full(NULL, NULL, NULL, free_row);
    struct filter filter = {{.sample = on_sample,
                             .span = on_span,
                             .launch = on_launch,
                             .counted = on_counted,
                             .resident = on_resident,
                             .memory = on_memory,
                             .memory_failed = on_memory},
                            focus,
                            tally,
                            whole,
                            rows};
    g_autoptr(Timeline) timeline =
        timeline_replay(reader, NULL, (struct sink *[]){&filter.sink, &whole->sink, NULL}, error);
    const struct view *const others[] = {NULL, &module_view, &scope_view, &op_view};

    if (!timeline)
        return NULL;

    struct top_tables *tables = g_new0(struct top_tables, 1);
    g_autofree char *length = text_from_duration(timeline->end - timeline->begin);
    g_autofree char *host = text_for_terminal(timeline->host);
    g_autoptr(Table) gpus = gpu_table_new(timeline);

    for (size_t i = 0; i < PANE_COUNT; i++) {
        tables->panes[i].keys = g_ptr_array_new_with_free_func(g_free);
        if (others[i])
            list_view(&tables->panes[i], others[i], &filter, timeline, order);
        else
            list_processes(&tables->panes[i], &filter, timeline, order);
    }
    tables->title =
        g_strdup_printf("The last %s on %s: %" PRIu64 " samples, overhead ~%.1f%%", length, host,
                        timeline->quality.samples, 100 * MAX(timeline->quality.overhead, 0));
    tables->notice = pick_notice(timeline);
    tables->gpus = gpus ? split_into_lines(gpus) : NULL;
    return tables;
}

void top_tables_free(struct top_tables *tables)
{
    if (!tables)
        return;
    for (size_t i = 0; i < PANE_COUNT; i++) {
        g_strfreev(tables->panes[i].lines);
        g_ptr_array_unref(tables->panes[i].keys);
    }
    g_free(tables->title);
    g_free(tables->notice);
    g_strfreev(tables->gpus);
    g_free(tables);
}
