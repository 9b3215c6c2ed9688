#include "frameworks/xla/executables/executables.h"

#include <string.h>

#include "frameworks/python/python_modules.h"
#include "frameworks/xla/cxx.h"

#define INSTANCE_OFFSET 16 /* a nanobind instance's distance to its C++ object, or to a pointer */
#define MAX_CLIENTS 16
#define MAX_CLIENT_SIZE 256
#define MAX_NODE_SIZE 1024
#define MAX_HOLDER_SIZE 8192 /* one of them has all the options of the compilation inline */
#define BOXED_OFFSET 16      /* from 0.11 one has its executable in an AsyncValue */
#define MAX_HOPS 6
#define MAX_EXECUTABLES 100000
#define MAX_PAGES (1U << 19)

/* A PyLoadedExecutable begins with its client's Python object and a shared_ptr to the ifrt
 * executable. A few words on come std::optional<std::string> fingerprint_ and the launch id. */
#define NODE_EXECUTABLE 8
#define NODE_FINGERPRINT 24
#define MAX_FINGERPRINT_OFFSET 64

GArray *executables_list_clients(struct executable_finder *finder, const struct xla_view *view,
                                 const struct cpython_view *python)
{
    g_autofree struct memory *cache = memory_cache_new(view->memory, MAX_PAGES);

    if (!finder->globals)
        finder->globals = python_module_globals(view->memory, python, "jax._src.xla_bridge");
    if (!finder->globals)
        return NULL;

    g_autoptr(GArray) backends = python_dict_items(
        cache, python, python_dict_get(cache, python, finder->globals, "_backends"));
    GArray *clients = g_array_new(false, false, sizeof(uint64_t));

    for (size_t i = 0; i < MIN(backends->len, MAX_CLIENTS); i++) {
        uint64_t instance = g_array_index(backends, struct python_item, i).value;
        uint64_t client =
            instance + (uint64_t)(int32_t)memory_u32(cache, instance + INSTANCE_OFFSET);

        if (!xla_is_a(view, client, JAXLIB_CLIENT_VTABLE))
            client = memory_word(cache, client);
        if (xla_is_a(view, client, JAXLIB_CLIENT_VTABLE))
            g_array_append_val(clients, client);
    }
    return clients;
}

static bool is_node(const struct xla_view *view, uint64_t node)
{
    return is_pointer(node) &&
           xla_is_a(view, memory_word(view->memory, node + NODE_EXECUTABLE), JAXLIB_IFRT_VTABLE);
}

static uint64_t find_first(struct executable_finder *finder, const struct xla_view *view,
                           uint64_t client)
{
    for (uint32_t offset = 8; !finder->head && offset < MAX_CLIENT_SIZE; offset += 8)
        if (is_node(view, memory_word(view->memory, client + offset)))
            finder->head = offset;
    return finder->head ? memory_word(view->memory, client + finder->head) : 0;
}

uint64_t executables_newest(const struct executable_finder *finder, const struct xla_view *view,
                            const GArray *clients)
{
    uint64_t sum = 0;

    for (size_t i = 0; finder->head && i < clients->len; i++)
        sum += memory_word(view->memory, g_array_index(clients, uint64_t, i) + finder->head);
    return sum;
}

static bool is_linked(const struct xla_view *view, uint64_t node, uint32_t offset)
{
    uint64_t next = memory_word(view->memory, node + offset);

    return is_node(view, next) && memory_word(view->memory, next + offset + 8) == node;
}

static uint64_t find_next(struct executable_finder *finder, const struct xla_view *view,
                          uint64_t node)
{
    for (uint32_t offset = NODE_FINGERPRINT; !finder->next && offset < MAX_NODE_SIZE; offset += 8)
        if (is_linked(view, node, offset))
            finder->next = offset;
    return finder->next ? memory_word(view->memory, node + finder->next) : 0;
}

static uint64_t find_launch_id(const struct xla_view *view, uint64_t node)
{
    size_t string_size = cxx_string_size(xla_has_libcxx(view));
    char text[CXX_MAX_STRING + 1];

    for (uint64_t at = node + NODE_FINGERPRINT; at < node + MAX_FINGERPRINT_OFFSET; at += 8)
        if ((uint8_t)memory_word(view->memory, at + string_size) == 1 &&
            cxx_read_string(view->memory, xla_has_libcxx(view), at, text) && *text)
            return at + string_size + 8;
    return 0;
}

