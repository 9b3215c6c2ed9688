/* Ties a GPU's kernels to the eager ops that launched them.
 *
 * Probes tell the op of each launch while they are on. Elsewhere a kernel takes in turn the ops
 * that kernels of its name and size have had, which is right on average. */
#pragma once

#include "replay/state.h"

void eager_kernels_take_launch(struct replay *replay, const struct record *record);

/* The op of a thread's call of the driver, or NULL. Ask for its calls in their order. */
const struct op *eager_kernels_op_of_call(const struct thread *thread, const struct span *call);

/* Gives the work its op. `probed` is that of its call, or NULL. Returns false if there is none. */
bool eager_kernels_give_op(struct replay *replay, struct process *process, const struct op *probed,
                           struct gpu_work *work);
