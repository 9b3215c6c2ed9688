/* What XLA makes of a thread's stack. The first two are as in struct op_runtime. */
#pragma once

#include "frameworks/xla/xla_process.h"

bool xla_attribute(void *state, const struct unwound_stack *stack, struct stack_owner *owner);
enum wait_reason xla_explain_futex(void *state, const struct unwound_stack *stack,
                                   enum sample_role role);

/* The stack of a thread that is scheduling a task for the pool. */
void xla_take_task(struct xla_process *process, const struct stack_event *event);
