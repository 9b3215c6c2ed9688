/* Adds a notice to the timeline, and draws it. */
#pragma once

#include "replay/state.h"

void replay_notice(struct replay *replay, uint64_t time, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
