/* Turns JAX's Traceback objects into a snapshot's frames. */
#pragma once

#include "capture/memory_snapshot.h"
#include "frameworks/python/classes.h"

struct tracebacks;

/* For one walk. `cells` maps a notebook's file names to its cells' names, and may outlast it. */
struct tracebacks *tracebacks_new(const struct classes *classes, struct memory_snapshot *snapshot,
                                  GHashTable *cells);
void tracebacks_free(struct tracebacks *tracebacks);

/* As `frame` in struct snapshot_arrays. 0 if it cannot be read. */
uint32_t tracebacks_read(struct tracebacks *tracebacks, uint64_t object);
