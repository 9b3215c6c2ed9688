/* What the stand-ins say to each other. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <cuda.h>
#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <cupti_version.h>

#define REQUIRE(condition, rule)                                                                   \
    ((condition) ? (void)0 : (fprintf(stderr, "CUDA's contract is broken: %s\n", rule), abort()))

#define MAX_DEVICES 8

struct CUctx_st {
    int device;
};

struct CUfunc_st {
    const char *name;
    uint64_t duration;
};

struct standin_work {
    CUpti_ActivityKind kind;
    CUpti_ActivityMemcpyKind direction;
    const char *name; /* NULL for the end of a marker */
    uint64_t duration;
    uint64_t begin;
    uint64_t end;
    uint64_t bytes;
    uint64_t node; /* its graph's id is in the upper half */
    uint32_t device;
    uint32_t stream;
    uint32_t correlation;
    bool is_pageable; /* the host's side of a copy */
};

/* CUPTI's hooks in the driver. */
struct standin_hooks {
    void (*call)(CUpti_CallbackDomain domain, CUpti_CallbackId id, void *data);
    void (*work)(const struct standin_work *work);
};

extern const struct standin_hooks *_Atomic standin_hooks;
extern atomic_bool standin_cuda_is_up;
extern atomic_bool standin_has_graphs;
extern atomic_int standin_captures; /* streams that are being captured */

uint32_t standin_stream_id(CUstream stream);
uint32_t standin_graph_id(CUgraph graph);
uint64_t standin_node_id(CUgraphNode node);

/* For a library's kernels. The result lasts. */
CUfunction standin_function(const char *name);

/* The thread's next work, whose turn comes at `time`, spins until the time that `hold` returns. Its
 * launch lasts until that is known. */
void standin_hold_next(uint64_t (*hold)(void *context, uint64_t time), void *context);

static inline CUresult standin_launch(CUfunction function, CUstream stream)
{
    return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL);
}

static inline uint64_t standin_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t standin_setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);

    return text ? strtoull(text, NULL, 10) : otherwise;
}

/* The newest of each record in these headers. */
#if CUPTI_API_VERSION >= 130000
typedef CUpti_ActivityKernel13 KernelRecord;
typedef CUpti_ActivityMemcpy7 CopyRecord;
typedef CUpti_ActivityMemcpyPtoP5 PeerRecord;
typedef CUpti_ActivityMemset5 MemsetRecord;
#else
typedef CUpti_ActivityKernel9 KernelRecord;
typedef CUpti_ActivityMemcpy6 CopyRecord;
typedef CUpti_ActivityMemcpyPtoP4 PeerRecord;
typedef CUpti_ActivityMemset4 MemsetRecord;
#endif
