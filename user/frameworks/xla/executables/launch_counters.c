#include "frameworks/xla/executables/launch_counters.h"

#include "frameworks/xla/cxx.h"
#include "frameworks/xla/executables/executables.h"
#include "frameworks/xla/executables/gpu_executables.h"
#include "frameworks/xla/modules/hlo_registry.h"

#define MAX_NAMES 8
#define MAX_COUNTERS 500000
#define LEAST_LAUNCH_NS 100 /* a counter that moves faster is another, at the same address */

struct counter {
    uint32_t value;
    uint32_t program;
    GPtrArray *modules;
    uint64_t listed_in; /* the last listing that had one of its executables */
    bool is_elsewhere;  /* on a back end whose modules cannot be named this way */
    bool has_moved;
};

struct launch_counters {
    struct executable_finder finder;
    uint32_t module_offset;
    struct xla_view plugin; /* `symbols` is NULL if there is none */
    struct gpu_executable_finder gpu_finder;
    uint32_t gpu_module_offset;
    GHashTable *by_key;
    GArray *clients; /* as of the last listing, or NULL */
    uint64_t newest;
    uint64_t listings;
    uint64_t read_at; /* 0 before the first reading */
    GArray *found;
};

static void free_counter(void *counter)
{
    g_ptr_array_unref(((struct counter *)counter)->modules);
    g_free(counter);
}

struct launch_counters *launch_counters_new(uint32_t module_offset)
{
    struct launch_counters *counters = g_new0(struct launch_counters, 1);

    counters->module_offset = module_offset;
    counters->by_key = g_hash_table_new_full(NULL, NULL, NULL, free_counter);
    counters->found = g_array_new(false, false, sizeof(struct counted));
    return counters;
}

void launch_counters_free(struct launch_counters *counters)
{
    if (!counters)
        return;
    g_hash_table_unref(counters->by_key);
    g_clear_pointer(&counters->clients, g_array_unref);
    g_array_unref(counters->found);
    g_free(counters);
}

void launch_counters_add_plugin(struct launch_counters *counters, const struct xla_view *plugin,
                                uint32_t module_offset)
{
    counters->plugin = *plugin;
    counters->gpu_module_offset = module_offset;
}

/* NULL once there are too many. */
static struct counter *add_counter(struct launch_counters *counters, uint64_t key, uint32_t value)
{
    if (g_hash_table_size(counters->by_key) >= MAX_COUNTERS)
        return NULL;

    struct counter *counter = g_new(struct counter, 1);
    *counter = (struct counter){value, .modules = g_ptr_array_new_with_free_func(g_free)};
    g_hash_table_insert(counters->by_key, GSIZE_TO_POINTER(key), counter);
    return counter;
}

static struct counter *get_counter(struct launch_counters *counters, uint64_t key)
{
    struct counter *counter = g_hash_table_lookup(counters->by_key, GSIZE_TO_POINTER(key));

    return counter ? counter : add_counter(counters, key, (uint32_t)key);
}

static void name_counter(struct launch_counters *counters, struct counter *counter,
                         const struct xla_view *view, const GArray *executables,
                         const struct executable *executable, GHashTable *ids)
{
    const struct xla_view *plugin = &counters->plugin;
    uint64_t on_gpu = plugin->symbols && !executable->compiled && counter->modules->len < MAX_NAMES
                          ? gpu_executable_find(&counters->gpu_finder, view, plugin, executables,
                                                executable->handle)
                          : 0;
    uint64_t module = on_gpu ? memory_word(plugin->memory, on_gpu + counters->gpu_module_offset)
                             : executable->module;
    char name[CXX_MAX_STRING + 1];
    void *id;

    counter->is_elsewhere = !executable->compiled && !on_gpu && counter->modules->len == 0;
    if (!hlo_read_module_name(on_gpu ? plugin : view, module, name))
        return;

    uint32_t program =
        g_hash_table_lookup_extended(ids, GSIZE_TO_POINTER(executable->module), NULL, &id)
            ? GPOINTER_TO_UINT(id) + 1
            : 0;
    counter->program = counter->modules->len == 0 || counter->program == program ? program : 0;
    if (counter->modules->len < MAX_NAMES &&
        !g_ptr_array_find_with_equal_func(counter->modules, name, g_str_equal, NULL))
        g_ptr_array_add(counter->modules, g_strdup(name));
}

static GArray *list(struct launch_counters *counters, const struct xla_view *view,
                    const struct cpython_view *python)
{
    g_clear_pointer(&counters->clients, g_array_unref);
    counters->clients = executables_list_clients(&counters->finder, view, python);
    if (!counters->clients)
        return NULL;

    GArray *executables =
        executables_list(&counters->finder, view, python, counters->module_offset);
    counters->newest = executables && executables->len > 0 && counters->clients->len == 1
                           ? g_array_index(executables, struct executable, 0).address
                           : executables_newest(&counters->finder, view, counters->clients);
    counters->listings++;
    return executables;
}

static void report(struct launch_counters *counters, struct counter *counter, uint32_t value,
                   bool is_partial)
{
    struct counted counted = {value - counter->value, counter->modules, counter->program,
                              is_partial};

    counter->value = value;
    if (!counters->read_at || counter->is_elsewhere || (!counted.launches && !is_partial))
        return;
    counter->has_moved |= counted.launches > 0;
    g_array_append_val(counters->found, counted);
}

