/* Keeps each process's latest standings in its groups of ranks. */
#pragma once

#include "replay/state.h"

void standings_take_reading(struct replay *replay, const struct record *record);
void standings_take(struct replay *replay, const struct record *record);
