/* The view of a GPU's idle time. */
#include <inttypes.h>

#include "analysis/totals.h"
#include "report/views.h"

static void list_causes(const struct timeline *timeline, const struct tally *tally, GPtrArray *rows)
{
    g_ptr_array_set_free_func(rows, g_free);
    totals_list(tally, TALLY_IDLE, rows);
}

static void add_cells(const void *data, struct table *table)
{
    const struct tally_row *row = data;

    table_add(table, "%" PRIu64, row->observed);
    table_add_time(table, row->whole_ns, true);
    table_add_time(table, row->max_ns, true);
    table_add(table, "%s%s", row->guessed ? "~" : "", row->name);
}

static void add_fields(const void *data, json_object *object)
{
    const struct tally_row *row = data;

    json_put_text(object, "name", row->name);
    json_put_count(object, "count", row->observed);
    json_put_null(object, "cpu_ns");
    json_put_count(object, "wall_ns", row->whole_ns);
    json_put_count(object, "max_ns", row->max_ns);
    json_put_text(object, "cause", idle_cause_name(row->idle.cause));
    json_put_text(object, "source", row->idle.source ? row->idle.source->name : NULL);
    json_put_count(object, "device", row->idle.device->number);
    if (row->guessed)
        json_put_flag(object, "estimated", true);
}

const struct view idle_view = {
    .name = "idle",
    .headings = ">GAPS,>GPU IDLE,>LONGEST,CAUSE",
    .if_empty = "No GPU was seen to be idle (that takes --gpu, and a job that uses CUDA).",
    .legend =
        "A GPU is idle while it computes nothing. Each gap goes to what took up most of it. ~ "
        "marks causes that are partly from samples.",
    .summary_rows = 3,
    .list = list_causes,
    .add_cells = add_cells,
    .add_fields = add_fields,
};
