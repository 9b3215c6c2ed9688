/* The handlers of the probes in XLA's CUDA plugin. */
#pragma once

#include "frameworks/cuda/events.h"
#include "frameworks/xla/probing/objects.bpf.h"

/* At GpuExecutable::ExecuteThunks. */
static __always_inline __u64 read_gpu_execution(struct pt_regs *ctx, struct probe_event *event,
                                                const struct xla_layout *layout)
{
    __u64 module = read_u64(RETURNING_ARG1(ctx) + layout->executable_module);

    if (read_u64(module) != layout->module_vtable)
        return 0;
    event->object = RETURNING_ARG1(ctx);
    return read_name(event, module + layout->module_name, layout);
}

HANDLER submit_cuda_probe(struct pt_regs *ctx, __u8 action, const struct attachment *live)
{
    struct probe_event event = {};
    __u64 name_size = 0;

    switch (action) {
    case ACTION_GPU_MODULE_FREE:
        note_free(live->pid);
        ring_bell();
        break;
    case ACTION_GPU_EXECUTION:
        name_size = read_gpu_execution(ctx, &event, layout_of(live));
        break;
    case ACTION_RESERVE:
        event.key = PT_REGS_PARM1(ctx);
        event.object = PT_REGS_PARM2(ctx);
        break;
    case ACTION_RELEASE: /* it begins with its semaphore, unless it has been moved from */
        event.key = PT_REGS_PARM1(ctx);
        if (!read_u64(event.key))
            return;
        break;
    default:
        break;
    }
    submit_probe(&event, ctx, live, name_size);
}

static __always_inline bool cuda_on_probe(struct pt_regs *ctx, __u8 action, struct attachment *live)
{
    submit_cuda_probe(ctx, action, live);
    return false;
}
