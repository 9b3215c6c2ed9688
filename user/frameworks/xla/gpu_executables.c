#include "frameworks/xla/gpu_executables.h"

#define MAX_HANDLE_SIZE 128
#define MAX_HOLDER_SIZE 8192 /* one of them has all the options of the compilation inline */
#define BOXED_OFFSET 16      /* in an AsyncValue; a plain wrapper has its pointer at 0 */
#define MAX_FAILURES 4

/* The holder that `holder` points to first, directly or through a wrapper; or 0. */
static uint64_t learn_hop(struct gpu_executable_finder *found, const struct xla_view *plugin,
                          uint64_t holder, uint32_t size)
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
            found->hops[found->hop_count++] = offset;
            if (way)
                found->hops[found->hop_count++] = inner;
            return next;
        }
    }
    return 0;
}

static void learn(struct gpu_executable_finder *finder, const struct xla_view *jaxlib,
                  const struct xla_view *plugin, uint64_t handle)
{
    struct gpu_executable_finder found = {1};
    uint64_t at = 0;

    while (!xla_is_a(jaxlib, at, JAXLIB_PLUGIN_HOLDER_VTABLE)) {
        if ((found.hops[0] += 8) == MAX_HANDLE_SIZE / 2)
            return; /* it is another back end's */
        at = memory_word(jaxlib->memory, handle + found.hops[0]);
    }
    for (uint32_t size = MAX_HANDLE_SIZE; at && found.hop_count + 2 <= GPU_EXECUTABLE_MAX_HOPS;
         size = MAX_HOLDER_SIZE) {
        at = learn_hop(&found, plugin, at, size);
        if (xla_is_a(plugin, at, JAXLIB_GPU_EXECUTABLE_VTABLE)) {
            *finder = found;
            return;
        }
    }
    finder->failures++;
}

uint64_t gpu_executable_find(struct gpu_executable_finder *finder, const struct xla_view *jaxlib,
                             const struct xla_view *plugin, uint64_t handle)
{
    if (!finder->hop_count && finder->failures < MAX_FAILURES)
        learn(finder, jaxlib, plugin, handle);
    for (uint32_t hop = 0; hop < finder->hop_count; hop++) {
        handle = memory_word(plugin->memory, handle + finder->hops[hop]);
        if (hop == 0 && !xla_is_a(jaxlib, handle, JAXLIB_PLUGIN_HOLDER_VTABLE))
            return 0;
    }
    return xla_is_a(plugin, handle, JAXLIB_GPU_EXECUTABLE_VTABLE) ? handle : 0;
}
