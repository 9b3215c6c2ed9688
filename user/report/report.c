#include "report/report.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "findings/findings.h"
#include "report/account_view.h"
#include "report/notice_lines.h"
#include "report/rank_view.h"
#include "report/step_view.h"

#define IDLE_RATIO 100 /* of the recording's length to its CPU time */
#define IDLE_WAITS 3

/* Returns how many of the rows are to be shown, which come first. `total` is how many there were.
 */
static size_t list_rows(const struct timeline *timeline, const struct tally *tally,
                        const struct view *view, struct row_limits limits, GPtrArray *rows,
                        size_t *total)
{
    view->list(timeline, tally, rows);
    if (view->limit_depth)
        view->limit_depth(rows, limits.depth);
    *total = rows->len;
    if (view->limit_depth && limits.top < rows->len)
        view->trim(rows, limits.top);
    return MIN(rows->len, limits.top);
}

static void print_brief(const struct timeline *timeline, const struct tally *tally,
                        const struct view *view, size_t limit)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    g_autoptr(Table) table = table_new(view_words(view, timeline).headings);

    view->list(timeline, tally, rows);

    size_t total = rows->len;
    if (view->trim)
        view->trim(rows, limit);
    if (rows->len == 0)
        return;

    limit = MIN(limit, rows->len);
    for (size_t i = 0; i < limit; i++)
        (view->add_brief_cells ? view->add_brief_cells : view->add_cells)(rows->pdata[i], table);
    putchar('\n');
    table_print(table, stdout);
    if (total > limit)
        printf("... and %zu more (--by %s)\n", total - limit, view->name);
}

/* These columns are hidden while they are empty, as they are for a job that compiles nothing. */
static void print_column_notes(const struct table *table)
{
    static const char *const notes[][2] = {
        {"AT MOST", "has fused ops whole. ~ marks a share of them, divided by estimated work."},
        {"INHERITED", "is in ops that had no scope or line of their own, and took those of their "
                      "loop, their neighbours or their caller."},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(notes); i++)
        if (table_shows(table, notes[i][0]))
            printf("%s %s\n", notes[i][0], notes[i][1]);
}

static void print_view(const struct timeline *timeline, const struct tally *tally,
                       const struct view *view, struct row_limits limits)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    struct view_words words = view_words(view, timeline);
    g_autoptr(Table) table = table_new(words.headings);
    size_t total;
    size_t shown = list_rows(timeline, tally, view, limits, rows, &total);

    if (shown == 0) {
        puts(words.if_empty);
        if (view->print_more)
            view->print_more(tally);
        return;
    }

    for (size_t i = 0; i < shown; i++)
        view->add_cells(rows->pdata[i], table);
    table_print(table, stdout);
    if (total > shown)
        printf("... and %zu more\n", total - shown);
    if (view->print_more)
        view->print_more(tally);
    if (words.legend)
        printf("\n%s\n", words.legend);
    print_column_notes(table);
}

/* Takes over the findings. */
static void print_findings(GPtrArray *list, uint64_t duration_ns)
{
    g_autoptr(GPtrArray) findings = list;

    for (size_t i = 0; i < findings->len; i++) {
        const struct finding *finding = findings->pdata[i];
        g_autofree char *evidence = text_for_terminal(finding->evidence);

        printf("\nFinding: %s. %s\n", finding->title, evidence);
        if (finding->cost.ns > 0)
            printf("   Cost: about %.0f%% of the time.\n",
                   100 * MIN(share(finding->cost.ns, duration_ns), 1));
        printf("   Next: %s\n", finding->next_step);
    }
}

/* Likewise. */
static void put_findings(json_object *document, GPtrArray *list)
{
    g_autoptr(GPtrArray) findings = list;
    json_object *array = json_put_array(document, "findings");

    for (size_t i = 0; i < findings->len; i++) {
        const struct finding *finding = findings->pdata[i];
        json_object *object = json_append_object(array);

        json_put_text(object, "kind", finding->kind);
        json_put_text(object, "title", finding->title);
        json_put_text(object, "evidence", finding->evidence);
        json_put_text(object, "next_step", finding->next_step);
        view_put_estimate(object, "cost", finding->cost, finding->cost.ns > 0);
        json_put_text(object, "source", finding->source ? finding->source->name : NULL);
    }
}

/* The tables call any accelerator a GPU. */
static void print_devices(const GPtrArray *devices)
{
    const char *name = devices->len ? ((const struct gpu_device *)devices->pdata[0])->name : "";

    EACH (const struct gpu_device, device, devices)
        name = g_str_equal(device->name, name) ? name : "GPU";

    g_autofree char *shown = text_for_terminal(name);
    if (*name)
        printf(", %u × %s", devices->len, shown);
}

