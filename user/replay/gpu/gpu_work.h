/* Sorts the GPUs' work, and hands it over. */
#pragma once

#include "replay/state.h"

void gpu_take_work(struct replay *replay, const struct record *record);
void gpu_finish(struct replay *replay);
