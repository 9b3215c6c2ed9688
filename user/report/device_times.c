#include "report/device_times.h"

void device_times_add_cell(struct table *table, const struct device_times *times)
{
    g_autoptr(GString) text = g_string_new(NULL);
    double total = 0;

    for (size_t i = 0; times && times->is_one_of_several && i < MAX_GPUS; i++)
        total += (double)times->ns[i];
    for (size_t i = 0; times && total > 0 && i < MAX_GPUS; i++)
        if (times->ns[i])
            g_string_append_printf(text, "%s%zu:%.0f%%", text->len ? " " : "", i,
                                   100 * (double)times->ns[i] / total);
    table_add(table, "%s", text->len ? text->str : "-");
}

void device_times_put(json_object *object, const struct device_times *times)
{
    json_object *array = NULL;

    for (size_t i = 0; times && i < MAX_GPUS; i++) {
        if (!times->ns[i])
            continue;

        json_object *device =
            json_append_object(array ? array : (array = json_put_array(object, "devices")));
        json_put_count(device, "device", i);
        json_put_count(device, "gpu_ns", times->ns[i]);
    }
    if (!array)
        json_put_null(object, "devices");
}
