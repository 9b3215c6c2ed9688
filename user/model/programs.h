/* The modules that --hlo fetched. A module can come after the ops that need it, so they are all
 * collected before the replay. */
#pragma once

#include "model/catalog.h"

struct program {
    uint32_t id; /* from 1; XLA's own ids repeat from process to process */
    uint32_t pid;
    bool on_gpu;
    uint64_t xla_id;
    char *name;
    GByteArray *proto;           /* as XLA wrote it */
    struct program_index *index; /* these two are program_ops.c's */
    void (*free_index)(struct program_index *index);
};

struct programs {
    GPtrArray *all;
    uint64_t refused; /* damaged, or past the limit on memory */
    GHashTable *by_key;
    GHashTable *unfinished;
    size_t bytes;
};

struct programs *programs_new(void);
void programs_free(struct programs *programs);
void programs_take(struct programs *programs, const struct record *record);

/* `number` is XLA's id plus 1. If that is 0, the name has to be the only one. NULL if there is
 * none. */
struct program *programs_find(const struct programs *programs, uint32_t pid, bool on_gpu,
                              const char *name, uint64_t number);
