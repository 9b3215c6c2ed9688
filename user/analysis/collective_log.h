/* A sink that adds up collectives by name, group and line. */
#pragma once

#include "model/timeline.h"

struct collective_row {
    struct collective_site site;
    uint64_t count;
    uint64_t wall_ns;
    uint64_t max_ns;
    uint64_t exposed_ns; /* on a GPU that computed nothing meanwhile */
    uint64_t sized;      /* how many have their bytes, and the time of those */
    uint64_t sized_ns;
    uint64_t bytes;
    bool on_gpu;
    bool has_gaps; /* in its probes, so there may have been more */
};

struct collective_log {
    struct sink sink;
    GPtrArray *rows; /* the longest first, once all has been read */
    GHashTable *by_key;
    GStringChunk *names;
};

struct collective_log *collective_log_new(struct sink *leader);
void collective_log_free(struct collective_log *log);
