/* Shows a row's GPU time by device. */
#pragma once

#include "base/json.h"
#include "base/table.h"
#include "model/gpu_activity.h"

/* `times` may be NULL in both. The cell is "-" unless there are GPUs to tell apart. */
void device_times_add_cell(struct table *table, const struct device_times *times);
void device_times_put(json_object *object, const struct device_times *times);
