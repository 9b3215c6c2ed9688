/* Reads JAX's own count of each executable's launches, which costs the job nothing.
 *
 * From jaxlib 0.8.1 the counters are in one table, by the executable's fingerprint. Each starts at
 * its key's low half and outlives its executables, and equal executables share one. From 0.6 to
 * 0.8.0 each executable has its own, which starts at a number that cannot be known. */
#pragma once

#include "frameworks/python/cpython.h"
#include "frameworks/xla/xla_view.h"

struct launch_counters;

/* `module_offset` is as for executables_list(). */
struct launch_counters *launch_counters_new(uint32_t module_offset);
void launch_counters_free(struct launch_counters *counters);

/* From now on the CUDA plugin's executables are named too. `plugin` is copied. */
void launch_counters_add_plugin(struct launch_counters *counters, const struct xla_view *plugin,
                                uint32_t module_offset);

/* The launches of one counter between two readings. */
struct counted {
    uint32_t launches;
    const GPtrArray *modules; /* their names; none if the executable was freed unseen */
    uint32_t program;         /* XLA's id for the module plus 1, if there is only one */
    bool is_partial;          /* there may have been more */
};

/* A GArray of struct counted, which is empty the first time and lasts until the next. NULL if the
 * counters could not be read; the next reading then makes up for it. */
GArray *launch_counters_read(struct launch_counters *counters, const struct xla_view *view,
                             const struct cpython_view *python, uint64_t now);

/* Whether JAX has given up its back ends, as it does when Python exits. */
bool launch_counters_have_ended(struct launch_counters *counters, const struct xla_view *view,
                                const struct cpython_view *python);
