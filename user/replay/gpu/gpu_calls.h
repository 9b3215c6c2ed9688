/* Ties a GPU's work to the driver call that queued it, and so to an op. */
#pragma once

#include "replay/state.h"

void gpu_calls_free(struct gpu_calls *calls);
void gpu_take_call(struct replay *replay, const struct record *record);
void gpu_take_node(struct replay *replay, const struct record *record);
struct collective_call gpu_find_origin(struct replay *replay, struct process *process,
                                       uint64_t correlation, struct gpu_work *work);

/* After the last work. `calls` may be NULL. */
void gpu_calls_finish(struct replay *replay, struct gpu_calls *calls);
