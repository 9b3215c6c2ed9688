#include "frameworks/xla/hlo_registry.h"

#include "frameworks/xla/cxx.h"

#define MANAGER_WORDS 8
#define MODULE_NAME 8
#define MAX_MODULE_ID (1U << 28)
#define MAX_TABLE_BYTES (64U << 20)
#define WORDS_PER_READ 2048

/* The table is an open hash map. Its end is taken to be where this many bytes hold no entry. */
#define MAX_EMPTY_BYTES (128U << 10)

/* An entry is an int id and then a shared_ptr to the module. */
static void scan(const struct xla_view *view, uint64_t start, uint32_t id, size_t most,
                 GArray *found)
{
    uint64_t words[WORDS_PER_READ + 2];
    uint64_t last = start;

    for (uint64_t at = start; at - start < MAX_TABLE_BYTES && at - last < MAX_EMPTY_BYTES;
         at += WORDS_PER_READ * sizeof(*words)) {
        size_t size = memory_read_some(view->memory, at, words, sizeof(words));

        for (size_t i = 0; i < WORDS_PER_READ; i++) {
            struct hlo_registration entry = {words[i + 1], (uint32_t)words[i]};

            if (entry.id >= MAX_MODULE_ID || !is_pointer(entry.module) || !is_pointer(words[i + 2]))
                continue;
            if (id != HLO_ANY_ID && entry.id != id) {
                last = at; /* a look at each module would make one search as slow as a full list */
            } else if (xla_is_a(view, entry.module, JAXLIB_MODULE_VTABLE)) {
                g_array_append_val(found, entry);
                last = at;
                if (found->len == most)
                    return;
            }
        }
        if (size < sizeof(words))
            return;
    }
}

static GArray *list_table(const struct xla_view *view, uint64_t start, uint32_t id)
{
    GArray *found = g_array_new(false, false, sizeof(struct hlo_registration));

    /* A search by id would take much of any heap for a table. */
    scan(view, start, HLO_ANY_ID, 1, found);
    if (found->len > 0)
        scan(view, start, id, id == HLO_ANY_ID ? SIZE_MAX : 1, g_array_set_size(found, 0));
    return found;
}

/* The map points to its control bytes, or to its slots just after them, or to both. Its size shares
 * a word with a random seed, which from 128 modules on looks like a pointer too. */
GArray *hlo_registry_list(const struct xla_view *view, uint32_t id)
{
    GArray *longest = g_array_new(false, false, sizeof(struct hlo_registration));
    uint64_t manager = memory_word(view->memory, xla_address(view, JAXLIB_MODULE_REGISTRY));
    uint64_t words[MANAGER_WORDS];

    memory_read_some(view->memory, manager, words, sizeof(words));
    for (size_t i = 0; i < MANAGER_WORDS && (id == HLO_ANY_ID || longest->len == 0); i++) {
        uint64_t start = words[i] & ~UINT64_C(7);
        g_autoptr(GArray) found =
            is_pointer(start) && start >> 24 ? list_table(view, start, id) : NULL;

        if (found && found->len > longest->len) {
            g_array_unref(longest);
            longest = g_steal_pointer(&found);
        }
    }
    return longest;
}

/* The table keeps freed entries' bytes, and ids count up. */
GHashTable *hlo_registry_ids(const struct xla_view *view)
{
    g_autoptr(GArray) entries = hlo_registry_list(view, HLO_ANY_ID);
    GHashTable *ids = g_hash_table_new(NULL, NULL);

    for (size_t i = 0; i < entries->len; i++) {
        const struct hlo_registration *entry = &g_array_index(entries, struct hlo_registration, i);
        void *module = GSIZE_TO_POINTER(entry->module);

        if (entry->id >= GPOINTER_TO_UINT(g_hash_table_lookup(ids, module)))
            g_hash_table_insert(ids, module, GUINT_TO_POINTER(entry->id));
    }
    return ids;
}

bool hlo_read_module_name(const struct xla_view *view, uint64_t module, char *name)
{
    return xla_is_a(view, module, JAXLIB_MODULE_VTABLE) &&
           cxx_read_string(view->memory, xla_has_libcxx(view), module + MODULE_NAME, name);
}