static void print_heading(const struct timeline *timeline, const struct tally *tally)
{
    g_autofree char *length = text_from_duration(timeline->end - timeline->begin);
    g_autofree char *host = text_for_terminal(timeline->host);
    uint64_t count = 0;
    uint64_t ns = 0;
    guint processes = timeline->processes->len;

    printf("%s on %s: %u process%s, %u thread%s", length, host, processes,
           processes == 1 ? "" : "es", timeline->threads->len, plural(timeline->threads->len));
    print_devices(timeline->gpus);
    EACH (const struct compile_row, row, tally->compiles->rows) {
        count += row->count;
        ns += COMPILE_TOTAL(row);
    }

    g_autofree char *total = text_from_duration(ns);
    if (count > 0)
        printf(", %" PRIu64 " compilation%s (%s)", count, plural(count), total);
    printf(", %" PRIu64 " samples, %" PRIu64 " events lost", timeline->quality.samples,
           timeline->quality.lost_events);
    if (timeline->quality.overhead >= 0)
        printf(", overhead ~%.1f%%", 100 * timeline->quality.overhead);
    putchar('\n');
}

void report_summary(const struct timeline *timeline, const struct tally *tally,
                    bool has_printed_recorded)
{
    print_heading(timeline, tally);
    if (tally->series->len > 0)
        step_view_print_brief(timeline, tally, tally->series->pdata[0]);
    account_view_print_brief(tally);
    for (const struct view *const *view = views; *view; view++)
        if ((*view)->summary_rows)
            print_brief(timeline, tally, *view, (*view)->summary_rows);
    if (tally->series->len == 0 && !timeline->quality.gpu_executions && tally->drivers->len > 0 &&
        ((const struct driver *)tally->drivers->pdata[0])->rows->len > 0 &&
        timeline->quality.sampled_ns < (timeline->end - timeline->begin) / IDLE_RATIO) {
        print_brief(timeline, tally, &wait_view, IDLE_WAITS);
        puts("\nAlmost nothing ran. If the job hangs, `sudo jitscope stacks -p PID` shows where.");
    }
    print_findings(findings_list(timeline, tally), timeline->end - timeline->begin);
    notices_print_in_brief(timeline->notices, has_printed_recorded);
}

void report_table(const struct timeline *timeline, const struct tally *tally,
                  const struct view *view, struct row_limits limits)
{
    if (view->print)
        view->print(timeline, tally);
    else
        print_view(timeline, tally, view, limits);
    notices_print_for_view(timeline->notices, view->name);
}

static void put_rows(const struct timeline *timeline, const struct tally *tally,
                     const struct view *view, struct row_limits limits, json_object *array)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    size_t total;
    size_t shown = list_rows(timeline, tally, view, limits, rows, &total);

    for (size_t i = 0; i < shown; i++)
        view->add_fields(rows->pdata[i], json_append_object(array));
}

static void put_quality(json_object *object, const struct quality *quality)
{
    json_put_count(object, "lost_events", quality->lost_events);
    json_put_count(object, "samples", quality->samples);
    json_put_count(object, "unnamed_samples", quality->unnamed_samples);
    json_put_count(object, "broken_stacks", quality->broken_stacks);
    json_put_count(object, "inferred_samples", quality->inferred_samples);
    json_put_count(object, "lost_samples", quality->lost_samples);
    json_put_count(object, "gpu_records", quality->gpu_records);
    json_put_count(object, "lost_gpu_records", quality->lost_gpu_records);
    json_put_count(object, "sampled_ns", quality->sampled_ns);
    json_put_known(object, "stolen_ns", quality->host_stolen_ns, quality->host_busy_ns);
    json_put_ratio(object, "coverage", quality->coverage);
    json_put_ratio(object, "scheduling_coverage", quality->sched_coverage);
    if (quality->overhead >= 0)
        json_put_ratio(object, "overhead", quality->overhead);
    else
        json_put_null(object, "overhead");
    json_put_count(object, "truncated_spans", quality->truncated_spans);
    json_put_flag(object, "complete", quality->complete);
}

void report_json(const struct timeline *timeline, const struct tally *tally,
                 const struct view *view, struct row_limits limits, json_object *document)
{
    json_put_text(document, "by", view->name);
    json_put_text(document, "host", timeline->host);
    json_put_count(document, "duration_ns", timeline->end - timeline->begin);
    if (view->put)
        view->put(timeline, tally, document);
    else
        put_rows(timeline, tally, view, limits, json_put_array(document, "rows"));
    if (view->put_more)
        view->put_more(tally, document);
    account_view_put(tally, document);
    put_findings(document, findings_list(timeline, tally));
    put_quality(json_put_object(document, "quality"), &timeline->quality);
    notices_put(document, timeline->notices);
}

void report_ranks(GPtrArray *ranks, const GPtrArray *notices, json_object *document)
{
    uint64_t duration_ns = 0;

    for (size_t i = 0; i < ranks->len; i++)
        duration_ns = MAX(duration_ns, ((const struct rank_row *)ranks->pdata[i])->duration_ns);
    if (document) {
        json_put_text(document, "by", rank_view.name);
        json_put_count(document, "duration_ns", duration_ns);
        rank_view_put(ranks, document);
        put_findings(document, findings_list_for_ranks(ranks));
        notices_put(document, notices);
        return;
    }
    rank_view_print(ranks);
    print_findings(findings_list_for_ranks(ranks), duration_ns);
    notices_print_for_ranks(notices);
}

void report_rows(const struct timeline *timeline, const struct tally *tally,
                 const struct view *view, struct row_limits limits, json_object *document)
{
    if (!document) {
        print_view(timeline, tally, view, limits);
        return;
    }
    put_rows(timeline, tally, view, limits, json_put_array(document, "rows"));
    if (view->put_more)
        view->put_more(tally, document);
}
