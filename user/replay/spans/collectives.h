/* The time that a process spends in exchanges with the other processes of its job. */
#pragma once

#include "replay/state.h"

void collectives_begin_span(struct replay *replay, struct open_span *open,
                            const struct record *record);
void collectives_end_span(struct replay *replay, const struct open_span *open,
                          const struct span *span);

void collectives_take_rank(struct replay *replay, const struct record *record);