static bool name_shared_counters(struct launch_counters *counters, const struct xla_view *view,
                                 const struct cpython_view *python)
{
    g_autoptr(GArray) executables = list(counters, view, python);
    g_autoptr(GHashTable) ids = executables ? hlo_registry_ids(view) : NULL;

    for (size_t i = 0; executables && i < executables->len; i++) {
        const struct executable *executable = &g_array_index(executables, struct executable, i);
        uint64_t key = memory_word(view->memory, executable->launch_id);
        struct counter *counter = key ? get_counter(counters, key) : NULL;

        if (counter)
            name_counter(counters, counter, view, executables, executable, ids);
    }
    return executables;
}

static bool needs_names(struct launch_counters *counters, const struct xla_view *view,
                        const GArray *slots)
{
    bool any_moved = false;

    for (size_t i = 0; i < slots->len; i++) {
        const struct absl_slot *slot = &g_array_index(slots, struct absl_slot, i);
        const struct counter *counter = get_counter(counters, slot->key);

        if (!counter || counter->value == (uint32_t)slot->value)
            continue;
        if (counter->modules->len == 0 && !counter->is_elsewhere)
            return true;
        any_moved = true;
    }
    return any_moved &&
           (!counters->clients ||
            counters->newest != executables_newest(&counters->finder, view, counters->clients));
}

/* The table is made at the first launch. */
static bool read_shared(struct launch_counters *counters, const struct xla_view *view,
                        const struct cpython_view *python)
{
    uint64_t table;

    if (!view->memory->read(view->memory, xla_address(view, JAXLIB_LAUNCH_COUNTERS), &table,
                            sizeof(table)))
        return false;
    if (!table)
        return true;

    g_autoptr(GArray) slots = absl_read_map(view->memory, table);
    bool is_naming = slots && needs_names(counters, view, slots);
    if (!slots || (is_naming && !name_shared_counters(counters, view, python)))
        return false;

    /* Naming takes milliseconds, and a reading stands for the moment at which it ends. */
    g_autoptr(GArray) fresh = is_naming ? absl_read_map(view->memory, table) : NULL;
    if (fresh && fresh->len == slots->len) {
        g_array_unref(slots);
        slots = g_steal_pointer(&fresh);
    }
    for (size_t i = 0; i < slots->len; i++) {
        const struct absl_slot *slot = &g_array_index(slots, struct absl_slot, i);
        struct counter *counter = get_counter(counters, slot->key);

        if (counter)
            report(counters, counter, (uint32_t)slot->value, false);
    }
    return true;
}

static gboolean is_gone(void *key, void *counter, void *counters)
{
    return ((struct counter *)counter)->listed_in < ((struct launch_counters *)counters)->listings;
}

/* A freed executable may have been launched after the reading before. */
static void report_if_gone(void *key, void *data, void *counters)
{
    struct counter *counter = data;

    if (is_gone(key, counter, counters) && counter->has_moved)
        report(counters, counter, counter->value, true);
}

static bool read_own(struct launch_counters *counters, const struct xla_view *view,
                     const struct cpython_view *python, uint64_t now)
{
    g_hash_table_foreach_remove(counters->by_key, is_gone, counters);

    g_autoptr(GArray) executables = list(counters, view, python);
    g_autoptr(GHashTable) ids = NULL;
    if (!executables) {
        counters->listings -= counters->clients != NULL;
        return false;
    }

    for (size_t i = 0; i < executables->len; i++) {
        const struct executable *executable = &g_array_index(executables, struct executable, i);
        uint64_t key = executable->address ^ executable->module << 16;
        struct counter *counter = g_hash_table_lookup(counters->by_key, GSIZE_TO_POINTER(key));
        uint32_t value;

        if (!executable->launch_id ||
            !view->memory->read(view->memory, executable->launch_id, &value, sizeof(value)))
            continue;

        bool is_new =
            !counter || value - counter->value > (now - counters->read_at) / LEAST_LAUNCH_NS;
        if (is_new && !(counter = add_counter(counters, key, value)))
            continue;
        if (is_new)
            name_counter(counters, counter, view, executables, executable,
                         ids ? ids : (ids = hlo_registry_ids(view)));
        counter->listed_in = counters->listings;
        report(counters, counter, value, is_new);
    }
    g_hash_table_foreach(counters->by_key, report_if_gone, counters);
    return true;
}

GArray *launch_counters_read(struct launch_counters *counters, const struct xla_view *view,
                             const struct cpython_view *python, uint64_t now)
{
    g_array_set_size(counters->found, 0);
    if (xla_address(view, JAXLIB_LAUNCH_COUNTERS) ? !read_shared(counters, view, python)
                                                  : !read_own(counters, view, python, now))
        return NULL;
    counters->read_at = now;
    return counters->found;
}

bool launch_counters_have_ended(struct launch_counters *counters, const struct xla_view *view,
                                const struct cpython_view *python)
{
    g_autoptr(GArray) clients =
        counters->finder.head ? executables_list_clients(&counters->finder, view, python) : NULL;

    return clients && clients->len == 0;
}
