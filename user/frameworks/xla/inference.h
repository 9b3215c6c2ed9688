/* Estimates the ops of pool threads while the governor has the probe on tasks off.
 *
 * A sample then shows its code, but not which op that code runs for. Such samples are dealt out to
 * the ops that the same code lately ran for, of modules that still run, in the same proportions.
 * One may get the wrong op, so they are marked and never drawn as ops; only their sums mean
 * something. */
#pragma once

#include "frameworks/xla/attribution.h"

struct inference *inference_new(void);
void inference_free(struct inference *inference);

void inference_set_paused(struct inference *inference, bool paused, uint64_t now);

/* Call this when code or ops may have been freed. */
void inference_forget(struct inference *inference);

/* A probe or a sample has shown that this module is running. `module` is a hash of its name. */
void inference_see_module(struct inference *inference, guint module, uint64_t now);

/* For each sample in a task. Learns from the verdict if that is known, and otherwise may replace
 * it, and then returns true. */
bool inference_apply(struct inference *inference, const struct function *code, uint64_t now,
                     struct verdict *verdict);

/* Takes in that `code` is about to run for that op. */
void inference_learn(struct inference *inference, const struct function *code, uint64_t now,
                     const struct verdict *verdict);
