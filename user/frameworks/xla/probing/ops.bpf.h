/* The begins and ends of ops. */
#pragma once

#include "frameworks/xla/events.h"
#include "user_memory.h"

/* Where a tsl::AsyncValue keeps its state, and the bit that is set once it is ready. */
#define ASYNC_STATE 8
#define ASYNC_READY 2

/* The continuation of a sequence captures the executor, the parameters, and the thunk or an
 * iterator that points to it. */
#define RESUME_PARAMS 8
#define RESUME_THUNK 16

struct op_call {
    __u64 thread;
    __u64 stack;
};

/* Where each op that is being called will put its result. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 16384);
    __type(key, struct op_call);
    __type(value, __u64);
} op_results SEC(".maps");

static __noinline void submit_op(struct pt_regs *ctx, __u8 action, __u32 pid)
{
    struct op_call call = {bpf_get_current_pid_tgid(), PT_REGS_SP(ctx)};
    struct op_event event = {.stack = call.stack, .action = action};

    if (action == ACTION_OP_CALL) {
        __u64 result = RETURNED_OBJECT(ctx);

        bpf_map_update_elem(&op_results, &call, &result, BPF_ANY);
        event.thunk = RETURNING_ARG1(ctx);
        event.params = RETURNING_ARG2(ctx);
    } else if (action == ACTION_OP_RETURN) {
        __u64 *result = bpf_map_lookup_elem(&op_results, &call);

        if (!result)
            return;

        __u64 value = read_u64(*result);
        if (value && !(read_u8(value + ASYNC_STATE) & ASYNC_READY))
            event.pending = value;
    } else if (action == ACTION_OP_AWAIT) {
        event.pending = PT_REGS_PARM1(ctx);
    } else if (action == ACTION_OP_READY) {
        event.pending = PT_REGS_PARM3(ctx);
    } else {
        event.params = read_u64(PT_REGS_PARM1(ctx) + RESUME_PARAMS);
        event.thunk = read_u64(PT_REGS_PARM1(ctx) + RESUME_THUNK);
        event.pointee = read_u64(event.thunk);
    }
    fill_header(&event.header, EVENT_OP, pid, thread_id(bpf_get_current_task_btf()));
    event.header.framework = FRAMEWORK_xla;
    submit(&event, sizeof(event));
}
