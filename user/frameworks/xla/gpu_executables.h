/* Finds the module of an executable of the CUDA plugin, from jaxlib's handle on it.
 *
 * The way leads through the PJRT C API into the plugin, and there through a few holders, which
 * differ from version to version. It is searched for once, and then followed. */
#pragma once

#include "frameworks/xla/xla_view.h"

#define GPU_EXECUTABLE_MAX_HOPS 8

/* Zero it before the first use. */
struct gpu_executable_finder {
    uint32_t hop_count;
    uint32_t hops[GPU_EXECUTABLE_MAX_HOPS];
    uint32_t failures;
};

/* `handle` is an ifrt executable. Returns the GpuExecutable, or 0. */
uint64_t gpu_executable_find(struct gpu_executable_finder *finder, const struct xla_view *jaxlib,
                             const struct xla_view *plugin, uint64_t handle);
