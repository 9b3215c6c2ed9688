/* Takes snapshots of a job's arrays, allocators and executables. These make a struct memory_reader.
 */
#pragma once

#include "capture/memory_snapshot.h"
#include "frameworks/facts.h"

void xla_read_memory(void **state, const struct facts *facts, struct memory_snapshot *snapshot);
void xla_forget_memory(void *state);
