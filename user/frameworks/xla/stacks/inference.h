/* Estimates the ops of pool threads while the governor has the probe on tasks off.
 *
 * A sample then shows its code, but not which op that code runs for. Such samples are dealt out in
 * proportion to recent samples whose op is known, of modules that still run. The windows hold only
 * a few dozen of those, so this backs off through four kinds of evidence, the closest first:
 *
 *   1. The same code, in a task.
 *   2. The same code, run by the executor itself for an op that also schedules tasks. That needs no
 *      probe, so there is far more of it, and it also corrects the first.
 *   3. Any code in a task of the same kind.
 *   4. A task of the same kind that scheduled another. The probe sees each of those, so this takes
 *      no lucky sample, but it weighs ops by their number of tasks and not by their time.
 *
 * That finds one op of a kind. Which of its peers gets the sample is for peers.h to say.
 *
 * A sample may get the wrong op, so they are marked and never drawn as ops; only their sums mean
 * something. */
#pragma once

#include "frameworks/xla/stacks/attribution.h"

struct inference_clues {
    const struct function *code;
    /* The function that the pool called. NULL if the code is one of XLA's kernels, since an op with
     * another kernel cannot have run it. */
    const struct function *task_kind;
};

struct inference *inference_new(void);
void inference_free(struct inference *inference);

void inference_set_paused(struct inference *inference, bool paused, uint64_t now);

/* Call this when code or ops may have been freed. */
void inference_forget(struct inference *inference);

/* A probe or a sample has shown that this module is running. `module` is a hash of its name. */
void inference_see_module(struct inference *inference, guint module, uint64_t now);

/* The verdict's op has scheduled a task. `code` is the kernel that this will run, and `task_kind`
 * is of the task that scheduled it. Either may be NULL. */
void inference_see_task(struct inference *inference, struct inference_clues clues, uint64_t now,
                        const struct verdict *verdict);

/* For each sample. Learns from the verdict if that is known, and otherwise may replace it, and then
 * returns true. */
bool inference_apply(struct inference *inference, struct inference_clues clues, uint64_t now,
                     struct verdict *verdict);
