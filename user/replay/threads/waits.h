/* The time that threads spend off their CPUs. It comes from the clocks' samples. Where those are
 * missing it comes from the scheduler's events, and failing that from a lack of any samples. */
#pragma once

#include "replay/state.h"

void waits_take_stack(struct replay *replay, const struct record *record);
void waits_take_off_cpu(struct replay *replay, const struct record *record);
void waits_see_sample(struct replay *replay, struct thread *thread, const struct sample *sample);

/* Hands over the wait that a thread is in, since its end will not be seen. */
void waits_cut(struct replay *replay, struct thread *thread, uint64_t time);

/* Nothing was sampled up to `time`. */
void waits_skip(struct replay *replay, uint64_t time);

/* These follow the scheduler's events. */
void waits_begin(struct thread *thread, uint32_t state, bool throttled, uint64_t time);
void waits_wake(struct replay *replay, struct thread *thread, const struct thread *waker,
                uint64_t time);
void waits_end(struct replay *replay, struct thread *thread, uint64_t time, uint64_t displaced_ns);
void waits_set_halted(struct thread *thread, bool is_halted, uint64_t time);
