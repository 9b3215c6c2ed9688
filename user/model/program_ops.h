/* What a fetched module says about its instructions. It is parsed when it is first asked. */
#pragma once

#include "model/programs.h"

/* In an instruction's matrix products and convolutions, those fused into it included. */
double program_flops(struct program *program, const char *instruction);

/* NULL if there is no such instruction. */
struct op *program_op(struct program *program, struct catalog *catalog, const char *instruction);

/* The fusion that a GPU kernel is named after. NULL if another looks the same: XLA would run that
 * one kernel for both. */
const struct op *program_op_of_kernel(struct program *program, struct catalog *catalog,
                                      const char *kernel);
