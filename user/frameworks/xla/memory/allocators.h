/* The state of a GPU client's allocators, which are tsl::BFCAllocators. */
#pragma once

#include "capture/memory_snapshot.h"
#include "frameworks/python/classes.h"

/* Adds a record for each one that has been used. `device` is one of the plugin's own. Returns
 * whether it found any. */
bool allocators_read(const struct classes *classes, uint64_t device,
                     struct memory_snapshot *snapshot);
