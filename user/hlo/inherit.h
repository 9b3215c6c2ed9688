/* Gives a scope and a line to the instructions that XLA made itself, or whose metadata it dropped.
 *
 * Such an instruction takes them from a donor: the nearest instruction that uses its result, or
 * else the nearest that it uses, or else the loop or call that holds it, or else the jitted
 * function. A copy of what a loop carries belongs to that loop. */
#pragma once

#include "hlo/instruction.h"

/* Sets each instruction's `donor`, which for one with a scope of its own is itself. */
void hlo_inherit(const struct hlo_module *module);

/* Its own origin, with what that lacks taken from its donor. */
struct hlo_origin hlo_inherited_origin(const struct hlo_instruction *instruction);
