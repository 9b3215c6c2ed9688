/* Estimates an instruction's work from its kind and its shapes. Only ratios mean something: they
 * divide a fused op's time among its members. */
#pragma once

#include "hlo/instruction.h"

/* One term of a matrix product, which keeps its operands in registers. */
#define HLO_WORK_OF_PRODUCT 0.25

/* In additions. `name` is an opcode, a primitive of JAX's, or an instruction named after one. */
double hlo_work_per_element(const char *name);

double hlo_work(const struct hlo_instruction *instruction);

/* What an op reads and writes, as XLA's cost analysis counts it; 0 if that is unknown. */
double hlo_bytes_accessed(const struct hlo_module *module,
                          const struct hlo_instruction *instruction);
