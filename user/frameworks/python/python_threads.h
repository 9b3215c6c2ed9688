/* Reads the Python frames of threads that hold still, as BPF reads those of a thread that runs. */
#pragma once

#include <glib.h>

#include "base/memory.h"
#include "frameworks/python/events.h"

struct python_thread {
    uint64_t id;
    uint64_t state;
};

/* A GArray of struct python_thread. It ends one past MAX_PYTHON_THREADS. */
GArray *python_threads_list(struct memory *memory, const struct python_layout *layout);

/* The state of the thread with that thread pointer, or 0. */
uint64_t python_threads_find(const GArray *threads, uint64_t pointer);

/* With `wants_addresses`, each frame has its own address in place of an anchor. */
void python_threads_read_stack(struct memory *memory, const struct python_layout *layout,
                               uint64_t state, bool wants_addresses, struct python_stack *stack);
