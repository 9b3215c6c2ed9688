/* When the work of each execution on a GPU ended, by CUPTI's records.
 *
 * XLA learns of that end from threads of its own, which on a busy host come milliseconds late. This
 * takes two passes over the capture before the replay. */
#pragma once

#include "capture_format.h"

struct gpu_endings;

struct gpu_endings *gpu_endings_new(void);
void gpu_endings_free(struct gpu_endings *endings);

/* Each takes every record, the first in one pass and the second in the next. */
void gpu_endings_list_executions(struct gpu_endings *endings, const struct record *record);
void gpu_endings_match_work(struct gpu_endings *endings, const struct record *record);

/* For the execution that a thread is in at `time`. 0 if it is not known for sure. */
uint64_t gpu_endings_find(const struct gpu_endings *endings, uint64_t tid, uint64_t time);
