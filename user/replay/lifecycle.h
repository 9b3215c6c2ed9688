/* Forks, execs, renames and exits, and all that ends with a process or a thread. */
#pragma once

#include "replay/state.h"

void lifecycle_free_process(void *data);
void lifecycle_free_thread(void *data);
void lifecycle_take(struct replay *replay, const struct record *record);
void lifecycle_finish(struct replay *replay);
void lifecycle_prune(struct replay *replay, uint64_t time);
