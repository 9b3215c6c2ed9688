#include "report/views.h"

#include "base/spelling.h"
#include "base/text.h"

#include <inttypes.h>
#include <string.h>

const struct view *const views[] = {
    &tree_view,   &function_view, &module_view, &annotation_view, &scope_view,
    &source_view, &op_view,       &kernel_view, &idle_view,       &thread_view,
    &step_view,   &compile_view,  &wait_view,   &memory_view,     &buffer_view,
    &rank_view,   &op_type_view,  &class_view,  &collective_view, NULL};

const struct view *view_find(const char *name, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    for (const struct view *const *view = views; *view; view++)
        g_ptr_array_add(names, (char *)(*view)->name);

    int index = spelling_find(name, names);
    if (index >= 0)
        return views[index];

    static const char *const others[][2] = {{"line", "source"}, {"layer", "scope"}};
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        if (g_str_has_prefix(name, others[i][0])) {
            fail(error, "there is no view '%s': did you mean %s?", name, others[i][1]);
            return NULL;
        }
    }

    g_autofree char *refusal = spelling_refuse("view", name, names);
    fail(error, "%s", refusal);
    return NULL;
}

struct view_words view_words(const struct view *view, const struct timeline *timeline)
{
    struct view_words own =
        timeline_frontend(timeline) == FRONTEND_TORCH ? view->in_torch : (struct view_words){0};

    return (struct view_words){.headings = own.headings ? own.headings : view->headings,
                               .if_empty = own.if_empty ? own.if_empty : view->if_empty,
                               .legend = own.legend ? own.legend : view->legend};
}

void view_add_time(struct table *table, double ns, bool known, bool is_estimate)
{
    g_autofree char *text = text_from_duration(whole_number(ns));

    table_add(table, "%s%s", known && is_estimate ? "~" : "", known ? text : "-");
}

void view_add_count(struct table *table, const struct count *count)
{
    if (count->is_known)
        table_add(table, "%s%" PRIu64, count_is_estimate(count) ? "~" : "", count->value);
    else
        table_add(table, "-");
}

void view_add_range(struct table *table, const struct count *count)
{
    if (count_is_estimate(count))
        table_add(table, "%" PRIu64 "..%" PRIu64, count->least, count->most);
    else
        table_add(table, "-");
}

void view_put_count(json_object *object, const struct count *count)
{
    json_put_known(object, "count", count->value, count->is_known);
    json_put_known(object, "count_min", count->least, count->is_known);
    json_put_known(object, "count_max", count->most, count->is_known);
}

void view_put_estimate(json_object *object, const char *name, struct estimate estimate,
                       bool is_known)
{
    const char *const endings[] = {"_ns", "_min_ns", "_max_ns"};
    const double values[] = {estimate.ns, estimate.min_ns, estimate.max_ns};

    for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
        g_autofree char *key = g_strconcat(name, endings[i], NULL);

        json_put_known(object, key, whole_number(values[i]), is_known);
    }
}

void view_put_origins(json_object *object, const struct op *op, const struct source *launcher)
{
    json_object *scopes = json_put_array(object, "scopes");
    json_object *sources = json_put_array(object, "sources");

    for (size_t i = 0; i < op->scopes->len; i++) {
        g_autofree char *path = scope_path(op->scopes->pdata[i]);

        json_append_text(scopes, path);
    }
    if (launcher && !g_ptr_array_find(op->sources, launcher, NULL))
        json_append_text(sources, launcher->name);
    for (size_t i = 0; i < op->sources->len; i++)
        json_append_text(sources, ((const struct source *)op->sources->pdata[i])->name);
}
