/* Writes the definition of an op: its names and shapes, and where each part of its work came from.
 */
#pragma once

#include "resolve/subject.h"
#include "runtime/hlo.h"
#include "runtime/thunk.h"

/* Returns a new id each time. `module` and `instruction` are NULL if they could not be read. */
uint32_t op_records_write(struct subject *subject, const struct thunk *thunk, uint32_t program,
                          const struct hlo_module *module,
                          const struct hlo_instruction *instruction);
