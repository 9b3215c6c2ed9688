#include "frameworks/torch/attribution.h"

#include "frameworks/python/frames.h"
#include "frameworks/torch/backward.h"
#include "frameworks/torch/distributed.h"
#include "frameworks/torch/dynamo.h"
#include "frameworks/torch/graphs.h"
#include "frameworks/torch/meanings.h"
#include "frameworks/torch/shapes.h"
#include "frameworks/torch/teams.h"

#define NONE SIZE_MAX

/* The indexes of some of a stack's native frames, or NONE. */
struct landmarks {
    size_t python; /* the first that runs Python, or the stack's depth */
    size_t op;     /* the innermost; this and the next three lie inside `python` */
    size_t torch;  /* the outermost of any of PyTorch's */
    size_t gloo;
    size_t free;
    size_t node; /* the innermost evaluation of an autograd node */
};

static struct landmarks find_landmarks(const struct unwound_stack *stack)
{
    const struct native_stack *native = stack->native;
    const struct python_stack *python = &stack->event->python;
    struct landmarks marks = {0, NONE, NONE, NONE, NONE, NONE};
    uint64_t anchor = UINT64_MAX;

    for (size_t i = python->depth; i-- > 0;)
        anchor = python->frames[i].anchor ? python->frames[i].anchor : anchor;
    while (marks.python < native->depth && native->frames[marks.python].cfa <= anchor)
        marks.python++;
    for (size_t i = native->depth; i-- > 0;) {
        enum native_meaning meaning = native_meaning(native->frames[i].function);

        marks.node = meaning == NATIVE_NODE ? i : marks.node;
        if (i >= marks.python || meaning < NATIVE_TORCH || meaning > NATIVE_NODE)
            continue;
        marks.op = meaning == NATIVE_OP ? i : marks.op;
        marks.gloo = meaning == NATIVE_GLOO ? i : marks.gloo;
        marks.free = meaning == NATIVE_FREE ? i : marks.free;
        marks.torch = marks.torch == NONE ? i : marks.torch;
    }
    return marks;
}

/* Returns how many native frames lie inside it. The op gets no name if the stack is in none. */
static size_t name_op(struct torch_process *process, const struct unwound_stack *stack,
                      const struct landmarks *marks, struct torch_op *op)
{
    const struct python_stack *python = &stack->event->python;
    enum code_meaning innermost =
        python->depth ? code_meaning(process, python->frames) : CODE_OTHER;

    if (marks->op != NONE) {
        op->name = torch_ops_name_call(process, stack->native->frames[marks->op].function);
        return marks->op;
    }
    if (marks->node < marks->python) {
        op->name = torch_ops_name_class(process, stack->event->followed[0]);
        return marks->node;
    }
    if (innermost == CODE_OP && marks->torch != NONE) {
        op->name = torch_ops_name_object(process, python->frames[0].first_local);
        op->name = op->name && g_str_has_prefix(op->name, "profiler::") ? NULL : op->name;
        return marks->torch;
    }
    if (marks->gloo != NONE &&
        stack->event->header.type == EVENT_SAMPLE) { /* else it may be idle */
        op->name = "gloo";
        return marks->gloo;
    }
    /* Large ones go back to the kernel, which can take a twentieth of a step. */
    if (marks->free != NONE && python->depth > 0) {
        op->name = "freeing tensors";
        return marks->free;
    }
    /* A Triton kernel is launched from several Python frames inside the one that calls it. */
    if (op->call)
        op->name = op->call->kernel;
    return marks->python;
}

/* Inside a backward pass, a checkpoint runs its modules again, and a hook or an autograd.Function
 * has lines of its own. */
