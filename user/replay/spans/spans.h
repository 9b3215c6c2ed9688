/* Pairs begins with ends. */
#pragma once

#include "replay/state.h"

void spans_take(struct replay *replay, const struct record *record);
void spans_cut_thread(struct replay *replay, struct thread *thread, uint32_t group, uint64_t time);
void spans_cut_process(struct replay *replay, struct process *process, uint32_t group,
                       uint64_t time);
