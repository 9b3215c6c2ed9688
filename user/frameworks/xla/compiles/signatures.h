/* Why a function is being compiled again.
 *
 * While XLA compiles, JAX's own frames hold the call: the function, its arguments and their names.
 * Those are read, and compared with the same function's last few calls that compiled. */
#pragma once

#include "frameworks/python/python_objects.h"

struct signatures;

struct signatures *signatures_new(void);
void signatures_free(struct signatures *signatures);

/* The three frames of JAX's that a call is read from. */
struct compiling_call {
    const struct python_frame *compiler;
    const struct python_frame *runner;
    const struct python_frame *cache_miss;
    uint32_t callers; /* the id of its stack */
    uint64_t frees;   /* how many of the process's modules have been freed */
};

struct signature;

/* NULL if a check fails. */
struct signature *signature_read(const struct objects *objects, const struct compiling_call *call);
void signature_free(struct signature *signature);

/* Free both with g_free(). */
struct reason {
    char *text;
    char *public_text; /* without the job's strings; NULL unless it tells of static values */
};

/* Takes over the signature. Returns one of the CAUSE_ words, with its `reason`; or NULL if the
 * function is new, or nothing is seen to differ. */
const char *signatures_compare(struct signatures *signatures, struct signature *now,
                               struct reason *reason);
