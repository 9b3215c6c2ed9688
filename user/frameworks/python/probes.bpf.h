/* CPython has no probes of its own. */
#pragma once

#include "probes.h"

static __always_inline bool python_on_probe(struct pt_regs *ctx, __u8 action,
                                            struct attachment *live)
{
    return false;
}
