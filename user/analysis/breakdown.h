/* Splits the sampled CPU time, and the runs of ops, by op, scope, source line or kernel.
 *
 * Samples cannot tell the members of a fused op apart. Each scope and line in it has all its cost
 * as an upper bound, and a part of it by its estimated work. */
#pragma once

#include "analysis/tally.h"

struct cost_row {
    char *name;
    enum sample_role role; /* ROLE_OP unless the row stands for a whole role */
    const struct op *op;   /* in the op view; in the kernel view, one of its ops */
    const struct stack *scope;
    const struct source *source;
    const struct frame *code;
    GPtrArray *ops; /* in the kernel view */

    uint64_t samples;
    uint64_t inferred;
    uint64_t cpu_ns;
    double apportioned_ns; /* its part of cpu_ns, and of gpu_ns */
    double apportioned_gpu_ns;
    double self_ns;      /* of a scope: the part of both that is in no scope inside it */
    double inherited_ns; /* the part of both in ops that have no scope or line of their own */
    double share;        /* of all sampled time, as apportioned */
    uint64_t shared_ns;  /* the part of cpu_ns and gpu_ns that other rows have too */
    double backward_ns;  /* the apportioned part in a backward pass */
    uint64_t whole_backward_ns; /* its upper bound */
    uint64_t op_ns;             /* the part of cpu_ns in ops */
    uint64_t gpu_count;
    uint64_t gpu_ns;
    uint64_t gpu_runs;
    uint64_t copied_bytes;
    double gpu_share;               /* of all the GPUs' work, as apportioned */
    struct device_times *by_device; /* as apportioned, or NULL */
    struct count runs;
    uint64_t wall_ns; /* of all those runs */
    bool shared;
    bool scaled; /* some runs were not probed */
};

/* These fill an empty array, the costliest row first; a scope comes right before those in it. */
void breakdown_by_op(const struct timeline *timeline, const struct tally *tally, GPtrArray *rows);
void breakdown_by_scope(const struct timeline *timeline, const struct tally *tally,
                        GPtrArray *rows);
void breakdown_by_source(const struct timeline *timeline, const struct tally *tally,
                         GPtrArray *rows);
void breakdown_by_kernel(const struct timeline *timeline, const struct tally *tally,
                         GPtrArray *rows);

/* Drops the scopes that lie more than `depth` below their function. */
void breakdown_limit_depth(GPtrArray *rows, size_t depth);

/* Keeps the costliest rows, in their order. */
void breakdown_trim(GPtrArray *rows, size_t limit);
