/* Has XLA's CUDA plugin say which module and op each call and each node of a graph is for. */
#include <stdlib.h>
#include <string.h>

#include "helper.h"

#define GRAPH_FLAG "xla_gpu_enable_command_buffer="

/* Both C++ libraries' std::string, as three words. */
struct string {
    uint64_t words[3];
};

static struct helper_plugin plugin;
static const struct string *(*_Atomic get_annotation)(void);
static bool is_libcxx;
static bool is_on;

/* Every rank has to record a collective into a graph at the same step, and they would not. XLA puts
 * them there only when its flag says so. */
static enum helper_graphs evict_graphs(void)
{
    const char *flags = getenv("XLA_FLAGS");

    if (flags && flags[strspn(flags, " ")] && flags[strspn(flags, " ")] != '-')
        return HELPER_GRAPHS_HAVE_COLLECTIVES; /* or may have: the flags are in a file */
    while (flags && (flags = strstr(flags, GRAPH_FLAG))) {
        const char *found = strcasestr(flags += strlen(GRAPH_FLAG), "collectives");

        if (found && found < flags + strcspn(flags, " ") && found[-1] != '-')
            return HELPER_GRAPHS_HAVE_COLLECTIVES;
    }
    if (!plugin.evict_graphs)
        return HELPER_GRAPHS_KEPT;
    if (hlo_manager(HELPER_GPU_XLA)) /* or else it has compiled nothing yet */
        ((void (*)(void))plugin.evict_graphs)();
    return HELPER_GRAPHS_EVICTED;
}

/* A graph's nodes get their ops as they are made, so the graphs that exist have to be made again.
 * XLA drops them in the same way whenever it loads an executable. */
void plugin_start(void)
{
    if (!is_on && __atomic_load_n(&channel->xla[HELPER_GPU_XLA].manager, __ATOMIC_ACQUIRE)) {
        plugin = channel->plugin;
        is_libcxx = channel->xla[HELPER_GPU_XLA].libcxx;
    }
    if (!plugin.enable_annotations || !plugin.get_annotation)
        return;

    ((void (*)(bool))plugin.enable_annotations)(true); /* again, since jax.profiler turns it off */
    if (is_on)
        return;
    is_on = true;
    get_annotation = (const struct string *(*)(void))plugin.get_annotation;
    channel->graphs = evict_graphs();

    /* XLA then hands its annotations to that tool, and keeps none. */
    const char *tool = getenv("NVTX_INJECTION64_PATH");
    channel->xla_has_nvtx_tool = tool && *tool;
}

/* JAX can start CUDA before it loads its plugin, which jitscope then takes a moment to read. */
void plugin_await(void)
{
    static atomic_bool has_waited;

    if (has_waited)
        return;
    if (getenv(HELPER_WAIT_VARIABLE) && plugin_is_loaded())
        for (uint64_t end = boot_time() + RECORDER_PATIENCE; !get_annotation && boot_time() < end;)
            nap();
    has_waited = true;
}

void plugin_stop(void)
{
    if (is_on && !hlo_is_being_traced(HELPER_GPU_XLA))
        ((void (*)(bool))plugin.enable_annotations)(false);
    plugin_forget();
}

void plugin_forget(void)
{
    get_annotation = NULL;
    plugin = (struct helper_plugin){0};
    is_on = false;
}

uint64_t plugin_annotation(void)
{
    const struct string *(*get)(void) = get_annotation;
    const struct string *string = get ? get() : NULL;

    /* No annotation is short enough to lie inside libc++'s string. */
    if (!string || (is_libcxx && !(string->words[0] & 1)) || string->words[1] == 0)
        return 0;

    bool is_new = false;
    uint64_t name = channel_sized_name((const char *)string->words[is_libcxx ? 2 : 0],
                                       string->words[1], &is_new);
    if (is_new)
        hlo_may_be_new = true;
    return name;
}
