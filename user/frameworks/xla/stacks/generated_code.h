/* The kernels that XLA and oneDNN have generated in a job. The first three are as in struct
 * code_generator. */
#pragma once

#include "frameworks/xla/xla_process.h"

struct image *generated_code_find(void *state, uint64_t address);
void generated_code_look(void *state, bool thoroughly);
const struct place *generated_code_guess(void *state, uint64_t address);

/* The kernel of XLA's that begins at that address, or NULL. */
struct function *generated_kernel_at(struct xla_process *process, uint64_t address);

/* For a process that is not being recorded. */
void generated_code_visit(const struct xla_facts *facts, struct memory *memory,
                          void (*visit)(void *context, const struct image *image), void *context);
