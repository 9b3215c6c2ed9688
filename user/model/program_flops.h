/* Counts the arithmetic in matrix products and convolutions, XLA's own and its libraries'. */
#pragma once

#include "hlo.pb-c.h"

/* A multiplication and an addition for each term of each output element, padding included. 0 for
 * any other kind of instruction. */
double instruction_flops(const Hlo__Computation *computation, const Hlo__Instruction *instruction);
