/* The matrix kernels that oneDNN generates for Eigen's products. It registers them with no
 * debugger, but keeps their generators in static tables for the life of the process. */
#pragma once

#include "base/memory.h"
#include "frameworks/xla/facts.h"
#include "symbols/image.h"

/* Adds a struct image for each kernel that is not in `images` yet. */
void onednn_add_kernels(const struct xla_facts *facts, struct memory *memory, GPtrArray *images);
