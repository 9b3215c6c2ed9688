/* The executions that a process has queued for its GPUs. */
#pragma once

#include "replay/state.h"

void gpu_queue_advance(struct replay *replay, uint64_t time);
void gpu_queue_take(struct replay *replay, const struct record *record);
void gpu_queue_begin_execution(struct replay *replay, struct open_span *execution);
void gpu_queue_end_execution(struct replay *replay, const struct open_span *execution,
                             uint64_t time);
void gpu_queue_forget(struct process *process);
