/* What a function on a stack says about the work that its thread is doing. */
#pragma once

#include "symbols/image.h"

enum frame_meaning {
    MEANS_NOTHING,
    MEANS_EXECUTOR, /* XLA's CPU runtime, between ops or calling one */
    MEANS_OP_CALL,  /* its thin wrapper around each op */
    MEANS_LAUNCH,   /* dispatch, launch, and what surrounds an execution */
    MEANS_COMPILER,
    MEANS_POOL_LOOP,   /* runs a pool's tasks, and holds the running one in its frame */
    MEANS_POOL_IDLE,   /* looks or waits for a task */
    MEANS_RUNNER_LOOP, /* of the threads that start asynchronous executions */
    MEANS_BLAS_LOOP,   /* of OpenBLAS's own pool */
    MEANS_EVALUATOR,   /* runs a statement of a YNNPACK op */
    MEANS_ANY_WORK,    /* takes whatever work YNNPACK has queued, for any op */
};

/* Works it out once, and keeps it in the function. `function` may be NULL. */
enum frame_meaning frame_meaning(struct function *function);

/* A name for a thread that has such a frame and no name of its own, or NULL. */
const char *frame_thread_name(enum frame_meaning meaning);

bool image_is_blas(const struct image *image);
