#include "frameworks/xla/modules/hlo_registry.h"

#include "frameworks/xla/cxx.h"

#define MANAGER_WORDS 8
#define MODULE_NAME 8
#define MAX_MODULE_ID (1U << 28)
#define MAX_TABLE_BYTES (64U << 20)
#define MAX_ENTRIES (1U << 21)
#define WORDS_PER_READ 2048
#define MODULE_INTS 1024 /* its id lies among these: about 2.7 KB in, after a random generator */
#define ENOUGH_VOTES 16
#define LEAST_BLOCK 32
#define NOT_IN_HEADER 0xa /* bits that neither a size nor the flags of a small block have */

/* The table is an open hash map. Its end is taken to be where this many bytes hold no entry. */
#define MAX_EMPTY_BYTES (128U << 10)

/* An entry is an int id and then a shared_ptr to the module. */
static void scan(const struct xla_view *view, uint64_t start, GArray *found)
{
    uint64_t words[WORDS_PER_READ + 2];
    uint64_t last = start;

    for (uint64_t at = start;
         at - start < MAX_TABLE_BYTES && at - last < MAX_EMPTY_BYTES && found->len < MAX_ENTRIES;
         at += WORDS_PER_READ * sizeof(*words)) {
        size_t size = memory_read_some(view->memory, at, words, sizeof(words));

        for (size_t i = 0; i < WORDS_PER_READ; i++) {
            struct hlo_registration entry = {words[i + 1], (uint32_t)words[i]};

            if (entry.id < MAX_MODULE_ID && is_pointer(entry.module) && is_pointer(words[i + 2]) &&
                xla_is_a(view, entry.module, JAXLIB_MODULE_VTABLE)) {
                g_array_append_val(found, entry);
                last = at;
            }
        }
        if (size < sizeof(words))
            break;
    }
}

static int compare_entries(const void *left, const void *right)
{
    const struct hlo_registration *a = left;
    const struct hlo_registration *b = right;

    return a->module != b->module ? (a->module > b->module) - (a->module < b->module)
                                  : (a->id > b->id) - (a->id < b->id);
}

/* The map points to its control bytes, or to its slots just after them, or to both. Its size shares
 * a word with a random seed, which from 128 modules on looks like a pointer too. A word that is not
 * the map's can lead to more false entries than the map has true ones, so all are kept. */
static GArray *list_entries(const struct xla_view *view)
{
    GArray *entries = g_array_new(false, false, sizeof(struct hlo_registration));
    uint64_t manager = memory_word(view->memory, xla_address(view, JAXLIB_MODULE_REGISTRY));
    uint64_t words[MANAGER_WORDS];
    guint kept = 0;

    memory_read_some(view->memory, manager, words, sizeof(words));
    for (size_t i = 0; i < MANAGER_WORDS; i++) {
        uint64_t start = words[i] & ~UINT64_C(7);

        if (is_pointer(start) && start >> 24)
            scan(view, start, entries);
    }
    g_array_sort(entries, compare_entries);
    for (guint i = 0; i < entries->len; i++) {
        struct hlo_registration *all = (void *)entries->data;

        if (kept == 0 || compare_entries(&all[kept - 1], &all[i]) != 0)
            all[kept++] = all[i];
    }
    return g_array_set_size(entries, kept);
}

/* A module holds its own id. That is where the most different ids are found, so each vote is one
 * id. Returns the highest count. */
static unsigned vote_on_id_place(struct memory *memory, const GArray *entries,
                                 unsigned votes[MODULE_INTS])
{
    g_autoptr(GHashTable) cast = g_hash_table_new(NULL, NULL);
    uint32_t ints[MODULE_INTS];
    unsigned most = 0;

    for (size_t i = 0; i < entries->len && most < ENOUGH_VOTES; i++) {
        const struct hlo_registration *entry = &g_array_index(entries, struct hlo_registration, i);

        memory_read_some(memory, entry->module, ints, sizeof(ints));
        for (size_t at = 0; at < MODULE_INTS; at++) {
            if (ints[at] == entry->id &&
                g_hash_table_add(cast, GSIZE_TO_POINTER(at << 32 | entry->id)))
                votes[at]++;
            most = MAX(most, votes[at]);
        }
    }
    return most;
}

static bool holds_its_id(struct memory *memory, const struct hlo_registration *entry,
                         const unsigned votes[MODULE_INTS], unsigned most)
{
    for (size_t at = 0; at < MODULE_INTS; at++)
        if (votes[at] == most && memory_u32(memory, entry->module + 4 * at) == entry->id)
            return true;
    return false;
}

/* For where the vote leaves a doubt, as it does with one module. Most false ids are 0 or the header
 * of one of malloc's blocks. Of the others, the newer entry has the higher id. */
static uint64_t likelihood(uint32_t id)
{
    bool may_be_header = id >= LEAST_BLOCK && !(id & NOT_IN_HEADER);

    return id && !may_be_header ? (uint64_t)MAX_MODULE_ID + id : id;
}

GHashTable *hlo_registry_choose_ids(struct memory *memory, const GArray *entries)
{
    GHashTable *ids = g_hash_table_new(NULL, NULL);
    unsigned votes[MODULE_INTS] = {0};
    unsigned most = vote_on_id_place(memory, entries, votes);
    g_autoptr(GHashTable) confirmed = g_hash_table_new(NULL, NULL);

    for (size_t i = 0; i < entries->len; i++) {
        const struct hlo_registration *entry = &g_array_index(entries, struct hlo_registration, i);
        void *module = GSIZE_TO_POINTER(entry->module);
        bool is_held = most > 0 && holds_its_id(memory, entry, votes, most);
        bool is_first_held = is_held && g_hash_table_add(confirmed, module);

        if (is_first_held || ((is_held || !g_hash_table_contains(confirmed, module)) &&
                              likelihood(entry->id) >=
                                  likelihood(GPOINTER_TO_UINT(g_hash_table_lookup(ids, module)))))
            g_hash_table_insert(ids, module, GUINT_TO_POINTER(entry->id));
    }
    return ids;
}

uint32_t hlo_registry_id_offset(struct memory *memory, GHashTable *ids)
{
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(struct hlo_registration));
    unsigned votes[MODULE_INTS] = {0};
    GHashTableIter iterator;
    uint32_t offset = 0;
    void *module;
    void *id;

    g_hash_table_iter_init(&iterator, ids);
    while (g_hash_table_iter_next(&iterator, &module, &id))
        g_array_append_vals(
            entries, &(struct hlo_registration){GPOINTER_TO_SIZE(module), GPOINTER_TO_UINT(id)}, 1);
    if (entries->len < ENOUGH_VOTES || vote_on_id_place(memory, entries, votes) < ENOUGH_VOTES)
        return 0;
    for (uint32_t at = 0; at < MODULE_INTS; at++) {
        if (votes[at] == ENOUGH_VOTES && offset)
            return 0;
        offset = votes[at] == ENOUGH_VOTES ? 4 * at : offset;
    }
    return offset;
}

GHashTable *hlo_registry_ids(const struct xla_view *view)
{
    g_autoptr(GArray) entries = list_entries(view);

    return hlo_registry_choose_ids(view->memory, entries);
}

bool hlo_read_module_name(const struct xla_view *view, uint64_t module, char *name)
{
    return xla_is_a(view, module, JAXLIB_MODULE_VTABLE) &&
           cxx_read_string(view->memory, xla_has_libcxx(view), module + MODULE_NAME, name);
}
