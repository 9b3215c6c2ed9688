/* Copies a module's instructions out of a running job. */
#pragma once

#include "frameworks/xla/modules/hlo_layout.h"
#include "hlo/module.h"

/* Reads all of the module or none. The caller must make sure that it was not freed meanwhile. */
struct hlo_module *hlo_module_read(const struct xla_view *view, uint64_t address,
                                   size_t max_instructions, GError **error);
