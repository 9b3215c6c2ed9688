/* Tells which op a pool thread works for inside YNNPACK, whose workers outlive the op that
 * scheduled them: they take any work that is queued, and on a busy machine that is often the next
 * op's.
 *
 * YNNPACK compiles each op to a tree of statements, and its evaluator keeps the present ones in
 * registers. A thread that runs its own op shows whose they are, and that holds until the op's
 * module is freed. */
#pragma once

#include "frameworks/xla/xla_process.h"

struct statements *statements_new(void);
void statements_free(struct statements *statements);
void statements_forget(struct statements *statements);

/* The statements of the innermost `depth` frames are known to be this op's. */
void statements_learn(struct xla_process *process, const struct native_stack *stack, size_t depth,
                      uint32_t op);

/* The op of the innermost known statement in those frames, or 0. */
uint32_t statements_find_op(struct xla_process *process, const struct native_stack *stack,
                            size_t depth);
