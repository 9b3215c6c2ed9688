/* The handlers of the probes in jaxlib. */
#pragma once

#include "frameworks/python/frames.bpf.h"
#include "frameworks/python/values.bpf.h"
#include "frameworks/xla/probing/objects.bpf.h"
#include "frameworks/xla/probing/ops.bpf.h"
#include "stack_copy.h"

/* How many words before its ThunkExecutor a CpuExecutable may begin. */
#define MAX_EXECUTABLE_WORDS 256

#define MAX_IDLE_THUNKS 64
#define JIT_UNREGISTER 2

_Static_assert(sizeof(struct annotation_buffer) <= sizeof(struct scratch) &&
                   SIZE_WITH_FRAMES(struct dispatch_event, callers, USUAL_PYTHON_FRAMES) <=
                       sizeof(struct scratch),
               "they have to fit");

/* The HloModule of the executable that holds `thunks` as a member, if it starts `offset` before. */
static __always_inline __u64 module_at(__u64 thunks, __u64 offset, const struct xla_layout *layout)
{
    if (read_u64(thunks - offset) != layout->executable_vtable)
        return 0;

    __u64 module = read_u64(thunks - offset + layout->executable_module);
    return read_u64(module) == layout->module_vtable ? module : 0;
}

static __always_inline __u64 find_module(struct attachment *live, __u64 thunks)
{
    if (!layout_of(live)->executable_vtable)
        return 0;
    if (layout_of(live)->thunks_offset)
        return module_at(thunks, layout_of(live)->thunks_offset, layout_of(live));

    for (__u64 offset = 8; offset <= 8ULL * MAX_EXECUTABLE_WORDS; offset += 8) {
        if (read_u64(thunks - offset) != layout_of(live)->executable_vtable)
            continue;

        __u64 module = module_at(thunks, offset, layout_of(live));
        if (module)
            layout_of(live)->thunks_offset = offset;
        return module;
    }
    return 0;
}

/* An executor begins with a vector of its thunks. */
static __always_inline bool has_only_copies(__u64 executor, const struct xla_layout *layout)
{
    __u64 ends[2];

    if (bpf_probe_read_user(ends, sizeof(ends), (void *)executor) ||
        ends[1] - ends[0] > 8ULL * MAX_IDLE_THUNKS)
        return false;
    for (__u64 i = 0; i < MAX_IDLE_THUNKS && ends[0] + 8 * i < ends[1]; i++)
        if (read_u64(read_u64(ends[0] + 8 * i)) != layout->copy_vtable)
            return false;
    return true;
}

/* At a call of ThunkExecutor::Execute(params). Returns the size of the module's name. */
static __always_inline __u64 read_execution(struct pt_regs *ctx, struct probe_event *event,
                                            struct attachment *live)
{
    const struct xla_layout *layout = layout_of(live);
    __u64 collective = read_u64(RETURNING_ARG2(ctx) + layout->params_collective);
    __u64 module = find_module(live, RETURNING_ARG1(ctx));

    event->object = module;
    event->flag = has_only_copies(RETURNING_ARG1(ctx), layout);
    event->key = read_u32(collective);
    event->detail = read_u32(collective + 8);
    return module ? read_name(event, module + layout->module_name, layout) : 0;
}

/* nanobind's trampolines get the Python arguments, `self` first, as their second argument. */
static __always_inline __u64 python_argument(struct pt_regs *ctx, __u64 index)
{
    return read_u64(PT_REGS_PARM2(ctx) + 8 * index);
}

/* The C++ object inside `self`, which is all that its destructor is told. */
static __always_inline __u64 annotation_object(struct pt_regs *ctx, const struct xla_layout *layout)
{
    __u64 self = python_argument(ctx, 0);

    return self + (__s32)read_u32(self + layout->instance_offset);
}

HANDLER submit_annotation(struct pt_regs *ctx, __u8 action, const struct attachment *live)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct annotation_buffer *buffer = get_scratch(task);
    __u64 keywords_index = 1;

    if (!buffer)
        return;
    buffer->used = 0;
    if (action == ACTION_ANNOTATION_INIT)
        append_value(buffer, python_argument(ctx, keywords_index++), &layout_of(live)->python);
    append_keywords(buffer, python_argument(ctx, keywords_index), &layout_of(live)->python);

    buffer->event.stack = PT_REGS_SP(ctx);
    buffer->event.object = annotation_object(ctx, layout_of(live));
    buffer->event.action = action;
    buffer->event.group = live->group;
    fill_header(&buffer->event.header, EVENT_ANNOTATION, live->pid, thread_id(task));
    buffer->event.header.framework = FRAMEWORK_xla;

    __u64 used = buffer->used;
    if (used <= sizeof(buffer->event.values))
        submit(&buffer->event, offsetof(struct annotation_event, values) + used);
}

static __always_inline void fill_dispatch(struct dispatch_event *event, struct pt_regs *ctx,
                                          const struct attachment *live)
{
    __u64 name_size = 0;

    __builtin_memset(&event->probe, 0, offsetof(struct probe_event, name));
    event->probe.key = PT_REGS_PARM1(ctx);
    if (layout_of(live)->function_name)
        name_size = read_name(&event->probe, PT_REGS_PARM1(ctx) + layout_of(live)->function_name,
                              layout_of(live));
    fill_probe(&event->probe, ctx, cookie_of(ctx), live, name_size);
}

