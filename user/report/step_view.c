/* The view of steps: a table of the typical ones and the outliers, or JSON of them all. */
#include "report/step_view.h"

#include <inttypes.h>

#include "base/text.h"
#include "report/account_view.h"

#define MAX_LISTED 20000
#define LONGEST 10

static const struct step *nth_longest(const struct step_series *series, guint index)
{
    return STEP(series, g_array_index(series->by_length, guint, series->steps->len - 1 - index));
}

GPtrArray *step_view_select(const struct step_series *series)
{
    uint64_t long_ns = step_length(nth_longest(series, MIN(LONGEST, series->steps->len) - 1));
    guint stride = (series->steps->len - 1) / MAX_LISTED + 1;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    GPtrArray *steps = g_ptr_array_new();

    for (guint i = 0; i < series->steps->len; i++)
        if (g_rand_int_range(random, 0, (gint32)stride) == 0 ||
            step_length(STEP(series, i)) > long_ns)
            g_ptr_array_add(steps, STEP(series, i));
    return steps;
}

static char *name_step(const struct step_series *series, const struct step *step)
{
    return g_strdup_printf("%s %" PRId64, series->kind == MARKER_TURNS ? "turn" : series->name,
                           step->number);
}

struct gpu_times {
    bool is_known;
    uint64_t ns;
    struct device_times by_device;
};

/* For one of `count` steps in that time. */
static struct gpu_times measure_gpus(const struct step_context *context, struct stretch time,
                                     uint64_t count)
{
    const struct gpu_activity *activity = context->timeline->gpu_activity;
    uint32_t pid = context->series->process->pid;
    struct gpu_times times = {.is_known = gpu_activity_covers(activity, pid, time),
                              .by_device.is_one_of_several = context->timeline->gpus->len > 1};

    for (uint32_t i = 0; times.is_known && i <= MAX_GPUS; i++) {
        const struct busy_time *busy = gpu_activity_of(activity, pid, i);

        *(i == ALL_GPUS ? &times.ns : &times.by_device.ns[i]) =
            busy ? busy_time_within(busy, time) / count : 0;
    }
    return times;
}

static void add_row(const struct step_context *context, struct table *table, const char *label,
                    const struct step *step, const char *remark)
{
    struct parts parts = step_view_divide(context, step->time, step->count);
    struct gpu_times gpus = measure_gpus(context, step->time, step->count);

    table_add(table, "%s%s", label, step->is_estimate || step->count > 1 ? " ~" : "");
    table_add_time(table, step_length(step), true);
    for (size_t part = 0; part < PART_COUNT; part++)
        table_add_time(table, parts.ns[part], parts.ns[part]);
    for (size_t aside = 0; aside <= ASIDE_CHECKPOINT; aside++)
        table_add_time(table, parts.asides[aside], parts.asides[aside]);
    table_add_time(table, gpus.ns, gpus.is_known);
    device_times_add_cell(table, &gpus.by_device);
    table_add(table, "%s", remark);
}

static void print_title(const struct timeline *timeline, const struct step_series *series)
{
    g_autofree char *name = text_for_terminal(series->name);
    g_autofree char *mean = text_from_duration(series->wall_ns / series->count);

    printf("%s%" PRIu64 " step%s %s %s",
           series->has_holes ? "At least "
           : series->doubt   ? "About "
                             : "",
           series->count, plural(series->count),
           steps_are_annotated(series)    ? "annotated as"
           : series->kind == MARKER_TURNS ? "as turns of"
                                          : "between calls of",
           name);
    if (timeline->processes->len > 1)
        printf(" in process %u", series->process->pid);
    if (series->process->rank.count)
        printf(" (rank %u)", series->process->rank.index);
    if (series->has_holes)
        printf(", seen in %.0f%% of the time",
               100 * MIN(share(series->wall_ns, stretch_length(series->driver->life)), 1));
    printf(": mean %s", mean);
}

static void print_series(const struct step_context *context)
{
    static const struct {
        const char *label;
        double part;
    } typical[] = {{"fastest", 0}, {"median", 0.5}, {"90%", 0.9}, {"99%", 0.99}};
    const struct step_series *series = context->series;
    g_autoptr(Table) table =
        table_new("STEP,>WALL,>EXECUTION,>COMPILATION,>DISPATCH,>PYTHON,>"
                  "BLOCKED,>RUNNABLE,?>GC,?>COLLECTIVES,?>CHECKPOINT,?>GPU,?BY GPU,WHAT DIFFERED");

    print_title(context->timeline, series);
    putchar('\n');
    for (size_t i = 0; i < G_N_ELEMENTS(typical); i++)
        add_row(context, table, typical[i].label, steps_quantile(series, typical[i].part), "");
    for (guint i = 0; i < MIN(series->steps->len, LONGEST); i++) {
        g_autofree char *name = name_step(series, nth_longest(series, i));
        g_autofree char *remark = step_view_explain(context, nth_longest(series, i));

        if (remark)
            add_row(context, table, name, nth_longest(series, i), remark);
    }
    table_print(table, stdout);
    putchar('\n');
}

