/* Hands over a finished span, with its name and arguments. `span` has the rest filled in. */
#pragma once

#include "replay/state.h"

void span_output(struct replay *replay, const struct open_span *open, struct span span);
