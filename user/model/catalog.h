/* The frames, stacks, source lines and ops that a capture defines.
 *
 * Each frame, stack and line exists once, so equal ones have equal addresses. All last as long as
 * the catalog. */
#pragma once

#include <stdbool.h>

#include <glib.h>

#include "capture_format.h"
#include "model/user_code.h"

struct program;

struct source {
    const char *name; /* "train.py:12" */
    const char *file;
    const char *function; /* that holds the line, or "" */
    uint32_t line;
    enum code_rank rank;
};

struct frame {
    enum frame_kind kind;
    const char *name; /* "" if it is unknown */
    const char *file; /* or library */
    uint32_t line;
    uint32_t id;                 /* from 1 */
    const char *label;           /* for people: never empty, and with a Python frame's line */
    const struct source *source; /* of a FRAME_PYTHON that is known */
    uint32_t marks;              /* see frame_marks.h */
};

/* A frame and its callers. NULL is the empty stack. A scope is a stack too: the jitted function,
 * and then FRAME_SCOPEs. */
struct stack {
    const struct stack *parent;
    const struct frame *frame;
    uint32_t id; /* from 1, and above its parent's */
    uint32_t depth;
    const struct source *source; /* the user's line; see user_code.h */
    uint32_t marks;              /* of all its frames */
};

/* Some of an op's work, and where it came from. */
struct op_part {
    const struct stack *scope;
    const struct source *source; /* or NULL */
    double share;                /* of the op's time; an estimate */
    bool is_call_site;           /* see trace_only_calls() */
    const struct stack *classes; /* of the modules that were running; see model/classes.h */
};

struct op {
    const char *module;
    const char *name;
    const char *op_name;        /* as JAX wrote it, or "" */
    const char *shape;          /* these two are "" if they are unknown */
    const char *operand_shapes; /* split by ';' */
    uint64_t bytes;             /* that one run reads and writes, or 0 */
    uint64_t program_id;        /* as in its record */
    bool has_assumed_shapes;    /* only some of its runs were seen to have `operand_shapes` */
    bool is_control_flow;
    enum gpu_purpose purpose;
    enum eager_pass eager;
    bool is_inherited;                /* its scope and line are its neighbours' or its loop's */
    bool runs_once;                   /* in each execution */
    const char *loop;                 /* the innermost that it is in, or "" */
    const struct source *loop_source; /* or NULL */
    const struct stack *root;
    const struct stack *classes; /* of an eager op: one for each of its scopes */
    struct program *program;     /* its module, if that was fetched */
    double flops;
    GArray *parts;      /* struct op_parts, whose shares add up to 1 */
    GPtrArray *scopes;  /* its own and its members'; never empty */
    GPtrArray *sources; /* the same, the heaviest first; may be empty */

    /* For outputs in which an op has one place. Where its scopes part ways, this ends in a scope
     * named "a + b". */
    const struct stack *scope;
    const struct frame *frame;
    const char
        *tf_op; /* as xprof wants op_name; NULL for control flow, which it would count twice */
    const char *scope_list; /* NULL unless there are several */
    const char *source_list;
};

struct catalog;

/* `user_code` is as for user_code_rank(), and must outlast the catalog. */
struct catalog *catalog_new(char *const *user_code);
void catalog_free(struct catalog *catalog);

/* An op for scopes_add_origin() and scopes_finish_op(). `root` may be "". */
struct op *catalog_new_op(struct catalog *catalog, const char *module, const char *name,
                          const char *op_name, const char *root);

/* Counts memory that is kept beside it towards its limit. */
void catalog_charge(struct catalog *catalog, size_t bytes);
bool catalog_is_full(const struct catalog *catalog);
bool catalog_has_chosen_code(const struct catalog *catalog);

const char *catalog_text(struct catalog *catalog, const char *text);
const struct frame *catalog_frame(struct catalog *catalog, enum frame_kind kind, const char *name,
                                  const char *file, uint64_t line);

/* Returns `parent` if that is as deep as a stack can be, or the catalog is full. */
const struct stack *catalog_push(struct catalog *catalog, const struct stack *parent,
                                 const struct frame *frame);

/* Fills `frames`, the outermost first, and returns their number. */
size_t stack_list(const struct stack *stack, const struct frame *frames[MAX_STACK_DEPTH]);

/* "jit(step)/layer0/mlp". Free with g_free(). */
char *scope_path(const struct stack *scope);

/* The same for people, with the class of a numbered module: "Net/blocks/3 (Linear)". */
char *scope_label(const struct stack *scope);

static inline bool frame_is_python(const struct frame *frame)
{
    return frame->kind == FRAME_PYTHON || frame->kind == FRAME_PYTHON_LIBRARY;
}

static inline bool stack_has_mark(const struct stack *stack, uint32_t marks)
{
    return stack && stack->marks & marks;
}

static inline bool stack_has_python(const struct stack *stack)
{
    while (stack && !frame_is_python(stack->frame))
        stack = stack->parent;
    return stack;
}
