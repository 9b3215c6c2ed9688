/* Who is on each CPU. */
#pragma once

#include "replay/state.h"

void sched_take_switch(struct replay *replay, const struct record *record);
void sched_take_waking(struct replay *replay, const struct record *record);
void sched_take_neighbour(struct replay *replay, const struct record *record);
void sched_forget(struct replay *replay, uint64_t time);
