#include "frameworks/xla/stacks/stacks.h"

#include <string.h>

#include "frameworks/xla/compiles/compiles.h"
#include "frameworks/xla/jax_globals.h"
#include "frameworks/xla/ops/op_names.h"
#include "frameworks/xla/stacks/attribution.h"
#include "frameworks/xla/stacks/inference.h"
#include "frameworks/xla/stacks/peers.h"

/* A generated kernel says more of its op than a library function that it calls. */
static const struct function *telling_code(const struct native_stack *stack, size_t inner)
{
    for (size_t i = MIN(inner, stack->depth); i-- > 0;)
        if (stack->frames[i].function && image_is_generated(stack->frames[i].function->image))
            return stack->frames[i].function;
    return stack->frames[0].function;
}

static struct inference_clues find_clues(const struct xla_process *process,
                                         const struct native_stack *stack, size_t inner)
{
    const struct function *code = telling_code(stack, inner);
    bool is_kernel = code && image_is_generated(code->image) &&
                     !g_ptr_array_find(process->library_kernels, code->image, NULL);

    return (struct inference_clues){
        .code = code, .task_kind = is_kernel || !inner ? NULL : stack->frames[inner - 1].function};
}

static void count_for_governor(struct process_counts *counts, const struct verdict *verdict)
{
    if (!counts)
        return;
    counts->op_samples += verdict->role == ROLE_OP || verdict->role == ROLE_UNATTRIBUTED;
    counts->runtime_samples += verdict->between_ops;
}

void xla_take_task(struct xla_process *process, const struct stack_event *event)
{
    if (!process->xla.symbols)
        return;

    struct unwound_stack stack = job_unwind(process->job, event, attribution_is_decisive);
    struct verdict verdict = attribute(process, event, stack.native, &stack.copy);
    struct inference_clues clues = {0};

    if (verdict.in_task)
        clues.task_kind = find_clues(process, stack.native, verdict.inner).task_kind;
    else
        clues.code = op_names_kernel(process, verdict.op);
    if (verdict.op && !verdict.in_task)
        op_names_add_peers(process, verdict.op, clues.code);
    attribution_add_task(process, event, verdict);
    inference_see_task(process->inference, clues, event->header.time, &verdict);
}

bool xla_attribute(void *state, const struct unwound_stack *stack, struct stack_owner *owner)
{
    struct xla_process *process = state;
    const struct stack_event *event = stack->event;
    struct verdict verdict = attribute(process, event, stack->native, &stack->copy);
    bool is_inferred = false;

    jax_find_rank(process);
    if (verdict.is_foreign)
        return false;
    if (verdict.role == ROLE_COMPILER)
        compiles_notice_running(process, event, stack->native);
    if (event->header.type == EVENT_SAMPLE) {
        if (verdict.op)
            inference_see_module(process->inference, verdict.module, event->header.time);
        is_inferred =
            inference_apply(process->inference, find_clues(process, stack->native, verdict.inner),
                            event->header.time, &verdict);
        if (is_inferred)
            verdict.op = peers_deal(process->peers, verdict.op);
        else if (verdict.in_task)
            peers_count(process->peers, verdict.op);
        count_for_governor(process->job->facts.counts, &verdict);
    }
    *owner = (struct stack_owner){verdict.role,
                                  verdict.op,
                                  verdict.inner,
                                  .is_inferred = is_inferred,
                                  .is_executing = verdict.between_ops || verdict.in_task ||
                                                  (verdict.in_launch && event->python.depth == 0),
                                  .thread_name = verdict.thread_name};
    return true;
}

/* Whether XLA is called by the innermost Python frame, and not the other way round. */
static bool is_inside_xla(const struct stack_event *event, const struct native_stack *stack)
{
    uint64_t python = UINT64_MAX;

    for (size_t i = event->python.depth; i-- > 0;)
        python = event->python.frames[i].anchor ? event->python.frames[i].anchor : python;
    for (size_t i = 0; i < stack->depth && stack->frames[i].cfa <= python; i++) {
        const char *name =
            stack->frames[i].function ? image_name(stack->frames[i].function->image) : "";

        if (strcmp(name, "libjax_common.so") == 0 || strcmp(name, "xla_extension.so") == 0 ||
            strcmp(name, XLA_CUDA_PLUGIN_FILE) == 0)
            return true;
    }
    return false;
}

enum wait_reason xla_explain_futex(void *state, const struct unwound_stack *stack,
                                   enum sample_role role)
{
    if (role == ROLE_COMPILER)
        return WAIT_COMPILER;
    if (role == ROLE_POOL)
        return WAIT_WORK;
    return stack->event->python.depth > 0 && is_inside_xla(stack->event, stack->native)
               ? WAIT_RESULT
               : WAIT_OTHER;
}
