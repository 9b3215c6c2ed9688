/* The views that come from probes and the scheduler: module, annotation and thread. */
#include <inttypes.h>

#include "analysis/totals.h"
#include "base/text.h"
#include "report/views.h"

/* A truncated span counts in the total, but would pull the mean down. */
static uint64_t mean_ns(const struct tally_row *row)
{
    return row->whole_ns / MAX(row->whole, 1);
}

/* Samples show a module's executions in the gaps of its probes, but not an annotation's spans. */
static bool has_total(const struct tally_row *row)
{
    return (row->spans.observed && !row->has_gaps) || row->sampled_ns;
}

static void add_span_times(struct table *table, const struct tally_row *row)
{
    g_autofree char *total = text_from_duration(row->wall_ns + row->sampled_ns);

    if (has_total(row) || row->spans.observed)
        table_add(table, "%s%s", row->sampled_ns ? "~" : has_total(row) ? "" : ">", total);
    else
        table_add(table, "-");
    view_add_time(table, (double)mean_ns(row), row->whole, row->has_gaps);
    table_add_time(table, row->max_ns, row->spans.observed);
}

static void put_span_times(json_object *object, const struct tally_row *row,
                           const struct count *count)
{
    json_put_known(object, "wall_ns", row->wall_ns + row->sampled_ns, has_total(row));
    json_put_known(object, "mean_ns", mean_ns(row), row->whole);
    json_put_known(object, "max_ns", row->max_ns, row->spans.observed);
    json_put_count(object, "truncated", row->truncated);
    if (row->has_gaps || count->observed != count->value) {
        json_put_count(object, "observed", row->observed);
        json_put_count(object, "wall_min_ns", row->wall_ns);
        json_put_flag(object, "wall_estimated", true);
    }
    if (count_is_estimate(count) || (row->guessed && !row->spans.observed))
        json_put_flag(object, "estimated", true);
}

/* A module that only samples have seen began before the recording, or ran in its gaps. */
static struct count known_if_any(const struct tally_row *row, struct count count)
{
    count.is_known &=
        !(row->op_cpu_ns || row->gpu_ns) || row->launches.value + row->spans.value > 0;
    return count;
}

static void list_modules(const struct timeline *timeline, const struct tally *tally,
                         GPtrArray *rows)
{
    g_ptr_array_set_free_func(rows, g_free);
    totals_list(tally, SPAN_EXECUTION, rows);
}

/* The summary has PyTorch's among the scopes. */
static void keep_executables(GPtrArray *rows, size_t limit)
{
    for (guint i = rows->len; i-- > 0;)
        if (((const struct tally_row *)rows->pdata[i])->is_scope)
            g_ptr_array_remove_index(rows, i);
}

static void add_module(const struct tally_row *row, struct table *table,
                       const struct memory_plan *plan)
{
    struct count launches = known_if_any(row, row->launches);
    struct count executions = known_if_any(row, row->spans);

    view_add_count(table, &launches);
    view_add_range(table, &launches);
    view_add_count(table, &executions);
    add_span_times(table, row);
    table_add_time(table, row->op_cpu_ns, row->op_cpu_ns);
    table_add_time(table, row->gpu_ns, row->gpu_ns);
    device_times_add_cell(table, row->by_device);
    table_add_bytes(table, plan ? plan->argument_bytes : 0, plan);
    table_add_bytes(table, plan ? plan->output_bytes : 0, plan);
    table_add_bytes(table, plan ? plan->temp_bytes : 0, plan);
    table_add(table, "%s%s%s", row->name,
              plan && row->plan->has_smaller ? " (sizes of its largest)" : "",
              row->guessed && !row->spans.observed ? " (name estimated)" : "");
}

static void add_module_cells(const void *data, struct table *table)
{
    const struct tally_row *row = data;

    add_module(row, table, row->plan ? &row->plan->plan : NULL);
}

static void add_brief_module_cells(const void *row, struct table *table)
{
    add_module(row, table, NULL);
}

static void put_plan(json_object *object, const struct module_plan *known)
{
    struct memory_plan plan = known ? known->plan : (struct memory_plan){0};

    json_put_known(object, "argument_bytes", plan.argument_bytes, known);
    json_put_known(object, "output_bytes", plan.output_bytes, known);
    json_put_known(object, "temp_bytes", plan.temp_bytes, known);
    json_put_known(object, "alias_bytes", plan.alias_bytes, known);
    if (known && known->has_smaller)
        json_put_flag(object, "sizes_of_largest", true);
}

static void add_module_fields(const void *data, json_object *object)
{
    const struct tally_row *row = data;
    struct count launches = known_if_any(row, row->launches);
    struct count executions = known_if_any(row, row->spans);

    json_put_text(object, "name", row->name);
    view_put_count(object, &launches);
    json_put_known(object, "executions", executions.value, executions.is_known);
    json_put_known(object, "cpu_ns", row->op_cpu_ns, row->op_cpu_ns);
    json_put_known(object, "gpu_ns", row->gpu_ns, row->gpu_ns);
    device_times_put(object, row->by_device);
    put_span_times(object, row, &launches);
    put_plan(object, row->plan);
}

static void list_annotations(const struct timeline *timeline, const struct tally *tally,
                             GPtrArray *rows)
{
    g_ptr_array_set_free_func(rows, g_free);
    totals_list(tally, SPAN_ANNOTATION, rows);
    totals_list(tally, SPAN_NATIVE, rows);
    totals_list(tally, SPAN_RANGE, rows);
}

