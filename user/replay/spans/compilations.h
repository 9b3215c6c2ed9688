/* Times the phases of a compilation. A span is not among its thread's open ones at either call. */
#pragma once

#include "replay/state.h"

void compilations_begin_span(struct replay *replay, const struct open_span *open);
void compilations_end_span(struct replay *replay, const struct open_span *open,
                           const struct span *span, bool is_unfinished);
void compilations_see_sample(const struct thread *thread, const struct sample *sample);
