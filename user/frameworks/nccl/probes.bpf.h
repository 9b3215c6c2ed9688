/* The handler of the probe on ncclEnqueueCheck(struct ncclInfo *), which every collective passes.
 */
#pragma once

#include "frameworks/nccl/events.h"
#include "frameworks/python/frames.bpf.h"
#include "probes.h"

_Static_assert(SIZE_WITH_FRAMES(struct nccl_event, callers, USUAL_PYTHON_FRAMES) <=
                   sizeof(struct scratch),
               "it has to fit");

static __always_inline void fill_nccl_event(struct nccl_event *event, struct pt_regs *ctx,
                                            const struct attachment *live)
{
    const struct nccl_layout *layout = (const struct nccl_layout *)&live->layout;
    __u64 info = PT_REGS_PARM1(ctx);
    __u64 comm = read_u64(info + layout->info_comm);
    __u64 function = read_u32(info + layout->info_function);

    __builtin_memset(&event->probe, 0, offsetof(struct probe_event, name));
    event->count = read_u64(info + layout->info_count);
    event->type = read_u32(info + layout->info_type);
    event->hash = read_u64(comm + layout->comm_hash);
    event->rank = read_u32(comm + layout->comm_rank);
    event->ranks = read_u32(comm + layout->comm_ranks);
    event->number = 0;
    if (function < COUNTED_FUNCTIONS)
        event->number = read_u64(comm + layout->comm_launches + 8 * function) + 1;
    bpf_probe_read_user_str(event->probe.name, sizeof(event->probe.name),
                            (void *)read_u64(info + layout->info_name));
    fill_probe(&event->probe, ctx, cookie_of(ctx), live, 0);
}

/* The innermost frames have the user's line, so a deep stack is left cut. */
HANDLER submit_nccl_event(struct pt_regs *ctx, const struct attachment *live)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct nccl_event *event = get_scratch(task);

    if (!event)
        return;
    copy_python_stack(&event->callers, task, live->pid, false, USUAL_PYTHON_FRAMES);
    fill_nccl_event(event, ctx, live);

    __u64 depth = event->callers.depth;
    if (depth <= USUAL_PYTHON_FRAMES)
        submit(event, SIZE_WITH_FRAMES(struct nccl_event, callers, depth));
}

static __always_inline bool nccl_on_probe(struct pt_regs *ctx, __u8 action, struct attachment *live)
{
    submit_nccl_event(ctx, live);
    return false;
}
