/* What the names of Python's calls in a trace stand for. */
#pragma once

#include "import/trace.h"

struct python_call {
    char *function; /* free these two with g_free() */
    char *file;     /* "" for a built-in function */
    uint32_t line;
    bool is_jaxs;
};

enum python_caller {
    CALLER_OTHER,
    CALLER_JAX,
    CALLER_DISPATCH, /* anywhere inside the call of a jitted function */
};

/* From torch.profiler's "FILE(LINE): FUNCTION", or from jax.profiler's "$FILE:LINE FUNCTION". Both
 * cut the path short, so a library's gets back enough of it to be known as one. */
struct python_call python_names_parse(const char *name, enum python_caller caller);

bool python_names_is_built_in(const char *name);

/* Marks the event as a wait, if a call of that name is one. */
void python_names_find_wait(const char *name, struct trace_event *event);
