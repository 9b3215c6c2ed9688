/* Steps whose launches were not probed, and that may have run ahead of their work.
 *
 * Such a loop shows several short steps that never wait for a result, and then one that waits for
 * all of their work. That wait is shared out among them. */
#pragma once

#include "model/timeline.h"

struct step_sharing;

struct step_sharing *step_sharing_new(void (*emit)(void *context, const struct step *step),
                                      void *context);
void step_sharing_free(struct step_sharing *sharing);

/* The thread was seen to wait for its work for `waited_ns` of the step. With the times at which it
 * rested while that work went on, it is `executing_ns`. */
void step_sharing_add(struct step_sharing *sharing, const struct step *step, uint64_t waited_ns,
                      uint64_t executing_ns);

/* For when no step follows on from the last. */
void step_sharing_flush(struct step_sharing *sharing);
