/* Pairs each op's begin with its true end, which for an asynchronous op is on another thread. */
#pragma once

#include "frameworks/xla/xla_process.h"

struct op_runs *op_runs_new(void);
void op_runs_free(struct op_runs *runs);

void op_runs_take(struct xla_process *process, const struct op_event *event);

/* An execution has ended on that thread, and so has any op that it still waited for. */
void op_runs_end_execution(struct xla_process *process, uint32_t tid);

/* Ends all open ops as truncated. */
void op_runs_cut(struct xla_process *process);
