/* The kernel's side of a Perfetto trace: the machine, its scheduler and its processes. */
#pragma once

#include "model/timeline.h"
#include "perfetto_stream.h"

/* Scheduler events go out in bundles, each for one CPU. */
struct perfetto_system {
    struct perfetto_stream *stream;
    GPtrArray *bundles; /* for each CPU: its events so far, packed, or NULL */
};

/* Writes the clocks and the kernel's version. Perfetto needs that to read thread states. */
void perfetto_system_start(struct perfetto_system *system, struct perfetto_stream *stream,
                           const struct timeline *timeline);
void perfetto_system_switch(struct perfetto_system *system, const struct sched_change *change);
void perfetto_system_waking(struct perfetto_system *system, const struct sched_change *change);

/* Writes what is left, and the last names of all processes and threads. */
void perfetto_system_finish(struct perfetto_system *system, const struct timeline *timeline);
