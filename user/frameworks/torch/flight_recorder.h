/* Reads PyTorch's own flight recorder, a ring of the latest collectives.
 * frameworks/roles.h describes these. */
#pragma once

#include "frameworks/roles.h"

void *flight_recorder_start(const struct poll_context *context);
void flight_recorder_poll(void *state, bool is_last);
void flight_recorder_stop(void *state);
