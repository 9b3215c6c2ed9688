/* Finds the HloModule that a thunk belongs to.
 *
 * A thunk has its module's name and id. But names repeat, and a thunk from the persistent cache has
 * the id that its module had in the process that stored it. So the module is the one whose
 * executable holds the thunk. Where executables cannot be listed, name and id must do. */
#pragma once

#include "frameworks/xla/executables/executables.h"
#include "frameworks/xla/modules/hlo_registry.h"
#include "frameworks/xla/modules/thunk.h"

struct module_index;

struct module_index *module_index_new(void);
void module_index_free(struct module_index *index);

/* The last is for when it is not known what has been made or freed. */
void module_index_note_made(struct module_index *index);
void module_index_note_freed(struct module_index *index, uint32_t id);
void module_index_expire(struct module_index *index);

struct module_place {
    struct hlo_registration entry; /* its `module` is 0 if none, or several, could be it */
    bool is_from_cache;
    uint64_t executable; /* or 0 */
};

/* `address` is the thunk's, and `module_offset` is as for executables_list(). */
struct module_place module_index_find(struct module_index *index, const struct xla_view *view,
                                      const struct cpython_view *python, uint32_t module_offset,
                                      uint64_t address, const struct thunk *thunk);

/* Changes when the process gets a new executable. */
uint64_t module_index_mark(struct module_index *index, const struct xla_view *view,
                           const struct cpython_view *python, uint32_t module_offset);
