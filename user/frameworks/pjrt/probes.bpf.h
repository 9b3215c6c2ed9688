/* A PJRT plugin has no probes. */
#pragma once

static __always_inline bool pjrt_on_probe(struct pt_regs *ctx, __u8 action, struct attachment *live)
{
    return false;
}
