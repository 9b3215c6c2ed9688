/* Which line launched an executable on a GPU, for the launches that no probe saw. */
#pragma once

#include "replay/state.h"

/* Takes each execution whose launch was probed. */
void launch_lines_learn(const struct open_span *execution);

/* Deals out the lines of that executable's probed launches in turn. NULL if that would be a guess.
 */
const struct source *launch_lines_deal(const struct process *process, const char *module,
                                       uint64_t program);
