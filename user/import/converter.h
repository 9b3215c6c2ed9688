/* What the files that turn a trace's events into records share. */
#pragma once

#include "capture/definitions.h"
#include "import/trace.h"

struct converter {
    struct trace *trace;
    struct definitions *definitions;
    uint64_t shift; /* from a Unix time to the capture's clock */
    GHashTable *memos;
    uint64_t shaped_ops;
    struct call *calls; /* see device_work.c */
    uint32_t calls_written;
    uint64_t seen_runs[4093]; /* of eager ops; a prime, since times may be whole microseconds */
};

void converter_init(struct converter *converter, struct trace *trace,
                    struct definitions *definitions);
void converter_clear(struct converter *converter);

/* The record's time is a Unix time. */
void converter_write(const struct converter *converter, struct record record);

#define STRINGS(...)                                                                               \
    .strings = (const char *const[]){__VA_ARGS__},                                                 \
    .string_count = G_N_ELEMENTS(((const char *const[]){__VA_ARGS__}))

/* Something that has been worked out from these. */
struct memo_key {
    enum {
        MEMO_FRAME,
        MEMO_TRACE,
        MEMO_OP,
        MEMO_PATH
    } sort;
    uint32_t number;
    const void *texts[4];
};

/* Where it is kept, which holds 0 at first. That lasts until the next call. */
uintptr_t *converter_memo(struct converter *converter, struct memo_key key);

uint32_t converter_frame(struct converter *converter, enum frame_kind kind, const char *name,
                         const char *file);

/* Where a thread stands in its model and in the user's code. */
struct origin {
    const char *scope; /* split by '/'; NULL outside any module or range */
    const char *classes;
    uint32_t trace; /* a frame that names its callers, or 0 */
    bool is_backward;
};

struct eager_op {
    struct origin origin;
    const char *name; /* NULL outside any op */
    const char *shapes;
    uint64_t flops;
    uint64_t begin;
};

/* These give an op's id in the capture. */
uint32_t converter_eager_op(struct converter *converter, const struct trace_process *process,
                            const struct eager_op *op);
uint32_t converter_xla_op(struct converter *converter, const struct trace_process *process,
                          struct trace_op *op);
