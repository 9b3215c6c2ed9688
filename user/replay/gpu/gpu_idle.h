/* Gives a GPU's idle time its causes. `launcher` is the Python thread behind a call. Work comes in
 * the order that it began. */
#pragma once

#include "replay/state.h"

struct idle_finder *idle_finder_new(const struct gpu_device *device);
void idle_finder_free(struct idle_finder *finder);
void idle_take_call(const struct replay *replay, struct idle_finder *finder,
                    const struct thread *launcher, struct stretch call,
                    const struct source *source);
void idle_take_work(struct replay *replay, struct idle_finder *finder, const struct gpu_work *work);
void idle_finish(struct replay *replay, struct idle_finder *finder);
