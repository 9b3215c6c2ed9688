/* Writes one process's launch counts into the capture, as often as they can be read cheaply. These
 * are the functions for polling in struct framework. */
#pragma once

#include "frameworks/framework.h"

/* Takes the first reading. NULL if this jaxlib or this Python gives none. */
void *counting_start(const struct poll_context *context);
void counting_poll(void *state, bool is_last);
void counting_stop(void *state);
