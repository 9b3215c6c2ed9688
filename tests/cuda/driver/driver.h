/* What the files of the stand-in driver share. */
#pragma once

#include "../standin.h"

#include <cupti.h>

/* CUPTI is told of the enclosing function's entry, and of its exit. */
#define CALL(function, symbol, ...)                                                                \
    function##_params arguments = {__VA_ARGS__};                                                   \
    __attribute__((cleanup(call_end))) struct call call;                                           \
    call_begin(&call, CUPTI_DRIVER_TRACE_CBID_##function, #function, symbol, &arguments)

struct call {
    CUpti_CallbackId id;
    CUpti_CallbackData data;
    uint64_t note;
    CUresult result;
};

/* devices.c */
void call_begin(struct call *call, CUpti_CallbackId id, const char *function, const char *symbol,
                const void *arguments);
void call_end(struct call *call);
void tell_cupti(CUpti_CallbackDomain domain, CUpti_CallbackId id, void *data);
CUcontext current_context(void);

/* streams.c. The work goes onto the stream's timeline, or into the graph that is capturing it. */
CUresult stream_queue(CUstream stream, struct standin_work work, const struct call *call);
void stream_wait_for_room(CUstream stream);
bool stream_is_capturing(CUstream stream);

/* graphs.c */
void graph_capture(CUgraph graph, struct standin_work work);

static inline struct standin_work kernel_work(CUfunction function)
{
    return (struct standin_work){CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = function->name,
                                 .duration = function->duration};
}

/* Transfers move 10 GB a second. */
static inline struct standin_work transfer_work(CUpti_ActivityKind kind,
                                                CUpti_ActivityMemcpyKind direction, size_t bytes)
{
    return (struct standin_work){kind, direction, .bytes = bytes, .duration = 1000 + bytes / 10};
}
