/* Where each process stands as a recording ends, which for a job that hangs is the whole answer. */
#pragma once

#include "replay/state.h"

/* Call it before the open spans and waits are cut. */
void final_states_emit(struct replay *replay);
