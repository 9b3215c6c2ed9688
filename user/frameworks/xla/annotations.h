/* Writes jax.profiler's annotations into the capture, with their keywords. */
#pragma once

#include "frameworks/job.h"
#include "frameworks/xla/events.h"

void annotations_take(const struct job *job, const struct annotation_event *event, size_t size);
