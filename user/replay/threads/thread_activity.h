/* What each thread was doing lately. Note a thread after each change to it; `sample` may be NULL.
 * thread_activity_describe() says what took longest in `stretch` and in `dispatch_ns` more. */
#pragma once

#include "replay/state.h"

void thread_activity_note_span(struct replay *replay, struct thread *thread, uint64_t time);
void thread_activity_note(struct replay *replay, struct thread *thread, uint64_t time,
                          const struct sample *sample);
struct moment thread_activity_at(const struct thread *thread, uint64_t time);
bool thread_activity_has_edge(const struct thread *thread, uint64_t begin, uint64_t end);
struct activity thread_activity_describe(const struct thread *thread, struct stretch stretch,
                                         uint64_t dispatch_ns);

/* A sleep at a known place has no stack as it begins, so its reason comes only at its end. */
void thread_activity_explain_sleep(struct thread *thread, const struct wait *sleep);

/* All zeros if there is none. */
struct moment thread_activity_sample_within(const struct thread *thread, uint64_t begin,
                                            uint64_t end);
