/* Where to probe XLA's CUDA plugin, the CUDA driver and NVTX. */
#pragma once

#include "frameworks/cuda/events.h"
#include "frameworks/xla/probing/jaxlib.h"

#define DRIVER_FILE "libcuda.so*"

/* The plugin has a copy of XLA of its own, so it is described as jaxlib is. With `has_cupti`
 * the helper turns XLA's annotations on, and they are not probed. */
struct jaxlib *cuda_plugin_new(const struct elf_file *file, bool has_cupti);

/* These return a GArray. They leave out a function that is missing or cannot be probed. */
void *cuda_driver_plan(const struct elf_file *file);
void *nvtx_plan(const struct elf_file *file);

/* The same for another framework. The rest is as for probes_add_function(). */
GArray *cuda_driver_plan_as(const struct elf_file *file, uint8_t action,
                            const struct exit_hints *hints);

/* By a driver probe's label. */
const char *cuda_driver_function(unsigned label);
