/* Reads how many collectives of each kind NCCL's communicators have launched, as its own RAS does.
 * frameworks/roles.h describes these. */
#pragma once

#include "frameworks/roles.h"

void *communicators_start(const struct poll_context *context);
void communicators_poll(void *state, bool is_last);
void communicators_stop(void *state);
