/* Adds up a client's live arrays, as jax.live_arrays() lists them and as JAX's own memory profile
 * counts their bytes. */
#pragma once

#include "capture/memory_snapshot.h"
#include "frameworks/xla/memory/array_list.h"

/* What has been learnt of one client. Zero it before the first use. */
struct array_source {
    struct array_layout layout;
    uint64_t plugin_device; /* one of its devices, if it is a plugin's */
    unsigned misses;        /* looks in a row that did not find the whole layout */
    bool lacks_lines;       /* these two are of the latest reading */
    bool lacks_buffers;
};

/* `cells` is as for tracebacks_new(), and the classes' memory as for array_list_walk(). */
enum walk_result live_arrays_read(struct array_source *source, const struct classes *classes,
                                  uint64_t client, GHashTable *cells,
                                  struct memory_snapshot *snapshot);
