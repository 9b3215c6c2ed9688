/* Writes the begin of a compilation, with its callers and the arguments that it is for. */
#pragma once

#include "frameworks/xla/xla_process.h"

void compiles_take(struct xla_process *process, const struct compile_event *event);

/* The same for a thread that is found in one whose begin was not seen. */
void compiles_notice_running(struct xla_process *process, const struct stack_event *event,
                             const struct native_stack *stack);

/* Call this at the end of each. */
void compiles_end(struct xla_process *process, uint32_t tid);
