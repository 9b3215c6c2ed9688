/* The PJRT plugin whose own profiler is to trace a process's devices. */
#pragma once

#include "frameworks/facts.h"

struct pjrt_facts {
    uint64_t entry; /* the address of its GetPjrtApi */
    bool is_in_use;
};

DEFINE_FACTS(pjrt)
