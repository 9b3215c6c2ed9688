/* The latest reading of each GPU that a target uses. */
#pragma once

#include "base/table.h"
#include "model/timeline.h"

/* NULL if there is none. */
struct table *gpu_table_new(const struct timeline *timeline);
