/* The libraries that users write their models in. Each has its own words and its own advice. */
#pragma once

#include <stdbool.h>

#include "capture_format.h"

enum frontend {
    FRONTEND_JAX,
    FRONTEND_TORCH,
};

/* A bit for the frontend that this record shows to be there, or 0. Only JAX has launches, and only
 * PyTorch has groups of probes of its own, and tensors with roles. See timeline_frontend(). */
static inline unsigned frontend_bit_of(const struct record *record)
{
    bool is_window = record->type == RECORD_WINDOW;

    if (record->type == RECORD_START)
        return record->start.imported & IMPORTED_FROM_TORCH ? 1U << FRONTEND_TORCH : 0;
    if (record->type == RECORD_ARRAYS && record->arrays.role != MEMORY_HOST)
        return record->arrays.role ? 1U << FRONTEND_TORCH : 0;
    if (record->type == RECORD_READING || (is_window && record->window.group == GROUP_LAUNCH))
        return 1U << FRONTEND_JAX;
    return is_window && record->window.group >= GROUP_OWN ? 1U << FRONTEND_TORCH : 0;
}

struct frontend_traits {
    const char *name; /* in JSON */
    const char *compiler;
    bool shows_cache_hits;
    bool explains_recompiles; /* so arguments are not compared, and one compilation can be a repeat
                               */
};

static inline const struct frontend_traits *frontend_traits(enum frontend frontend)
{
    static const struct frontend_traits traits[] = {
        [FRONTEND_JAX] = {.name = "jax", .compiler = "XLA", .shows_cache_hits = true},
        [FRONTEND_TORCH] = {.name = "torch",
                            .compiler = "torch.compile",
                            .explains_recompiles = true},
    };

    return &traits[frontend];
}
