/* Where to probe XLA's CUDA plugin, the CUDA driver and NVTX. */
#pragma once

#include "frameworks/xla/jaxlib.h"
#include "frameworks/xla/xla_view.h"
#include "helper_protocol.h"

#define CUDA_PLUGIN_FILE "xla_cuda_plugin.so"
#define CUDA_DRIVER_FILE "libcuda.so*"
#define NVTX_FILE "libnvToolsExt*"
#define NVTX3_FILE "libnvtx3interop*"

#define CUDA_PLUGIN_GROUPS (1U << GROUP_GPU_LAUNCH | 1U << GROUP_GPU_OP)
#define CUDA_GROUPS (CUDA_PLUGIN_GROUPS | 1U << GROUP_DRIVER | 1U << GROUP_NVTX)

/* The plugin has a copy of XLA of its own, so it is described as jaxlib is. With `has_cupti`
 * the helper turns XLA's annotations on, and they are not probed. */
struct jaxlib *cuda_plugin_new(const struct elf_file *file, bool has_cupti);

/* These leave out a function that is missing or cannot be probed. */
GArray *cuda_driver_plan(const struct elf_file *file);
GArray *nvtx_plan(const struct elf_file *file);

/* By a driver probe's label. */
const char *cuda_driver_function(unsigned label);

/* What the helper has to call to get this XLA's modules. All 0 if any of it is missing. */
struct helper_xla xla_describe_for_helper(const struct jaxlib *xla, uint64_t bias);
struct helper_plugin cuda_plugin_describe_for_helper(const struct jaxlib *plugin, uint64_t bias);

/* What XLA's annotation says that a thread is queueing. The names are "" if it does not. */
struct cuda_origin {
    char *module; /* free both with g_free() */
    char *op;
    uint32_t program; /* XLA's id for the module plus 1, or 0 */
};

struct cuda_origin cuda_parse_annotation(const char *annotation);
