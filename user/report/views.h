/* The views of `jitscope report`. Each lists its rows, and writes one as table cells or as JSON. */
#pragma once

#include "analysis/tally.h"
#include "base/error.h"
#include "base/json.h"
#include "base/table.h"
#include "report/device_times.h"

/* NULL where a view's usual words will do. */
struct view_words {
    const char *headings;
    const char *if_empty;
    const char *legend;
};

struct view {
    const char *name;
    const char *headings; /* for table_new() */
    const char *if_empty;
    const char *legend; /* may be NULL */
    struct view_words in_torch;
    size_t summary_rows; /* how many the summary shows */

    void (*list)(const struct timeline *timeline, const struct tally *tally, GPtrArray *rows);
    void (*trim)(GPtrArray *rows, size_t limit);        /* NULL if the first rows are the best */
    void (*limit_depth)(GPtrArray *rows, size_t depth); /* NULL unless the rows are a tree */
    void (*add_cells)(const void *row, struct table *table);
    void (*add_brief_cells)(const void *row, struct table *table); /* if the summary has others */
    void (*add_fields)(const void *row, json_object *object);

    /* These may be NULL. The first two add to the rows, and the last gives a notice, or NULL. */
    void (*print_more)(const struct tally *tally);
    void (*put_more)(const struct tally *tally, json_object *document);
    struct record *(*check)(const struct tally *tally);

    /* A view that is more than one list has only these. */
    void (*print)(const struct timeline *timeline, const struct tally *tally);
    void (*put)(const struct timeline *timeline, const struct tally *tally, json_object *document);
};

extern const struct view tree_view;
extern const struct view function_view;
extern const struct view brief_tree_view; /* for the page alone */
extern const struct view module_view;
extern const struct view annotation_view;
extern const struct view thread_view;
extern const struct view op_view;
extern const struct view op_type_view;
extern const struct view scope_view;
extern const struct view class_view;
extern const struct view source_view;
extern const struct view kernel_view;
extern const struct view idle_view;
extern const struct view step_view;
extern const struct view compile_view;
extern const struct view wait_view;
extern const struct view memory_view;
extern const struct view buffer_view;
extern const struct view rank_view;
extern const struct view collective_view;

/* Those for this recording's frontend. */
struct view_words view_words(const struct view *view, const struct timeline *timeline);

void view_add_time(struct table *table, double ns, bool known, bool is_estimate);

/* A count's cell, and the cell for where an estimate's truth lies. */
void view_add_count(struct table *table, const struct count *count);
void view_add_range(struct table *table, const struct count *count);
void view_put_count(json_object *object, const struct count *count);

/* `NAME_ns`, `NAME_min_ns` and `NAME_max_ns`. */
void view_put_estimate(json_object *object, const char *name, struct estimate estimate,
                       bool is_known);

/* An op's `scopes` and `sources`. `launcher` is one more line, or NULL. */
void view_put_origins(json_object *object, const struct op *op, const struct source *launcher);

/* Ends with NULL. */
extern const struct view *const views[];

const struct view *view_find(const char *name, GError **error);
