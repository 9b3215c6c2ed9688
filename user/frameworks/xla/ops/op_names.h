/* From the address of a thunk to the id of its op in the capture. A module is read when one of its
 * ops is first met. */
#pragma once

#include "frameworks/xla/xla_process.h"

struct op_names *op_names_new(void);
void op_names_free(struct op_names *names);

/* 0 if no thunk is there, or if we cannot be sure that it was there at the present event. */
uint32_t op_names_find(struct xla_process *process, uint64_t thunk);

/* g_str_hash() of the name of the module that the op is in. */
guint op_names_module(const struct op_names *names, uint32_t op);

/* The generated code of an op that is running, or NULL. */
struct function *op_names_kernel(struct xla_process *process, uint32_t op);

/* Adds an op that works in the pool to the process's peers. Unless it has a kernel of its own, so
 * are the ops that look just like it, whether or not they have been met. */
void op_names_add_peers(struct xla_process *process, uint32_t op, const struct function *kernel);

/* NULL if it has been forgotten. */
const char *op_names_name(const struct op_names *names, uint32_t op);

/* Gives a notice if the HloModule at this address, which has just run, has no ops.
 * `only_copies` is what the probe saw of its thunks. */
void op_names_check_module(struct xla_process *process, uint64_t module, const char *name,
                           bool only_copies);

void op_names_module_made(struct op_names *names);

/* Changes when the process gets a new executable. */
uint64_t op_names_mark(const struct xla_process *process);

void op_names_module_freed(struct op_names *names, uint32_t id);
void op_names_forget(struct op_names *names);
