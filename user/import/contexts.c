#include "import/contexts.h"

#include <string.h>

#include "capture/python_frames.h"

#define UNSEEN_PYTHON "(Python that the trace does not show)"

struct context context_of_thread(struct converter *converter, const struct trace_thread *thread)
{
    if (!thread->runs_python)
        return (struct context){.role = ROLE_RUNTIME};
    return (struct context){
        .stack = define_callee(converter->definitions, 0,
                               converter_frame(converter, FRAME_PYTHON, UNSEEN_PYTHON, "")),
        .role = ROLE_PYTHON,
        .is_bare = true};
}

static void push(struct converter *converter, struct context *context, uint32_t frame)
{
    context->stack = define_callee(converter->definitions, context->stack, frame);
    context->inner++;
}

/* "outer/name" */
static const char *join(struct converter *converter, const char *outer, const char *name)
{
    uintptr_t *path =
        converter_memo(converter, (struct memo_key){.sort = MEMO_PATH, .texts = {outer, name}});

    if (!*path) {
        g_autofree char *word = g_strdelimit(g_strdup(name), "/", '|');
        g_autofree char *text = g_strconcat(outer ? outer : "", outer ? "/" : "", word, NULL);

        *path = (uintptr_t)trace_text(converter->trace, text);
    }
    return (const char *)*path;
}

/* With a `caller` of 0, this is the frame for a stack too. `*kind` is first the caller's, and then
 * the call's own. */
static uint32_t define_call(struct converter *converter, const char *name, uint32_t caller,
                            enum python_caller *kind)
{
    uintptr_t *memo = converter_memo(
        converter,
        (struct memo_key){.sort = MEMO_TRACE, .number = caller << 2 | *kind, .texts = {name}});

    if (!*memo) {
        struct python_call call = python_names_parse(name, *kind);
        uintptr_t id = define_traced_frame(converter->definitions,
                                           *call.file ? python_frame_kind(call.file) : FRAME_NATIVE,
                                           call.function, call.file, call.line, caller);

        *memo = id << 1 | (*call.file ? call.is_jaxs : *kind == CALLER_JAX);
        g_free(call.function);
        g_free(call.file);
    }
    if (*kind != CALLER_DISPATCH)
        *kind = *memo & 1 ? CALLER_JAX : CALLER_OTHER;
    return (uint32_t)(*memo >> 1);
}

static void enter_python(struct converter *converter, struct context *context,
                         const struct trace_event *event)
{
    if (context->is_bare)
        context->stack = 0;
    context->is_bare = false;
    push(converter, context, define_call(converter, event->name, 0, &context->caller));
    if (*event->name != '$' && !python_names_is_built_in(event->name))
        context->op.origin.trace =
            define_call(converter, event->name, context->op.origin.trace, &context->caller);
}

/* "Linear_3" is the fourth Linear that the trace met. Modules take the place of ranges as scopes.
 */
static void enter_module(struct converter *converter, struct context *context, const char *name)
{
    struct origin *origin = &context->op.origin;
    const char *number = strrchr(name, '_');
    const char *class =
        number ? trace_sized_text(converter->trace, name, (size_t)(number - name)) : name;

    origin->scope = join(converter, context->is_in_module ? origin->scope : NULL, name);
    origin->classes = join(converter, context->is_in_module ? origin->classes : NULL, class);
    context->is_in_module = true;
}

/* Where a trace has no Python calls, its ranges are all that tells the parts of a program apart. */
static void enter_range(struct converter *converter, struct context *context,
                        const struct trace_event *event)
{
    bool is_torchs = event->process->source == IMPORTED_FROM_TORCH;

    if (is_torchs && !context->is_in_module && !event->has_key && !context->op.name)
        context->op.origin.scope = join(converter, context->op.origin.scope, event->name);
    if (is_torchs && event->thread->has_python)
        return;
    if (context->is_bare)
        context->stack = 0;
    context->is_bare = false;
    push(converter, context,
         converter_frame(converter, event->thread->runs_python ? FRAME_PYTHON : FRAME_NATIVE,
                         event->name, ""));
}

static void enter_op(struct converter *converter, struct context *context,
                     const struct trace_event *event, const struct origin *forward)
{
    if (event->kind == EVENT_BACKWARD) {
        context->op.origin = forward ? *forward : context->op.origin;
        context->op.origin.is_backward = true;
        context->is_in_module = context->op.origin.classes;
    }
    context->op.name = event->name;
    context->op.shapes = event->detail;
    context->op.flops = event->bytes;
    context->op.begin = event->begin;
    context->xla_op = event->op;
    push(converter, context,
         converter_frame(converter, FRAME_NATIVE, event->op ? event->op->name : event->name, ""));
    context->inner = 1;
    context->role = context->role == ROLE_TORCH_COMPILER ? context->role : ROLE_OP;
}

static void enter_runtime(struct converter *converter, struct context *context,
                          const struct trace_event *event)
{
    push(converter, context, converter_frame(converter, FRAME_NATIVE, event->name, ""));
    if (event->kind == EVENT_DISPATCH)
        context->caller = CALLER_DISPATCH;
    if (event->kind == EVENT_COMPILE) {
        context->role =
            event->process->source == IMPORTED_FROM_TORCH ? ROLE_TORCH_COMPILER : ROLE_COMPILER;
    } else if (context->role == ROLE_PYTHON) {
        context->role = ROLE_RUNTIME;
        context->inner = 1;
    }
}

struct context context_enter(struct converter *converter, const struct context *outer,
                             const struct trace_event *event, const struct origin *forward)
{
    struct context context = *outer;

    switch (event->kind) {
    case EVENT_PYTHON:
        enter_python(converter, &context, event);
        break;
    case EVENT_MODULE:
        enter_module(converter, &context, event->name);
        break;
    case EVENT_RANGE:
        enter_range(converter, &context, event);
        break;
    case EVENT_EAGER_OP:
    case EVENT_BACKWARD:
    case EVENT_XLA_OP:
        enter_op(converter, &context, event, forward);
        break;
    default:
        enter_runtime(converter, &context, event);
    }
    return context;
}

uint32_t context_op(struct converter *converter, const struct trace_process *process,
                    const struct context *context)
{
    if (context->xla_op)
        return converter_xla_op(converter, process, context->xla_op);
    return context->op.name ? converter_eager_op(converter, process, &context->op) : 0;
}