HANDLER submit_deep_dispatch(struct pt_regs *ctx, const struct attachment *live)
{
    struct dispatch_event *event = reserve(sizeof(*event));

    if (!event)
        return;
    copy_python_stack(&event->callers, bpf_get_current_task_btf(), live->pid, false,
                      MAX_PYTHON_FRAMES);
    fill_dispatch(event, ctx, live);
    bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
}

/* Returns false, and sends nothing, if the stack is deeper than usual. */
static __noinline bool submit_dispatch(struct pt_regs *ctx, const struct attachment *live)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct dispatch_event *event = get_scratch(task);

    if (!event)
        return true;
    copy_python_stack(&event->callers, task, live->pid, false, USUAL_PYTHON_FRAMES);
    if (event->callers.is_cut)
        return false;
    fill_dispatch(event, ctx, live);

    __u64 depth = event->callers.depth;
    if (depth <= USUAL_PYTHON_FRAMES)
        submit(event, SIZE_WITH_FRAMES(struct dispatch_event, callers, depth));
    return true;
}

HANDLER submit_compile(struct pt_regs *ctx, const struct attachment *live)
{
    const struct python_layout *layout = bpf_map_lookup_elem(&interpreters, &live->pid);
    struct compile_event *event = reserve(sizeof(*event));

    if (!event)
        return;

    __builtin_memset(&event->probe, 0, offsetof(struct probe_event, name));
    copy_python_stack(&event->callers, bpf_get_current_task_btf(), live->pid, true,
                      MAX_PYTHON_FRAMES);
    for (int i = 0; layout && i < COMPILE_FRAMES; i++)
        bpf_probe_read_user(event->locals[i], sizeof(event->locals[i]),
                            (void *)(event->callers.frames[i].anchor + layout->frame_locals));
    fill_probe(&event->probe, ctx, cookie_of(ctx), live, 0);
    bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
    ring_urgently(); /* the call's arguments can be read only until the compilation ends */
}

/* At ThreadPoolTempl::ScheduleWithHint(function). The stack tells which op the task is for. */
HANDLER submit_task(struct pt_regs *ctx, const struct attachment *live)
{
    struct stack_event *event = copy_stack(bpf_get_current_task_btf(), EVENT_TASK, 0);

    if (!event) {
        __sync_fetch_and_add(&lost_stacks, 1);
        return;
    }
    event->task_address = PT_REGS_PARM2(ctx);
    bpf_probe_read_user(event->task, sizeof(event->task), (void *)event->task_address);
    submit_stack(event, EVENT_TASK, live->pid, FRAMEWORK_xla);
}

HANDLER submit_xla_probe(struct pt_regs *ctx, struct attachment *live)
{
    const struct xla_layout *layout = layout_of(live);
    struct probe_event event = {};
    __u64 name_size = 0;

    switch (cookie_of(ctx).action) {
    case ACTION_MODULE_FREE:
        event.key = (__u32)PT_REGS_PARM2(ctx);
        note_free(live->pid);
        ring_urgently();
        break;
    case ACTION_JIT_CHANGE: /* the descriptor has the action at 4, and the entry at 8 */
        if (read_u32(layout->jit_descriptor + 4) == JIT_UNREGISTER) {
            event.key = read_u64(layout->jit_descriptor + 8);
            note_free(live->pid);
        }
        break;
    case ACTION_LAUNCH: /* Execute(span of arguments, options): the options begin with the id */
        event.key = read_u32(RETURNING_ARG4(ctx));
        break;
    case ACTION_RUN_ID:
    case ACTION_RUN_FAILED:
        event.key = (__u32)PT_REGS_PARM2(ctx);
        break;
    case ACTION_EXECUTION:
        name_size = read_execution(ctx, &event, live);
        break;
    case ACTION_ANNOTATION_EXIT:
        event.key = annotation_object(ctx, layout);
        break;
    case ACTION_ANNOTATION_FREE:
        event.key = PT_REGS_PARM1(ctx);
        break;
    default:
        break;
    }
    submit_probe(&event, ctx, live, name_size);
}

static __always_inline bool xla_on_probe(struct pt_regs *ctx, __u8 action, struct attachment *live)
{
    switch (action) {
    case ACTION_ANNOTATION_INIT:
    case ACTION_ANNOTATION_METADATA:
        submit_annotation(ctx, action, live);
        break;
    case ACTION_DISPATCH:
        if (submit_dispatch(ctx, live))
            break;
        submit_deep_dispatch(ctx, live);
        return true;
    case ACTION_COMPILE:
        submit_compile(ctx, live);
        break;
    case ACTION_SCHEDULE_TASK:
        submit_task(ctx, live);
        break;
    case ACTION_OP_CALL:
    case ACTION_OP_RETURN:
    case ACTION_OP_AWAIT:
    case ACTION_OP_READY:
    case ACTION_OP_RESUME:
        submit_op(ctx, action, live->pid);
        break;
    default:
        submit_xla_probe(ctx, live);
    }
    return false;
}
