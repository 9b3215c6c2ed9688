/* Takes XLA's events for one job. frameworks/roles.h describes these. */
#pragma once

#include "frameworks/job.h"

void *xla_attach(struct job *job);
void xla_detach(void *state);
void xla_take_event(void *state, const struct event_header *event, size_t size);
void xla_take_window(void *state, unsigned group, enum window_state window);
void xla_take_change(void *state, enum job_change change);
uint64_t xla_mark_code(void *state);
