/* Finds the module of an executable of the CUDA plugin, from jaxlib's handle on it. The way leads
 * through the PJRT C API into the plugin. */
#pragma once

#include "frameworks/xla/executables/route.h"
#include "frameworks/xla/xla_view.h"

/* Zero it before the first use. */
struct gpu_executable_finder {
    struct chosen_route way;
    uint32_t failures;
};

/* `handle` is that of one of `executables`. Returns the GpuExecutable, or 0. */
uint64_t gpu_executable_find(struct gpu_executable_finder *finder, const struct xla_view *jaxlib,
                             const struct xla_view *plugin, const GArray *executables,
                             uint64_t handle);
