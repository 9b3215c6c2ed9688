/* Follows each thread through its events, and writes the spans, waits and samples that a recording
 * would have had. The events are exact, and the samples are taken from them at even intervals. */
#pragma once

#include "import/converter.h"

struct host_threads;

/* Gives each process a pid and each thread a tid that no other has. */
struct host_threads *host_threads_new(struct converter *converter);
void host_threads_free(struct host_threads *threads);

/* Call it before each event, with its turn, and at the end with UINT64_MAX. */
void host_threads_advance(struct host_threads *threads, uint64_t time);
void host_threads_take(struct host_threads *threads, const struct sorted_event *next);
