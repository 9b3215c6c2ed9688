/* What the resolver knows of one process: its code, its Python and its XLA. */
#pragma once

#include "capture/definitions.h"
#include "frameworks/xla/xla_view.h"
#include "resolve/resolver.h"
#include "symbols/bare_code.h"
#include "symbols/code_map.h"
#include "symbols/jit_list.h"
#include "symbols/unwind.h"
#include "target/process.h"

/* What all processes share. */
struct resolver_context {
    const struct loader *loader;
    struct definitions *definitions;
    struct image_cache *images;
    struct resolver_costs *costs;
};

struct resolved_process {
    struct code_finder finder;
    const struct resolver_context *context;
    pid_t pid;
    uint64_t now; /* the time of the event that is being resolved */
    struct process_memory memory;
    struct runtime_facts facts;
    struct xla_view xla; /* `symbols` is NULL if ops cannot be named */

    struct code_map *code;
    uint64_t code_checked_at;
    uint64_t library_kb;
    struct bare_code *bare_code;
    struct jit_list *jit; /* or NULL */
    bool jit_is_behind;
    GPtrArray *library_kernels; /* struct images */
    GHashTable *python_code;
    GHashTable *cells;        /* a notebook's file names, to its cells' names */
    GHashTable *compilers;    /* threads that have been seen to begin or end a compilation */
    GHashTable *gpu_programs; /* by the module's address */

    /* Each of these belongs to the file of its name. */
    struct op_names *op_names;
    struct op_runs *op_runs;
    struct statements *statements;
    struct attribution *attribution;
    struct inference *inference;
};

struct resolved_process *resolved_process_new(const struct resolver_context *context, pid_t pid);
void resolved_process_free(struct resolved_process *process);
void resolved_process_learn(struct resolved_process *process, const struct runtime_facts *facts);

/* Until the end of its scope, such a variable books the time as reading, which will not recur. */
struct reading_timer {
    struct resolver_costs *costs;
    uint64_t began;
};

struct reading_timer reading_begin(const struct resolved_process *process);
void reading_end(const struct reading_timer *timer);
#define BOOK_AS_READING(process)                                                                   \
    __attribute__((cleanup(reading_end), unused)) struct reading_timer timer_ =                    \
        reading_begin(process)

/* Looks for libraries that have been loaded, and kernels that they have generated. */
void resolved_process_read_code(struct resolved_process *process);

/* The kernel of XLA's that begins at that address, or NULL. */
struct function *resolved_process_kernel_at(struct resolved_process *process, uint64_t address);

/* Whether the process has freed no module and no generated code since the present event. Ask after
 * reading its memory: if so, what was read is what was there at the event. */
bool resolved_process_is_unchanged(const struct resolved_process *process);

/* `entry` is that of an object that was freed, or 0 if one was added. */
void resolved_process_jit_changed(struct resolved_process *process, uint64_t entry);

void resolved_process_module_freed(struct resolved_process *process, uint32_t id);

/* Forgets all that an event which was lost could have put out of date. */
void resolved_process_forget(struct resolved_process *process);

/* The id of the frame's definition. */
uint32_t resolved_process_python_frame(struct resolved_process *process,
                                       const struct python_frame *frame);

/* The same for a frame that is known by its names. `caller` is as for define_traced_frame(). */
uint32_t resolved_process_define_line(struct resolved_process *process, const char *function,
                                      const char *file, uint32_t line, uint32_t caller);

/* Its function's qualified name, or NULL. */
const char *resolved_process_python_function(struct resolved_process *process,
                                             const struct python_frame *frame);

/* The CUDA plugin's id for the module at that address, plus 1; or 0. */
uint32_t resolved_process_gpu_program(struct resolved_process *process, uint64_t module);
