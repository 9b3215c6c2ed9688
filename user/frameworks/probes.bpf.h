/* Hands an action that is a framework's own to that framework. */
#pragma once

#include "frameworks/cuda/probes.bpf.h"
#include "frameworks/nccl/probes.bpf.h"
#include "frameworks/pjrt/probes.bpf.h"
#include "frameworks/python/probes.bpf.h"
#include "frameworks/torch/probes.bpf.h"
#include "frameworks/xla/probes.bpf.h"

#define HANDLE(name)                                                                               \
    case FRAMEWORK_##name:                                                                         \
        return name##_on_probe(ctx, action, live);

/* Returns true if the handler had a deep stack to copy, and so may have taken long. */
static __always_inline bool framework_on_probe(struct pt_regs *ctx, __u8 action,
                                               struct attachment *live)
{
    switch (live->framework) {
        FRAMEWORKS(HANDLE)
    default:
        return false;
    }
}
