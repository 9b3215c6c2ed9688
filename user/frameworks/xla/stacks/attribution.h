/* Says what a thread was working for, from its stack.
 *
 * An op that runs inline is found by unwinding to XLA's executor, whose registers hold the op's
 * thunk. An op that is spread over a pool leaves no trace on the pool's stacks. So each task is
 * attributed in the same way as it is scheduled, and is recognised later in its worker's frame.
 * YNNPACK's workers take work of any op: see statements.h. */
#pragma once

#include "frameworks/xla/xla_process.h"

struct verdict {
    enum sample_role role;
    uint32_t op;
    guint module;            /* a hash of the name of the op's module */
    size_t inner;            /* how many native frames lie inside whatever decided this */
    bool is_foreign;         /* nothing in the stack points to XLA */
    bool between_ops;        /* in the executor itself */
    bool in_launch;          /* or around an execution */
    bool in_task;            /* of a pool */
    const char *thread_name; /* or NULL */
};

struct attribution *attribution_new(void);
void attribution_free(struct attribution *attribution);

struct verdict attribute(struct xla_process *process, const struct stack_event *event,
                         const struct native_stack *stack, const struct stack_copy *copy);

/* For unwind(): true at the first frame that attribute() decides by. */
bool attribution_is_decisive(struct function *function);

void attribution_add_task(struct xla_process *process, const struct stack_event *event,
                          struct verdict verdict);

/* Call this whenever a task may have been scheduled unseen: it could be taken for an earlier one.
 */
void attribution_forget_tasks(struct attribution *attribution);
