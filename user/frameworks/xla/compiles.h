/* Writes the begin of a compilation, with its callers and the arguments that it is for. */
#pragma once

#include "frameworks/job.h"

void compiles_take(struct resolved_process *process, const struct compile_event *event);

/* The same for a thread that is found in one whose begin was not seen. */
void compiles_notice_running(struct resolved_process *process, const struct stack_event *event,
                             const struct native_stack *stack);

/* Call this at the end of each. */
void compiles_end(struct resolved_process *process, uint32_t tid);
