/* Writes one process's launch counts into the capture, as often as they can be read cheaply. These
 * make a struct counter_reader. */
#pragma once

#include "frameworks/framework.h"

/* Takes the first reading. NULL if this jaxlib or this Python gives none. */
void *counting_start(const struct poll_context *context);
void counting_poll(void *state, bool is_last);
void counting_stop(void *state);