static const struct origin *find_origin(struct torch_process *process,
                                        const struct unwound_stack *stack,
                                        const struct landmarks *marks, const char *op)
{
    static const struct origin collectives = {"(collectives)"};
    const struct python_stack *python = &stack->event->python;
    uint32_t tid = stack->event->header.tid;
    bool is_backward = marks->node != NONE;
    size_t inside =
        is_backward ? python_frames_inside(python, &stack->native->frames[marks->node]) : 0;
    const struct origin *origin;

    if (marks->gloo != NONE)
        return &collectives;
    if (!is_backward || origins_have_module(process, python, inside)) {
        origin = origins_find(process, python);
        backward_see_op(process->backward, tid, origin, op, is_backward);
        return is_backward ? backward_give_line(process, tid, stack->event->followed, origin)
                           : origin;
    }
    origin = backward_find(process, tid, stack->event->followed);
    return inside ? origins_graft(process, origin, origin, python->frames,
                                  origin->trace ? inside : python->depth)
                  : origin;
}

static struct call_shapes find_shapes(struct torch_process *process,
                                      const struct unwound_stack *stack,
                                      const struct landmarks *marks)
{
    return marks->op != NONE && marks->op + 1 < stack->native->depth
               ? shapes_find(process, stack->event, &stack->native->frames[marks->op])
               : (struct call_shapes){0};
}

static bool attribute_caller(struct torch_process *process, const struct unwound_stack *stack,
                             struct stack_owner *owner)
{
    struct landmarks marks = find_landmarks(stack);
    struct torch_op op = {.is_backward = marks.node != NONE};

    graphs_find_call(process, &stack->event->python, &op);

    size_t inner = name_op(process, stack, &marks, &op);
    if (!op.name && marks.torch == NONE)
        return false;
    if (!op.name) {
        *owner = (struct stack_owner){
            marks.op == NONE && stack->native->complete ? ROLE_RUNTIME : ROLE_UNATTRIBUTED,
            .inner = marks.torch + 1};
        return true;
    }
    op.origin = find_origin(process, stack, &marks, op.name);
    op.shapes = find_shapes(process, stack, &marks);
    *owner = (struct stack_owner){ROLE_OP, torch_ops_define(process, &op), inner};
    teams_learn(process, stack->native, inner, owner->op);
    return true;
}

bool torch_attribute(void *state, const struct unwound_stack *stack, struct stack_owner *owner)
{
    struct torch_process *process = state;
    const struct stack_event *event = stack->event;

    if (!process->origins)
        return false;
    distributed_find_rank(process, false);
    if (dynamo_see_stack(process, &event->header, &event->python)) {
        owner->role = ROLE_TORCH_COMPILER;
        return true;
    }
    if (!teams_attribute(process, stack, owner) && !attribute_caller(process, stack, owner))
        return false;
    /* Gloo's threads poll while a job hangs. */
    if (event->header.type == EVENT_SAMPLE && owner->role == ROLE_OP && event->python.depth > 0)
        process->job->facts.counts->op_samples++;
    return true;
}

/* A kernel may also be launched by Triton, by an extension, or as a part of a CUDA graph. */
void torch_take_launch(struct torch_process *process, const struct stack_event *event)
{
    struct unwound_stack stack = job_unwind(process->job, event, NULL);
    struct landmarks marks = find_landmarks(&stack);
    struct torch_op op = {.is_backward = marks.node != NONE};

    graphs_find_call(process, &event->python, &op);
    name_op(process, &stack, &marks, &op);
    if (!op.name && event->python.depth == 0)
        return;
    op.name = op.name ? op.name : "(no op)";
    op.origin = find_origin(process, &stack, &marks, op.name);
    op.shapes = find_shapes(process, &stack, &marks);
    definitions_write(process->job->context->definitions,
                      &(struct record){RECORD_OP_LAUNCH, event->header.time,
                                       .op_launch = {event->header.pid, event->header.tid,
                                                     torch_ops_define(process, &op)}});
}

/* Inside PyTorch, a thread waits for its team, for the autograd engine or for a collective. */
enum wait_reason torch_explain_futex(void *state, const struct unwound_stack *stack,
                                     enum sample_role role)
{
    bool is_inside = ((struct torch_process *)state)->origins && stack->event->python.depth > 0 &&
                     (role == ROLE_OP || role == ROLE_RUNTIME);

    return is_inside ? WAIT_RESULT : WAIT_OTHER;
}
