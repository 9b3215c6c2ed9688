/* Turns a trace's allocations into snapshots of its devices' allocators. */
#pragma once

#include "import/converter.h"

struct allocators;

struct allocators *allocators_new(struct converter *converter);
void allocators_free(struct allocators *allocators);
void allocators_take(struct allocators *allocators, const struct trace_event *event);
void allocators_finish(struct allocators *allocators);