static bool is_other_holder(const struct xla_view *view, uint64_t held, uint64_t holder)
{
    return xla_is_a(view, held, JAXLIB_EXECUTABLE_VTABLE) ||
           (xla_is_a(view, held, JAXLIB_HOLDER_VTABLES) &&
            memory_word(view->memory, held) != memory_word(view->memory, holder));
}

/* Follows a holder's first pointer to another, and adds that to `route`. 0 if it has none. */
static uint64_t learn_hop(const struct xla_view *view, uint64_t holder, struct route *route)
{
    for (uint32_t offset = 8; offset < MAX_HOLDER_SIZE; offset += 8) {
        uint64_t held = memory_word(view->memory, holder + offset);
        uint64_t boxed = is_pointer(held) ? memory_word(view->memory, held + BOXED_OFFSET) : 0;

        if (is_other_holder(view, held, holder)) {
            route->hops[route->length++] = offset;
            return held;
        }
        if (xla_is_a(view, holder, JAXLIB_BOXING_HOLDER_VTABLE) &&
            is_other_holder(view, boxed, holder)) {
            route->hops[route->length++] = offset;
            route->hops[route->length++] = BOXED_OFFSET;
            return boxed;
        }
    }
    return 0;
}

struct cpu_guide {
    struct route_guide guide;
    const struct xla_view *view;
};

static bool search(const struct route_guide *guide, uint64_t holder, struct route *route)
{
    const struct xla_view *view = ((const struct cpu_guide *)guide)->view;

    while (holder && route->length + 2 <= MAX_HOPS &&
           !xla_is_a(view, holder, JAXLIB_PLUGIN_HOLDER_VTABLE)) {
        holder = learn_hop(view, holder, route);
        if (xla_is_a(view, holder, JAXLIB_EXECUTABLE_VTABLE))
            return true;
    }
    return false;
}

static uint64_t follow(const struct route_guide *guide, uint64_t at, const struct route *route)
{
    const struct xla_view *view = ((const struct cpu_guide *)guide)->view;

    for (size_t hop = 0; hop < route->length; hop++) {
        if (hop > 0 && xla_is_a(view, at, JAXLIB_PLUGIN_HOLDER_VTABLE))
            return 0;
        at = memory_word(view->memory, at + route->hops[hop]);
    }
    return xla_is_a(view, at, JAXLIB_EXECUTABLE_VTABLE) ? at : 0;
}

static void find_compiled(struct executable_finder *finder, const struct xla_view *view,
                          uint32_t module_offset, GArray *list)
{
    const struct cpu_guide cpu = {{search, follow}, view};

    route_choose(&finder->way, &cpu.guide, list);
    for (size_t i = 0; i < list->len; i++) {
        struct executable *executable = &g_array_index(list, struct executable, i);

        executable->compiled = follow(&cpu.guide, executable->handle, &finder->way.route);
        if (executable->compiled)
            executable->module = memory_word(view->memory, executable->compiled + module_offset);
    }
}

static bool walk(struct executable_finder *finder, const struct xla_view *view, uint64_t client,
                 GArray *list, size_t most)
{
    for (uint64_t node = find_first(finder, view, client), next; node && most > 0;
         node = next, most--) {
        next = find_next(finder, view, node);
        if (list->len == MAX_EXECUTABLES || !is_node(view, node) ||
            (next && !is_linked(view, node, finder->next)))
            return false;

        struct executable executable = {node, memory_word(view->memory, node + NODE_EXECUTABLE),
                                        find_launch_id(view, node)};
        g_array_append_val(list, executable);
    }
    return true;
}

GArray *executables_list_newest(struct executable_finder *finder, const struct xla_view *view,
                                const struct cpython_view *python, uint32_t module_offset,
                                size_t most)
{
    g_autoptr(GArray) clients = executables_list_clients(finder, view, python);
    g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct executable));
    g_autofree struct memory *cache = memory_cache_new(view->memory, MAX_PAGES);
    const struct xla_view cached = {cache, view->symbols, view->bias};

    for (size_t i = 0; clients && i < clients->len; i++)
        if (!walk(finder, &cached, g_array_index(clients, uint64_t, i), list, most))
            return NULL;
    find_compiled(finder, &cached, module_offset, list);
    return clients ? g_steal_pointer(&list) : NULL;
}

GArray *executables_list(struct executable_finder *finder, const struct xla_view *view,
                         const struct cpython_view *python, uint32_t module_offset)
{
    return executables_list_newest(finder, view, python, module_offset, SIZE_MAX);
}
