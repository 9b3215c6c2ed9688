/* Gets the helper library into the targets that need it, and passes on what it sends. It works on a
 * thread of its own, and these functions are thread-safe. */
#pragma once

#include "record/drain.h"

struct helper_options {
    bool hlo;
    bool gpu; /* needs `hlo` too */
    bool keeps_graphs;
    bool keeps_cupti;
    bool prefers_plugin; /* its own profiler, even on CUDA */
    const GArray *pids;  /* get the helper at once; any other process when it first launches */
};

struct helpers;

/* Borrows the drain. Returns NULL if the options want no helper; the other functions accept that.
 */
struct helpers *helpers_new(const struct helper_options *options, struct drain *drain);

/* Tells what a process has loaded so far. */
void helpers_offer(struct helpers *helpers, const struct loader_target *target,
                   const struct facts *facts);
void helpers_withdraw(struct helpers *helpers, const struct loader_target *target);

/* Whether each helper that is being loaded has begun its work, or failed. */
bool helpers_are_ready(struct helpers *helpers);

/* Ends the sessions, passes on their last messages, and frees. */
void helpers_finish(struct helpers *helpers);
