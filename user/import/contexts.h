/* What a thread's open events say of it: its stack, its op and where that comes from. */
#pragma once

#include "import/converter.h"
#include "import/python_names.h"

struct context {
    uint32_t stack;
    uint32_t inner; /* how many of its frames lie inside whatever gave the role */
    enum sample_role role;
    struct eager_op op;
    struct trace_op *xla_op; /* in place of that, or NULL */
    bool is_in_module;
    enum python_caller caller; /* of a call that begins here */
    bool is_bare;              /* its stack only says that nothing is known */
};

/* The context inside `event`. `forward` is where a node of the backward pass was made, or NULL. */
struct context context_enter(struct converter *converter, const struct context *outer,
                             const struct trace_event *event, const struct origin *forward);

/* Outside any event. */
struct context context_of_thread(struct converter *converter, const struct trace_thread *thread);

/* The id of its op, or 0. */
uint32_t context_op(struct converter *converter, const struct trace_process *process,
                    const struct context *context);
