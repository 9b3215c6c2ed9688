/* Where to probe one build of jaxlib, and where its objects keep what the probes read. */
#pragma once

#include "frameworks/xla/events.h"
#include "frameworks/xla/probing/jaxlib_symbols.h"
#include "kernel/probes.h"

/* A place where XLA's executor calls an op. */
struct op_call {
    uint64_t returns_to;
    int thunk_register;    /* that holds the op's thunk throughout the call, or -1 */
    int node_registers[2]; /* else perhaps those that hold the graph's nodes and this one's offset
                            */
    struct site site;
    struct site after;
};

struct jaxlib {
    struct jaxlib_symbols *symbols; /* NULL if it is stripped */
    GArray *op_calls;               /* empty if ops cannot be named */
    GArray *probes[GROUP_NATIVE];   /* empty where a group cannot be had */
    struct xla_layout layout;       /* addresses are the file's; CPython's part is not filled in */
    bool lacks_abseil;              /* its statuses are made in another library, if anywhere */
    GPtrArray *problems;            /* one phrase for each feature that had to be dropped */
};
