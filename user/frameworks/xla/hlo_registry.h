/* XLA's table of live modules (XlaDebugInfoManager). */
#pragma once

#include "frameworks/xla/xla_view.h"

struct hlo_registration {
    uint64_t module; /* an HloModule */
    uint32_t id;
};

/* A GArray of struct hlo_registration. It can also hold modules that have been freed: the table's
 * empty slots keep their bytes, and its own record of them changes with each Abseil. */
#define HLO_ANY_ID UINT32_MAX
GArray *hlo_registry_list(const struct xla_view *view, uint32_t id);

/* The id of each module, by its address. */
GHashTable *hlo_registry_ids(const struct xla_view *view);

/* `name` has room for CXX_MAX_STRING bytes and a NUL. */
bool hlo_read_module_name(const struct xla_view *view, uint64_t module, char *name);
