/* The samples that a recording would have taken of a trace's threads. */
#pragma once

#include "import/open_events.h"

uint64_t host_samples_period(const struct trace *trace);

/* One for each active thread that is in no known wait. */
void host_samples_write(struct host_threads *threads, uint64_t time);

/* Writes the wait for the GIL that the thread's latest samples add up to, if any. */
void host_samples_end_wait(struct host_threads *threads, struct host_thread *work);
