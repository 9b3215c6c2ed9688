/* Walks a client's list of arrays while the job changes it. New arrays join at the head, and any
 * can leave. Each array that lives through the whole walk is visited once. */
#pragma once

#include "frameworks/xla/memory/array_layout.h"

enum walk_result {
    WALK_WHOLE,
    WALK_TORN, /* arrays came or went meanwhile, and those may be missing */
    WALK_FAILED,
};

/* Returns whether the walk is to go on. */
typedef bool array_visitor(void *context, uint64_t storage);

/* Call array_layout_find_list() first. The classes' memory must be a cache, which this clears as it
 * needs to. */
enum walk_result array_list_walk(const struct classes *classes, const struct array_layout *layout,
                                 uint64_t client, array_visitor *visit, void *context);
