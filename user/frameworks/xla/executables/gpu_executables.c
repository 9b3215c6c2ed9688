#include "frameworks/xla/executables/gpu_executables.h"

#define MAX_HANDLE_SIZE 128
#define MAX_HOLDER_SIZE 8192 /* one of them has all the options of the compilation inline */
#define BOXED_OFFSET 16      /* in an AsyncValue; a plain wrapper has its pointer at 0 */
#define MAX_FAILURES 4

/* The holder that `holder` points to first, directly or through a wrapper; or 0. */
static uint64_t learn_hop(struct route *route, const struct xla_view *plugin, uint64_t holder,
                          uint32_t size)
{
    uint64_t own_vtable = memory_word(plugin->memory, holder);

    for (uint32_t offset = 8; offset < size; offset += 8) {
        uint64_t held = memory_word(plugin->memory, holder + offset);

        for (uint32_t way = 0; is_pointer(held) && way < 3; way++) {
            uint32_t inner = way == 2 ? BOXED_OFFSET : 0;
            uint64_t next = way ? memory_word(plugin->memory, held + inner) : held;

            if (!xla_is_a(plugin, next, JAXLIB_GPU_EXECUTABLE_VTABLE) &&
                (!xla_is_a(plugin, next, JAXLIB_GPU_HOLDER_VTABLES) ||
                 memory_word(plugin->memory, next) == own_vtable))
                continue;
            route->hops[route->length++] = offset;
            if (way)
                route->hops[route->length++] = inner;
            return next;
        }
    }
    return 0;
}

struct gpu_guide {
    struct route_guide guide;
    const struct xla_view *jaxlib;
    const struct xla_view *plugin;
    uint32_t *failures;
};

static bool search(const struct route_guide *guide, uint64_t handle, struct route *route)
{
    const struct gpu_guide *gpu = (const struct gpu_guide *)guide;
    uint64_t at = 0;

    if (*gpu->failures >= MAX_FAILURES)
        return false;
    route->length = 1;
    while (!xla_is_a(gpu->jaxlib, at, JAXLIB_PLUGIN_HOLDER_VTABLE)) {
        if ((route->hops[0] += 8) == MAX_HANDLE_SIZE / 2)
            return false; /* it is another back end's */
        at = memory_word(gpu->jaxlib->memory, handle + route->hops[0]);
    }
    for (uint32_t size = MAX_HANDLE_SIZE; at && route->length + 2 <= ROUTE_MAX_HOPS;
         size = MAX_HOLDER_SIZE) {
        at = learn_hop(route, gpu->plugin, at, size);
        if (xla_is_a(gpu->plugin, at, JAXLIB_GPU_EXECUTABLE_VTABLE))
            return true;
    }
    ++*gpu->failures;
    return false;
}

static uint64_t follow(const struct route_guide *guide, uint64_t at, const struct route *route)
{
    const struct gpu_guide *gpu = (const struct gpu_guide *)guide;

    for (uint32_t hop = 0; hop < route->length; hop++) {
        at = memory_word(gpu->plugin->memory, at + route->hops[hop]);
        if (hop == 0 && !xla_is_a(gpu->jaxlib, at, JAXLIB_PLUGIN_HOLDER_VTABLE))
            return 0;
    }
    return xla_is_a(gpu->plugin, at, JAXLIB_GPU_EXECUTABLE_VTABLE) ? at : 0;
}

uint64_t gpu_executable_find(struct gpu_executable_finder *finder, const struct xla_view *jaxlib,
                             const struct xla_view *plugin, const GArray *executables,
                             uint64_t handle)
{
    const struct gpu_guide gpu = {{search, follow}, jaxlib, plugin, &finder->failures};

    route_choose(&finder->way, &gpu.guide, executables);
    return follow(&gpu.guide, handle, &finder->way.route);
}
