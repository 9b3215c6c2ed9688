#include "frameworks/xla/modules/module_index.h"

#define MAX_PAGES (1U << 18)
#define FEW_NEW 4

struct candidate {
    struct hlo_registration entry;
    uint64_t executable; /* or 0 */
    uint32_t thunks_id;  /* the module id that its thunks have */
    bool has_thunks_id;
    GHashTable *thunks; /* NULL until they are needed */
    GPtrArray *namesakes;
};

struct module_index {
    struct executable_finder finder;
    GArray *clients;     /* or NULL */
    GHashTable *by_name; /* to a GPtrArray of struct candidate; NULL when it has expired */
    GHashTable *by_id;
    uint32_t id_offset; /* in a module; or 0, and then each change takes a new index */
    bool is_behind;
};

static void free_candidate(void *candidate)
{
    g_clear_pointer(&((struct candidate *)candidate)->thunks, g_hash_table_unref);
    g_free(candidate);
}

struct module_index *module_index_new(void)
{
    struct module_index *index = g_new0(struct module_index, 1);

    index->by_id = g_hash_table_new(NULL, NULL);
    return index;
}

void module_index_expire(struct module_index *index)
{
    g_clear_pointer(&index->by_name, g_hash_table_unref);
    g_hash_table_remove_all(index->by_id);
}

void module_index_note_made(struct module_index *index)
{
    index->is_behind = true;
    if (!index->id_offset)
        module_index_expire(index);
}

void module_index_note_freed(struct module_index *index, uint32_t id)
{
    struct candidate *candidate = g_hash_table_lookup(index->by_id, GUINT_TO_POINTER(id));

    g_hash_table_remove(index->by_id, GUINT_TO_POINTER(id));
    if (candidate)
        g_ptr_array_remove_fast(candidate->namesakes, candidate);
    module_index_note_made(index);
}

void module_index_free(struct module_index *index)
{
    module_index_expire(index);
    g_hash_table_unref(index->by_id);
    g_clear_pointer(&index->clients, g_array_unref);
    g_free(index);
}

static void add_candidate(struct module_index *index, const struct xla_view *view,
                          struct candidate candidate)
{
    char name[CXX_MAX_STRING + 1];

    if (!hlo_read_module_name(view, candidate.entry.module, name))
        return;

    candidate.namesakes = g_hash_table_lookup(index->by_name, name);
    if (!candidate.namesakes) {
        candidate.namesakes = g_ptr_array_new_with_free_func(free_candidate);
        g_hash_table_insert(index->by_name, g_strdup(name), candidate.namesakes);
    }

    struct candidate *copy = g_memdup2(&candidate, sizeof(candidate));
    g_ptr_array_add(candidate.namesakes, copy);
    g_hash_table_insert(index->by_id, GUINT_TO_POINTER(candidate.entry.id), copy);
}

static void build(struct module_index *index, const struct xla_view *uncached,
                  const struct cpython_view *python, uint32_t module_offset)
{
    g_autoptr(GArray) executables =
        executables_list(&index->finder, uncached, python, module_offset);
    g_autofree struct memory *cache = memory_cache_new(uncached->memory, MAX_PAGES);
    const struct xla_view *view = &(struct xla_view){cache, uncached->symbols, uncached->bias};
    g_autoptr(GHashTable) owners = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) ids = hlo_registry_ids(view);
    GHashTableIter iterator;
    void *module;
    void *id;

    for (size_t i = 0; executables && i < executables->len; i++) {
        const struct executable *executable = &g_array_index(executables, struct executable, i);

        g_hash_table_insert(owners, GSIZE_TO_POINTER(executable->module),
                            GSIZE_TO_POINTER(executable->compiled));
    }
    index->by_name =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    index->is_behind = false;
    index->id_offset = executables ? hlo_registry_id_offset(cache, ids) : 0;
    g_hash_table_iter_init(&iterator, ids);
    while (g_hash_table_iter_next(&iterator, &module, &id))
        add_candidate(index, view,
                      (struct candidate){{GPOINTER_TO_SIZE(module), GPOINTER_TO_UINT(id)},
                                         GPOINTER_TO_SIZE(g_hash_table_lookup(owners, module))});
}

static void adopt(struct candidate *candidate, uint64_t executable)
{
    candidate->executable = executable;
    candidate->has_thunks_id = false;
    g_clear_pointer(&candidate->thunks, g_hash_table_unref);
}

/* Returns whether the oldest of them was known. A module is registered before it has an executable.
 */
