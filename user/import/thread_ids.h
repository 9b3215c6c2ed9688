/* Files from several hosts may have the same pids, and XLA's numbers for threads are no tids. */
#pragma once

#include "import/trace.h"

struct thread_ids;

/* Gives each process and each thread an id of its own: the file's, if that will do. */
struct thread_ids *thread_ids_new(const struct trace *trace);
void thread_ids_free(struct thread_ids *ids);

uint32_t thread_ids_take(struct thread_ids *ids, uint64_t wanted);
