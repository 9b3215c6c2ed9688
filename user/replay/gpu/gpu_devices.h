/* Which GPU a process means by each of its ordinals. */
#pragma once

#include "replay/state.h"

void gpu_free_device(void *data);
const struct gpu_device *gpu_device(struct replay *replay, uint64_t pid, uint64_t ordinal);
void gpu_take_device(struct replay *replay, const struct record *record);
