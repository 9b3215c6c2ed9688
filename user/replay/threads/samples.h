/* Samples, the runs of ops, and what a thread is for. */
#pragma once

#include "replay/state.h"

void replay_take_sample(struct replay *replay, const struct record *record);
void replay_take_op_run(struct replay *replay, const struct record *record);
void replay_take_thread_label(struct replay *replay, const struct record *record);
