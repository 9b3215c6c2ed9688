/* Follows a thread as it leaves its CPU, is woken, and gets a CPU or is lost sight of. */
#pragma once

#include "replay/state.h"

void waits_begin(struct thread *thread, uint32_t state, bool throttled, uint64_t time);
void waits_set_halted(struct replay *replay, struct thread *thread, bool is_halted, uint64_t time);
void waits_wake(struct replay *replay, struct thread *thread, const struct thread *waker,
                uint64_t time);
void waits_end(struct replay *replay, struct thread *thread, uint64_t time);
void waits_take(struct replay *replay, const struct record *record);
