/* Records what is live at a module's peak, by XLA's own plan. */
#pragma once

#include "frameworks/xla/xla_process.h"
#include "hlo/instruction.h"

/* `executable` is the module's CpuExecutable, and `program` is as for an op. */
void peak_buffers_write(struct xla_process *process, uint64_t executable, uint32_t program,
                        const struct hlo_module *module);
