/* Says which of PyTorch's ops a stack is working for. */
#pragma once

#include "frameworks/torch/torch_process.h"

/* For the stack of a thread that queues work for a GPU. */
void torch_take_launch(struct torch_process *process, const struct stack_event *event);

/* These are as in struct op_runtime. */
bool torch_attribute(void *state, const struct unwound_stack *stack, struct stack_owner *owner);
enum wait_reason torch_explain_futex(void *state, const struct unwound_stack *stack,
                                     enum sample_role role);
