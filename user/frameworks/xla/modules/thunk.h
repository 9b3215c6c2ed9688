/* XLA's CPU runtime runs each op as a "thunk", which knows its instruction and module by name. */
#pragma once

#include "frameworks/xla/cxx.h"
#include "frameworks/xla/xla_view.h"

struct thunk {
    char op[CXX_MAX_STRING + 1];
    char module[CXX_MAX_STRING + 1];
    uint32_t module_id;
    bool is_control_flow; /* it runs other thunks */
};

/* Fails unless there is a thunk at that address. */
bool thunk_read(const struct xla_view *view, uint64_t address, struct thunk *thunk);

/* The first thunk of a CpuExecutable, or 0. */
uint64_t thunk_of_executable(const struct xla_view *view, uint64_t executable);

/* Adds the addresses of all of a CpuExecutable's thunks to a set, those inside loops too. */
void thunks_collect(const struct xla_view *view, uint64_t executable, GHashTable *thunks);

/* The thunk of a ThunkExecutor's node, from that node's distance in bytes to the first; or 0. */
uint64_t thunk_of_node(const struct xla_view *view, uint64_t executor, uint64_t offset);

/* The thunk of an executor that has exactly one; or 0. */
uint64_t thunk_of_executor(const struct xla_view *view, uint64_t executor);
