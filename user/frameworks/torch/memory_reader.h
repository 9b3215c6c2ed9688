/* Takes snapshots of a job's tensors and allocators. This is a struct memory_reader. */
#pragma once

#include "frameworks/framework.h"

void torch_read_memory(void **state, const struct facts *facts, struct memory_snapshot *snapshot);
