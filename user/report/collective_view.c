/* The view of collectives. */
#include <inttypes.h>

#include "base/text.h"
#include "report/views.h"

static void list_rows(const struct timeline *timeline, const struct tally *tally, GPtrArray *rows)
{
    g_ptr_array_extend(rows, tally->collectives->rows, NULL, NULL);
}

static double bytes_per_second(const struct collective_row *row)
{
    return share(row->bytes, row->sized_ns) * NS_PER_SECOND;
}

static void add_cells(const void *data, struct table *table)
{
    const struct collective_row *row = data;
    const struct collective_site *site = &row->site;
    g_autofree char *size = row->sized ? text_from_bytes(row->bytes / row->sized) : g_strdup("-");

    table_add(table, "%s%" PRIu64, row->has_gaps ? ">" : "", row->count);
    table_add_time(table, row->wall_ns, true);
    table_add_time(table, row->exposed_ns, row->on_gpu);
    table_add(table, "%s", size);
    if (row->sized)
        table_add(table, "%.1f", bytes_per_second(row) / 1e9);
    else
        table_add(table, "-");
    table_add(table, "%s", site->name);
    if (site->ranks)
        table_add(table, "%s%s(%u ranks)", site->group ? site->group : "", site->group ? " " : "",
                  site->ranks);
    else
        table_add(table, "%s", site->group ? site->group : "-");
    table_add(table, "%s", site->source ? site->source->name : "-");
}

static void add_fields(const void *data, json_object *object)
{
    const struct collective_row *row = data;

    json_put_text(object, "name", row->site.name);
    json_put_text(object, "group", row->site.group);
    json_put_known(object, "ranks", row->site.ranks, row->site.ranks);
    json_put_text(object, "source", row->site.source ? row->site.source->name : NULL);
    json_put_count(object, "count", row->count);
    json_put_count(object, "wall_ns", row->wall_ns);
    json_put_null(object, "cpu_ns");
    json_put_count(object, "max_ns", row->max_ns);
    json_put_known(object, "gpu_ns", row->wall_ns, row->on_gpu);
    json_put_known(object, "exposed_ns", row->exposed_ns, row->on_gpu);
    json_put_known(object, "bytes", row->bytes, row->sized == row->count);
    json_put_known(object, "bytes_per_second", whole_number(bytes_per_second(row)), row->sized);
    if (row->has_gaps)
        json_put_flag(object, "estimated", true);
}

const struct view collective_view = {
    .name = "collective",
    .headings = ">COUNT,>TOTAL,>NOT HIDDEN,>SIZE,>GB/S,COLLECTIVE,GROUP,LINE",
    .if_empty = "No collective was recorded (on a GPU, that takes --gpu).",
    .legend = "TOTAL includes waiting for other ranks, and so does GB/S. NOT HIDDEN is the part in "
              "which the GPU computed nothing. SIZE is the mean, of the calls that were seen.",
    .list = list_rows,
    .add_cells = add_cells,
    .add_fields = add_fields,
};
