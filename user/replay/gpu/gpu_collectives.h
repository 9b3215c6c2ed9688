/* Ties the kernel of a collective to the call that asked for it. */
#pragma once

#include "replay/state.h"

GHashTable *gpu_collectives_new_sites(void);

void gpu_collectives_take_call(struct replay *replay, const struct record *record);

/* What the thread asked for between its last call of the driver and this one. */
struct collective_call gpu_collectives_of_launch(const struct thread *thread,
                                                 const struct span *launch);

/* For work whose purpose is FOR_COLLECTIVE. With no call, its kernel or its op has to name it. */
void gpu_collectives_describe(struct replay *replay, struct collective_call call,
                              struct gpu_work *work);

/* Takes that work, in the order of its begins. */
void gpu_collectives_hand_over(struct replay *replay, const struct gpu_work *work);