static void add_annotation_cells(const void *data, struct table *table)
{
    const struct tally_row *row = data;

    view_add_count(table, &row->spans);
    view_add_range(table, &row->spans);
    add_span_times(table, row);
    table_add_time(table, row->own_cpu_ns, !row->has_gaps && !row->lacks_cpu_time);
    g_autofree char *cut = g_strdup_printf(" (%" PRIu64 " truncated)", row->truncated);
    table_add(table, "%s%s%s", row->name, row->kind == SPAN_NATIVE ? " (--probe)" : "",
              row->truncated > 1 ? cut : "");
}

static void add_annotation_fields(const void *data, json_object *object)
{
    const struct tally_row *row = data;

    json_put_text(object, "name", row->name);
    json_put_text(object, "kind",
                  row->kind == SPAN_NATIVE  ? "probe"
                  : row->kind == SPAN_RANGE ? "range"
                                            : "annotation");
    view_put_count(object, &row->spans);
    json_put_known(object, "cpu_ns", row->own_cpu_ns, !row->has_gaps && !row->lacks_cpu_time);
    put_span_times(object, row, &row->spans);
}

static int compare_threads(const void *left, const void *right)
{
    const struct thread *a = *(struct thread *const *)left;
    const struct thread *b = *(struct thread *const *)right;

    if (a->cpu_ns != b->cpu_ns)
        return a->cpu_ns > b->cpu_ns ? -1 : 1;
    return (a->tid > b->tid) - (a->tid < b->tid);
}

static void list_threads(const struct timeline *timeline, const struct tally *tally,
                         GPtrArray *rows)
{
    for (size_t i = 0; i < timeline->threads->len; i++)
        if (((const struct thread *)timeline->threads->pdata[i])->process)
            g_ptr_array_add(rows, timeline->threads->pdata[i]);
    g_ptr_array_sort(rows, compare_threads);
}

static uint64_t thread_life(const struct thread *thread)
{
    return MAX(thread->end, thread->begin) - thread->begin;
}

static void add_thread_cells(const void *data, struct table *table)
{
    const struct thread *thread = data;
    uint64_t life = MAX(MAX(thread_life(thread), thread->cpu_ns), 1);
    bool is_known = !thread->process->is_imported;

    table_add(table, "%u", thread->process->pid);
    table_add(table, "%u", thread->tid);
    table_add_time(table, thread->cpu_ns, is_known);
    table_add(table, is_known ? "%.1f%%" : "-", 100.0 * (double)thread->cpu_ns / (double)life);
    table_add_time(table, thread->runnable_ns, is_known);
    table_add(table, is_known ? "%" PRIu64 "%s" : "-", thread->switches,
              thread->estimated ? "+" : "");
    table_add(table, "%s", thread->name);
}

static void add_thread_fields(const void *data, json_object *object)
{
    const struct thread *thread = data;

    json_put_text(object, "name", thread->name);
    json_put_count(object, "pid", thread->process->pid);
    json_put_count(object, "tid", thread->tid);
    json_put_filled(object, "container", identity_container(&thread->process->identity));
    json_put_filled(object, "pod", thread->process->identity.pod);
    json_put_filled(object, "namespace", thread->process->identity.namespace);
    json_put_known(object, "count", thread->switches, !thread->process->is_imported);
    json_put_known(object, "cpu_ns", thread->cpu_ns, !thread->process->is_imported);
    json_put_count(object, "wall_ns", thread_life(thread));
    json_put_known(object, "runnable_ns", thread->runnable_ns, !thread->process->is_imported);
    if (thread->estimated)
        json_put_flag(object, "estimated", true);
}

const struct view module_view = {
    .name = "module",
    .headings = ">LAUNCHES,?>RANGE,>EXECUTIONS,>TOTAL,>MEAN,>MAX,>OPS' CPU,?>GPU,?BY "
                "GPU,?>ARGUMENTS,?>OUTPUTS,?>TEMPORARY,MODULE",
    .if_empty = "No launches were recorded.",
    .in_torch = {.headings = "?>CALLS,?>RANGE,?>RUNS,?>TOTAL,?>MEAN,?>MAX,>OPS' CPU,?>GPU,?BY "
                             "GPU,?>ARGUMENTS,?>OUTPUTS,?>TEMPORARY,MODEL",
                 .if_empty = "No ops were sampled."},
    .summary_rows = 3,
    .list = list_modules,
    .trim = keep_executables,
    .add_cells = add_module_cells,
    .add_brief_cells = add_brief_module_cells,
    .add_fields = add_module_fields,
};

const struct view annotation_view = {
    .name = "annotation",
    .headings = ">COUNT,?>RANGE,>TOTAL,>MEAN,>MAX,?>OWN CPU,ANNOTATION",
    .if_empty = "No annotations were recorded.",
    .summary_rows = 3,
    .list = list_annotations,
    .add_cells = add_annotation_cells,
    .add_fields = add_annotation_fields,
};

const struct view thread_view = {
    .name = "thread",
    .headings = ">PID,>TID,>CPU,>BUSY,>WAITED FOR CPU,>RUNS,THREAD",
    .if_empty = "No threads were recorded.",
    .list = list_threads,
    .add_cells = add_thread_cells,
    .add_fields = add_thread_fields,
};
