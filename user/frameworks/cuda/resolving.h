/* Takes CUDA's events for one job. frameworks/roles.h describes these. */
#pragma once

#include "frameworks/job.h"

void *cuda_attach(struct job *job);
void cuda_detach(void *state);
void cuda_take_event(void *state, const struct event_header *header, size_t size);
void cuda_take_window(void *state, unsigned group, enum window_state window);
void cuda_take_change(void *state, enum job_change change);
