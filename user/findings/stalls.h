/* The waits that held up one process, with those in the gaps of scheduling estimated. */
#pragma once

#include "findings/inquiry.h"

struct stalls {
    const struct wait_row *worst; /* NULL if none came back */
    uint64_t worst_ns;
    uint64_t unexplained_ns; /* with no line, as there were too many, but among the worst */
    uint64_t other_ns;       /* at other lines */
    uint64_t seen_ns;        /* of all three, before any estimate */
};

struct stalls stalls_add_up(const struct inquiry *inquiry, const struct process *process);
