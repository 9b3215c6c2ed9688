/* XLA's table of live modules (XlaDebugInfoManager). */
#pragma once

#include "frameworks/xla/xla_view.h"

struct hlo_registration {
    uint64_t module; /* an HloModule */
    uint32_t id;
};

/* The id of each module, by its address. */
GHashTable *hlo_registry_ids(const struct xla_view *view);

/* The same, from a GArray of the struct hlo_registrations that a search has found. Not all of those
 * are true. The table's empty slots keep their bytes, and since its own record of them changes with
 * each Abseil, the search runs on into the heap, where any word may lie before a module's address.
 */
GHashTable *hlo_registry_choose_ids(struct memory *memory, const GArray *entries);

/* Where a module holds its own id, going by those ids. 0 if they are too few to tell. */
uint32_t hlo_registry_id_offset(struct memory *memory, GHashTable *ids);

/* `name` has room for CXX_MAX_STRING bytes and a NUL. */
bool hlo_read_module_name(const struct xla_view *view, uint64_t module, char *name);
