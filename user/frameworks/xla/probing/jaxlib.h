/* Finds jaxlib in a process, and plans its probes. */
#pragma once

#include "frameworks/xla/probing/jaxlib_plan.h"
#include "symbols/image.h"
#include "target/maps.h"

#define XLA_CUDA_PLUGIN_FILE "xla_cuda_plugin.so"

/* The mapping of the library that holds XLA, or NULL. */
const struct mapping *jaxlib_find_mapping(const GPtrArray *mappings);

struct jaxlib *jaxlib_new(const struct elf_file *file);
void jaxlib_free(struct jaxlib *jaxlib);

/* The probes of GROUP_COMPILE for Abseil's library of statuses, as a GArray. */
void *jaxlib_plan_abseil(const struct elf_file *file);

/* The layout in a process that added `bias` to the file's addresses. */
struct xla_layout jaxlib_layout(const struct jaxlib *jaxlib, uint64_t bias);

const struct op_call *jaxlib_find_op_call(const struct jaxlib *jaxlib, uint64_t return_address);

/* Where, from its frame pointer, a method stores `this`; or 0. A thunk's Execute returns an object,
 * and the executor's loop does not. */
int32_t jaxlib_this_spill(struct function *function, bool returns_object);

/* "all-reduce", for the label of an ACTION_COLLECTIVE. */
const char *jaxlib_collective_name(unsigned label);
