/* Takes PyTorch's events for one job. frameworks/roles.h describes these. */
#pragma once

#include "frameworks/framework.h"

void *torch_attach(struct job *job);
void torch_detach(void *state);
void torch_take_event(void *state, const struct event_header *header, size_t size);
void torch_take_window(void *state, unsigned group, enum window_state window);
void torch_take_change(void *state, enum job_change change);
