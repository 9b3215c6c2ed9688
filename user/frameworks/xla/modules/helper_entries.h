/* What the helper has to call to get the modules of one copy of XLA. */
#pragma once

#include "frameworks/xla/probing/jaxlib.h"
#include "helper_protocol.h"

/* All 0 if `xla` is NULL, or if any of it is missing. */
struct helper_xla xla_describe_for_helper(const struct jaxlib *xla, uint64_t bias);
