/* The symbols that jitscope needs from jaxlib, under the names of every supported version. */
#pragma once

#include "symbols/elf_file.h"

enum jaxlib_symbol {
    JAXLIB_DISPATCH,
    JAXLIB_DISPATCH_LABEL, /* builds "PjitFunction(name)" for jax.profiler */
    JAXLIB_TRACEME_STOP,
    JAXLIB_LAUNCH,
    JAXLIB_CPU_LAUNCH,     /* the CPU client's launch function, and its lambdas */
    JAXLIB_OLD_CPU_LAUNCH, /* the same where it makes up its own run ids */
    JAXLIB_SET_RUN_ID,
    JAXLIB_RUN_THUNKS,
    JAXLIB_RESTORE_ROUNDING,
    JAXLIB_RUN_DONE,
    JAXLIB_RUN_FAILED,
    JAXLIB_COMPILE,
    JAXLIB_LOAD_FROM_CACHE,
    JAXLIB_ANNOTATION_INIT,
    JAXLIB_ANNOTATION_METADATA,
    JAXLIB_ANNOTATION_EXIT,
    JAXLIB_ANNOTATION_FREE,
    JAXLIB_EXECUTABLE_VTABLE,
    JAXLIB_MODULE_VTABLE,
    JAXLIB_GET_MODULE, /* an executable's accessor, from 0.12.2 */
    JAXLIB_LIBCXX,     /* present if jaxlib was built with libc++ */
    JAXLIB_CLIENT_VTABLE,
    JAXLIB_IFRT_VTABLE,
    JAXLIB_HOLDER_VTABLES, /* of what lies between an ifrt executable and a back end's own */
    JAXLIB_BOXING_HOLDER_VTABLE,
    JAXLIB_PLUGIN_HOLDER_VTABLE,
    JAXLIB_LAUNCH_COUNTERS, /* from 0.8.1 */

    JAXLIB_ALL_REDUCE, /* these five are Gloo's */
    JAXLIB_ALL_GATHER,
    JAXLIB_ALL_TO_ALL,
    JAXLIB_REDUCE_SCATTER,
    JAXLIB_PERMUTE,

    JAXLIB_RUN_OP,
    JAXLIB_EXECUTOR, /* the functions that call it */
    JAXLIB_OP_AWAIT,
    JAXLIB_OP_READY,
    JAXLIB_OP_RESUME,
    JAXLIB_SCHEDULE_TASK,
    JAXLIB_THUNK_VTABLES,
    JAXLIB_CONTROL_FLOW_VTABLES,
    JAXLIB_WHILE_VTABLE,
    JAXLIB_CONDITIONAL_VTABLE,
    JAXLIB_KERNEL_THUNK_VTABLES,
    JAXLIB_COPY_THUNK_VTABLE,
    JAXLIB_STATEMENT_VTABLES, /* of the nodes of a YNNPACK op's program */
    JAXLIB_JIT_DESCRIPTOR,
    JAXLIB_JIT_CHANGE,
    JAXLIB_ONEDNN_TABLES,
    JAXLIB_MODULE_FREE,
    JAXLIB_MODULE_REGISTRY,
    JAXLIB_PROFILER_LOCK,
    JAXLIB_EXHAUSTED, /* makes the status of a failed allocation */

    JAXLIB_INSTRUCTION_VTABLES,
    JAXLIB_CALLING_VTABLES,  /* of instructions that call exactly one computation */
    JAXLIB_APPLYING_VTABLES, /* of those that apply one to elements */
    JAXLIB_PLUMBING_VTABLES,
    JAXLIB_METADATA_VTABLE,
    JAXLIB_METADATA_TABLE,
    JAXLIB_FRAME_INDEX_VTABLE,
    JAXLIB_FRAME_INDEX_TABLE,
    JAXLIB_LOCATION_VTABLE,
    JAXLIB_LOCATION_TABLE,
    JAXLIB_FRAME_VTABLE,
    JAXLIB_FRAME_TABLE,
    JAXLIB_START_TRACING,
    JAXLIB_STOP_TRACING,
    JAXLIB_SERIALIZE,
    JAXLIB_DELETE_PROTO,
    JAXLIB_PLUGIN_LAUNCH, /* from here on, in the CUDA plugin */
    JAXLIB_GPU_EXECUTE,
    JAXLIB_GPU_EXECUTABLE_VTABLE,
    JAXLIB_GPU_HOLDER_VTABLES,
    JAXLIB_RESERVATION_MOVE,
    JAXLIB_RESERVATION_END,
    JAXLIB_EVICT_GRAPHS,
    JAXLIB_ANNOTATION_ENABLE,
    JAXLIB_ANNOTATION_GET,
    JAXLIB_GPU_OP,
    JAXLIB_ANNOTATION_PUSH,
    JAXLIB_ANNOTATION_POP,
    JAXLIB_RANGE_PUSH,
    JAXLIB_RANGE_PUSH_HANDLE,
    JAXLIB_RANGE_POP,
    JAXLIB_SYMBOL_COUNT,
};

#define JAXLIB_MAX_MATCHES 192

/* An object points past its vtable's two header words. */
#define VTABLE_HEADER_SIZE 16

struct jaxlib_symbols {
    struct jaxlib_matches {
        size_t count;
        struct elf_symbol symbols[JAXLIB_MAX_MATCHES]; /* each at its own address */
    } matches[JAXLIB_SYMBOL_COUNT];
};

/* Free with g_free(). */
struct jaxlib_symbols *jaxlib_symbols_find(const struct elf_file *file);

/* Fails unless exactly one function or variable matched. */
const struct elf_symbol *jaxlib_symbol(const struct jaxlib_symbols *symbols,
                                       enum jaxlib_symbol which, GError **error);

/* What to call the symbol in a message. */
const char *jaxlib_symbol_label(enum jaxlib_symbol which);
