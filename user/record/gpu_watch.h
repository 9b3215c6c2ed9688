/* Records what NVML says of the GPUs that the targets use, for as long as one of them has the CUDA
 * driver mapped. It works on a thread of its own. These functions are for one other thread, and
 * take a NULL watch. */
#pragma once

#include "record/drain.h"

struct gpu_watch;

/* Borrows the drain. */
struct gpu_watch *gpu_watch_new(struct drain *drain, bool is_background);
void gpu_watch_free(struct gpu_watch *watch);

/* Tells what a process has mapped so far. */
void gpu_watch_offer(struct gpu_watch *watch, pid_t pid, const GPtrArray *mappings);
void gpu_watch_withdraw(struct gpu_watch *watch, pid_t pid);