static bool add_newest(struct module_index *index, const struct xla_view *view,
                       const GArray *newest)
{
    bool was_known = false;

    for (size_t i = 0; i < newest->len; i++) {
        const struct executable *executable = &g_array_index(newest, struct executable, i);
        uint32_t id = memory_u32(view->memory, executable->module + index->id_offset);
        struct candidate *known = g_hash_table_lookup(index->by_id, GUINT_TO_POINTER(id));

        was_known = known && known->entry.module == executable->module && known->executable;
        if (!known && executable->module)
            add_candidate(index, view,
                          (struct candidate){{executable->module, id}, executable->compiled});
        else if (known && known->entry.module == executable->module && !known->executable)
            adopt(known, executable->compiled);
    }
    return was_known;
}

/* JAX lists its executables with the newest first, so this takes no longer for a job with many. */
static void catch_up(struct module_index *index, const struct xla_view *view,
                     const struct cpython_view *python, uint32_t module_offset)
{
    for (size_t most = FEW_NEW; index->is_behind; most *= FEW_NEW) {
        g_autoptr(GArray) newest =
            executables_list_newest(&index->finder, view, python, module_offset, most);

        if (!newest)
            return;
        index->is_behind = !add_newest(index, view, newest) && newest->len >= most;
    }
}

static bool has_id(struct candidate *candidate, const struct xla_view *view, uint32_t id)
{
    if (!candidate->has_thunks_id) {
        g_autofree struct memory *cache = memory_cache_new(view->memory, MAX_PAGES);
        const struct xla_view cached = {cache, view->symbols, view->bias};
        struct thunk first;

        candidate->has_thunks_id = true;
        candidate->thunks_id =
            candidate->executable &&
                    thunk_read(&cached, thunk_of_executable(&cached, candidate->executable), &first)
                ? first.module_id
                : candidate->entry.id;
    }
    return candidate->thunks_id == id;
}

static bool holds(struct candidate *candidate, const struct xla_view *view, uint64_t thunk)
{
    if (!candidate->thunks) {
        g_autofree struct memory *cache = memory_cache_new(view->memory, MAX_PAGES);

        candidate->thunks = g_hash_table_new(NULL, NULL);
        if (candidate->executable)
            thunks_collect(&(struct xla_view){cache, view->symbols, view->bias},
                           candidate->executable, candidate->thunks);
    }
    return g_hash_table_contains(candidate->thunks, GSIZE_TO_POINTER(thunk));
}

static const struct candidate *choose(GPtrArray *namesakes, const struct xla_view *view,
                                      uint64_t address, uint32_t id)
{
    g_autoptr(GPtrArray) fitting = g_ptr_array_new();

    for (size_t i = 0; i < namesakes->len; i++) {
        struct candidate *candidate = namesakes->pdata[i];

        if (has_id(candidate, view, id) || (namesakes->len == 1 && !candidate->executable))
            g_ptr_array_add(fitting, candidate);
    }
    if (fitting->len > 1)
        for (guint i = fitting->len; i-- > 0;)
            if (!holds(fitting->pdata[i], view, address))
                g_ptr_array_remove_index_fast(fitting, i);
    return fitting->len == 1 ? fitting->pdata[0] : NULL;
}

struct module_place module_index_find(struct module_index *index, const struct xla_view *view,
                                      const struct cpython_view *python, uint32_t module_offset,
                                      uint64_t address, const struct thunk *thunk)
{
    if (!index->by_name)
        build(index, view, python, module_offset);

    /* JAX lists an executable a little after its compile has ended, so a miss looks again. */
    const struct candidate *found = NULL;
    for (int tries = 0; !found && tries < 2; tries++) {
        index->is_behind |= tries > 0 && index->id_offset;
        catch_up(index, view, python, module_offset);

        GPtrArray *namesakes = g_hash_table_lookup(index->by_name, thunk->module);
        found = namesakes ? choose(namesakes, view, address, thunk->module_id) : NULL;
    }
    return found ? (struct module_place){found->entry, found->entry.id != thunk->module_id,
                                         found->executable}
                 : (struct module_place){0};
}

uint64_t module_index_mark(struct module_index *index, const struct xla_view *view,
                           const struct cpython_view *python, uint32_t module_offset)
{
    if (!index->finder.head) {
        g_autoptr(GArray) newest G_GNUC_UNUSED =
            executables_list_newest(&index->finder, view, python, module_offset, FEW_NEW);
    }
    if (!index->clients && index->finder.head)
        index->clients = executables_list_clients(&index->finder, view, python);
    return index->clients ? executables_newest(&index->finder, view, index->clients) : 0;
}