static void print(const struct timeline *timeline, const struct tally *tally)
{
    for (size_t i = 0; i < tally->series->len; i++) {
        struct step_context context = step_view_context(timeline, tally, tally->series->pdata[i]);

        print_series(&context);
    }
    if (tally->series->len)
        puts("Each row is one step: from when the work before it was done until its own was. ~ "
             "marks "
             "the mean of several, which were counted but not timed. Samples divide a step, so the "
             "parts of a short one are rough.");
    else if (!timeline->step_name)
        printf(
            "No whole step was recorded: no loop was seen to turn twice. --by tree needs no step. "
            "To mark one, record for longer, use --step, or put a %s around it.\n",
            timeline_frontend(timeline) == FRONTEND_TORCH ? "record_function range"
                                                          : "StepTraceAnnotation");
}

/* Of the steps that CUPTI saw whole. Returns their length. */
static uint64_t sum_gpu_time(const struct step_context *context, uint64_t *gpu_ns)
{
    const struct step_series *series = context->series;
    uint64_t wall_ns = 0;

    *gpu_ns = 0;
    for (guint i = 0; context->timeline->gpus->len && i < series->steps->len; i++) {
        struct gpu_times gpus = measure_gpus(context, STEP(series, i)->time, 1);

        *gpu_ns += gpus.ns;
        wall_ns += gpus.is_known ? stretch_length(STEP(series, i)->time) : 0;
    }
    return wall_ns;
}

void step_view_print_brief(const struct timeline *timeline, const struct tally *tally,
                           const struct step_series *series)
{
    g_autofree char *median = text_from_duration(step_length(steps_quantile(series, 0.5)));
    g_autofree char *tail = text_from_duration(step_length(steps_quantile(series, 0.99)));
    struct step_context context = {.timeline = timeline, .series = series};
    struct gpu_times gpus = {0};
    uint64_t exposed_ns = 0;
    unsigned devices = 0;
    uint64_t gpu_ns;
    uint64_t gpu_wall_ns = sum_gpu_time(&context, &gpu_ns);

    print_title(timeline, series);
    printf(", median %s%s", series->timed < series->count / 2 ? "~" : "", median);
    if (series->timed >= series->count / 2)
        printf(", 99%% within %s", tail);
    EACH_ITEM (const struct step, step, series->steps)
        if (gpu_activity_covers(timeline->gpu_activity, series->process->pid, step->time))
            exposed_ns +=
                sample_table_busy_ns(tally->table, series->process, BUSY_EXPOSED, step->time);
    if (gpu_wall_ns)
        printf("; a GPU was busy for %.0f%%",
               100 * share(elapsed(exposed_ns, gpu_ns), gpu_wall_ns));
    if (exposed_ns > gpu_wall_ns / 200)
        printf(" and only in collectives for %.0f%%", 100 * share(exposed_ns, gpu_wall_ns));
    for (guint i = 0; gpu_wall_ns && timeline->gpus->len > 1 && i < series->steps->len; i++) {
        struct gpu_times own = measure_gpus(&context, STEP(series, i)->time, 1);

        for (size_t device = 0; device < MAX_GPUS; device++)
            gpus.by_device.ns[device] += own.by_device.ns[device];
    }
    for (uint32_t device = 0; device < MAX_GPUS; device++)
        devices += gpus.by_device.ns[device] > 0;
    for (uint32_t device = 0, shown = 0; devices > 1 && device < MAX_GPUS; device++)
        if (gpus.by_device.ns[device])
            printf("%s GPU %u for %.0f%%", shown++ || !exposed_ns ? "," : "; with those,", device,
                   100 * share(gpus.by_device.ns[device], gpu_wall_ns));
    putchar('\n');
}

static void put_parts(json_object *object, const struct process *process, const struct parts *parts)
{
    const bool is_known[] = {[ASIDE_GC] = process->sees_collections,
                             [ASIDE_COLLECTIVE] =
                                 (process->sees_collectives && !process->uses_gpu) ||
                                 parts->asides[ASIDE_COLLECTIVE] > 0,
                             [ASIDE_CHECKPOINT] = true};

    json_put_count(object, "pid", process->pid);
    json_put_known(object, "rank", process->rank.index, process->rank.count);
    json_put_count(object, "wall_ns", parts->wall_ns);
    account_view_put_parts(object, parts);
    for (enum aside aside = 0; aside <= ASIDE_CHECKPOINT; aside++) {
        g_autofree char *key = g_strconcat(aside_name(aside, false), "_ns", NULL);

        json_put_known(object, key, parts->asides[aside], is_known[aside]);
    }
}

