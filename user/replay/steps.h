/* Finds steps, and splits their time. Advance a thread before any change to its state. A `flow` of
 * 0 is of a launch that came before the probes did. */
#pragma once

#include "replay/state.h"

void steps_free(struct stepping *stepping);
void steps_advance(const struct replay *replay, const struct thread *thread, uint64_t time);
void steps_take_op_sample(const struct replay *replay, const struct process *process,
                          const struct sample *sample);
void steps_advance_process(const struct replay *replay, const struct process *process,
                           uint64_t time);
uint64_t steps_blocked_ns(const struct thread *thread);
void steps_finish_launch(struct replay *replay, const struct process *process, uint64_t flow,
                         uint64_t time);
void steps_credit_function(const struct process *process, uint32_t function_id, uint64_t ns);
void steps_begin_span(struct replay *replay, struct open_span *open);
void steps_end_span(struct replay *replay, const struct open_span *open, const struct span *span);
void steps_cut(struct replay *replay, struct thread *thread, uint32_t group);
