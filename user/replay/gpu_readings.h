/* NVML's readings and Xid events. */
#pragma once

#include "replay/state.h"

void gpu_readings_take_state(struct replay *replay, const struct record *record);
void gpu_readings_take_xid(struct replay *replay, const struct record *record);