static void put_step(json_object *object, const struct step_context *context,
                     const struct step *step)
{
    const struct step_series *series = context->series;
    g_autofree char *name = name_step(series, step);
    g_autofree char *remark = step_view_explain(context, step);
    struct parts parts = step_view_divide(context, step->time, step->count);
    struct gpu_times gpus = measure_gpus(context, step->time, step->count);

    json_put_text(object, "name", name);
    json_put_count(object, "count", step->count);
    json_put_null(object, "cpu_ns");
    json_object_object_add(object, "step", json_object_new_int64(step->number));
    json_put_count(object, "begin_ns", step->time.begin - context->timeline->begin);
    put_parts(object, series->process, &parts);
    json_put_known(object, "gpu_ns", gpus.ns, gpus.is_known);
    device_times_put(object, &gpus.by_device);
    json_put_count(object, "launches",
                   whole_number(share(markers_count_launches(series->markers, step->called, false),
                                      step->count)));
    json_put_count(object, "compiles", markers_count_compiles(series->markers, step->called));
    json_put_flag(object, "outlier", remark);
    json_put_text(object, "differed", remark);
    if (step->is_estimate || step->count > 1)
        json_put_flag(object, "estimated", true);
}

/* Each run of steps is divided as a whole, since a short step has no sample of its own. */
static struct parts divide_series(const struct step_context *context)
{
    const struct step_series *series = context->series;
    struct parts sum = {0};

    for (guint first = 0, next = 1; first < series->steps->len; first = next++) {
        while (next < series->steps->len &&
               STEP(series, next)->time.begin == STEP(series, next - 1)->time.end)
            next++;

        struct parts run = step_view_divide(
            context,
            (struct stretch){STEP(series, first)->time.begin, STEP(series, next - 1)->time.end}, 1);
        sum.wall_ns += run.wall_ns;
        for (size_t part = 0; part < PART_COUNT; part++)
            sum.ns[part] += run.ns[part];
        for (size_t aside = 0; aside < ASIDE_COUNT; aside++)
            sum.asides[aside] += run.asides[aside];
    }
    return sum;
}

void step_view_put_series(json_object *object, const struct step_context *context)
{
    const struct step_series *series = context->series;
    struct parts parts = divide_series(context);
    uint64_t gpu_ns;
    uint64_t gpu_wall_ns = sum_gpu_time(context, &gpu_ns);

    json_put_text(object, "name", series->name);
    json_put_flag(object, "annotated", steps_are_annotated(series));
    json_put_flag(object, "from_samples", series->kind == MARKER_TURNS);
    json_put_count(object, "count", series->count);
    json_put_count(object, "count_min", elapsed(series->doubt, series->count));
    json_put_known(object, "count_max", series->count + series->doubt, !series->has_holes);
    json_put_count(object, "timed", series->timed);
    put_parts(object, series->process, &parts);
    json_put_known(object, "gpu_ns", gpu_ns, gpu_wall_ns);
    json_put_known(object, "gpu_wall_ns", gpu_wall_ns, gpu_wall_ns);
    json_put_flag(object, "parts_sampled", true);
    json_put_flag(object, "fragmentary", false);
    json_put_known(object, "counted_mean_ns", series->wall_ns / series->count,
                   series->timed < series->count);
    json_put_count(object, "mean_ns", series->wall_ns / series->count);
    json_put_count(object, "median_ns", step_length(context->median));
    json_put_count(object, "p90_ns", step_length(steps_quantile(series, 0.9)));
    json_put_count(object, "p99_ns", step_length(steps_quantile(series, 0.99)));
    json_put_count(object, "max_ns", step_length(nth_longest(series, 0)));
}

static void put(const struct timeline *timeline, const struct tally *tally, json_object *document)
{
    json_object *summaries = json_put_array(document, "series");
    json_object *rows = json_put_array(document, "rows");

    for (size_t i = 0; i < tally->series->len; i++) {
        struct step_context context = step_view_context(timeline, tally, tally->series->pdata[i]);
        g_autoptr(GPtrArray) steps = step_view_select(context.series);
        json_object *summary = json_append_object(summaries);

        step_view_put_series(summary, &context);
        json_put_count(summary, "listed", steps->len);
        for (size_t k = 0; k < steps->len; k++)
            put_step(json_append_object(rows), &context, steps->pdata[k]);
    }
}

const struct view step_view = {.name = "step", .print = print, .put = put};
