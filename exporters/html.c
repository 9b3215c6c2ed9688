/* The pages of a report and of a comparison. Their data is that of --json, cut to a bounded size;
 * the scripts in pages/ draw it. */
#include "html.h"

#include "base/clock.h"
#include "exporter.h"
#include "page.h"
#include "page_charts.h"
#include "page_sources.h"
#include "report/comparison_view.h"
#include "report/report.h"

#define MAX_COMPARED_ROWS 5000

PAGE_FILE(html_page, "page.html");
PAGE_FILE(html_common_script, "common.js");
PAGE_FILE(html_charts_script, "charts.js");
PAGE_FILE(html_report_script, "report.js");
PAGE_FILE(html_diff_script, "diff.js");

static const struct {
    const struct view *view;
    size_t top;
} shown_views[] = {{&brief_tree_view, 1500}, {&scope_view, 1500}, {&source_view, 400},
                   {&op_view, 300},          {&memory_view, 200}, {&buffer_view, 50},
                   {&compile_view, 20},      {&wait_view, 20},    {&idle_view, 20},
                   {&collective_view, 20}};

#define SHOWN_MODULES 50
#define COMMAND_BYTES 300

struct html {
    struct exporter exporter;
    struct export_options options;
};

static bool write_page(const struct outdir *dir, const char *name, const char *const *scripts,
                       json_object *document, GError **error)
{
    FILE *file = outdir_begin(dir, name, error);

    if (!file) {
        json_object_put(document);
        return false;
    }

    const char *rest = page_begin(file, html_page, scripts);
    page_put_json(file, document);
    fputs(rest, file);
    return outdir_finish(dir, name, file, true, error);
}

static void put_processes(json_object *array, const struct timeline *timeline)
{
    for (size_t i = 0; i < timeline->processes->len; i++) {
        const struct process *process = timeline->processes->pdata[i];

        if (!process->has_probes || !process->command)
            continue;

        g_autofree char *command = g_strjoinv(" ", process->command);
        g_autofree char *start = g_strndup(command, COMMAND_BYTES);
        json_object *object = json_append_object(array);
        json_put_count(object, "pid", process->pid);
        json_put_text(object, "command", start);
        if (json_object_array_length(array) == PAGE_PROCESSES)
            return;
    }
}

static json_object *describe(const struct html *html, const struct timeline *timeline)
{
    const struct tally *tally = html->options.tally;
    json_object *document = json_document();

    report_json(timeline, tally, &module_view, (struct row_limits){SHOWN_MODULES, SIZE_MAX},
                document);
    json_put_count(document, "unix_ms", timeline->unix_begin / NS_PER_MS);
    json_put_text(document, "frontend", frontend_traits(timeline_frontend(timeline))->name);
    json_put_flag(document, "redacted", timeline->is_redacted);
    put_processes(json_put_array(document, "commands"), timeline);
    for (size_t i = 0; i < G_N_ELEMENTS(shown_views); i++) {
        json_object *part = json_put_object(document, shown_views[i].view->name);

        json_put_count(part, "top", shown_views[i].top);
        report_rows(timeline, tally, shown_views[i].view,
                    (struct row_limits){shown_views[i].top, SIZE_MAX}, part);
    }
    page_put_steps(document, timeline, tally);
    page_put_memory(document, timeline, tally);
    page_put_sources(document, timeline, html->options.no_source);
    return document;
}

static bool finish(struct exporter *exporter, const struct timeline *timeline, GError **error)
{
    g_autofree struct html *html = (struct html *)exporter;
    const char *scripts[] = {html_common_script, html_charts_script, html_report_script, NULL};

    return timeline && write_page(html->options.dir, REPORT_FILE_NAME, scripts,
                                  describe(html, timeline), error);
}

struct exporter *html_exporter_new(const struct export_options *options, GError **error)
{
    struct html *html = g_new(struct html, 1);

    *html = (struct html){.exporter.finish = finish, .options = *options};
    return &html->exporter;
}

bool html_write_comparison(const struct comparison *comparison, const struct outdir *dir,
                           const char *name, GError **error)
{
    json_object *document = json_document();

    comparison_view_put(
        comparison, MAX_COMPARED_ROWS / MAX(comparison->loops->len, 1) / COMPARED_KIND_COUNT + 1,
        document);
    return write_page(dir, name, (const char *[]){html_common_script, html_diff_script, NULL},
                      document, error);
}
