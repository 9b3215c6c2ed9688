/* Writes the definition of an op: its names and shapes, and where each part of its work came from.
 */
#pragma once

#include "frameworks/xla/modules/thunk.h"
#include "frameworks/xla/xla_process.h"
#include "hlo/module.h"

/* Returns a new id each time. `module` and `instruction` are NULL if they could not be read. */
uint32_t op_records_write(struct xla_process *process, const struct thunk *thunk, uint32_t program,
                          const struct hlo_module *module,
                          const struct hlo_instruction *instruction);
