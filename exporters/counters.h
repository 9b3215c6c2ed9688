/* The counters that both viewers draw. */
#pragma once

#include "model/gpu_health.h"

#define RESIDENT_COUNTER "Resident memory"

struct counter {
    const struct process *process;
    const char *name;
    uint64_t time;
    uint64_t value;
    const char *unit; /* NULL for bytes */
};

/* Calls `draw` for the private bytes, for the arrays of each device, and for each allocator. */
void counters_draw_memory(struct sink *sink, const struct memory_state *state,
                          void (*draw)(struct sink *sink, const struct counter *counter));

/* The same for each gauge that is known, and for whether the GPU is throttled. */
void counters_draw_gpu(struct sink *sink, const struct gpu_reading *reading,
                       void (*draw)(struct sink *sink, const struct counter *counter));
