/* Turns a hit of the probe on ncclEnqueueCheck into a RECORD_COLLECTIVE_CALL. */
#pragma once

#include "frameworks/job.h"

/* The state is the job. */
void nccl_take_call(void *state, const struct event_header *header, size_t size);
