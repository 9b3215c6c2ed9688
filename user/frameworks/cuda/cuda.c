/* NVIDIA's GPUs: XLA's CUDA plugin, the driver and NVTX. */
#include "frameworks/cuda/facts.h"
#include "frameworks/cuda/probes.h"
#include "frameworks/cuda/resolving.h"
#include "frameworks/inspection.h"
#include "frameworks/xla/facts.h"
#include "frameworks/xla/modules/helper_entries.h"
#include "frameworks/xla/xla_view.h"

#define NVTX_FILE "libnvToolsExt*"
#define NVTX3_FILE "libnvtx3interop*"

/* A step needs both its launches and their work. */
static const struct group_traits groups[] = {
    {GROUP_GPU_LAUNCH, NEED_LEADER, .leader = GROUP_LAUNCH},
    {GROUP_NVTX, NEED_IN_TURN, .rank = 30},
    {GROUP_GPU_OP, NEED_IN_TURN, .rank = 40},
    {GROUP_DRIVER, NEED_IN_TURN, .rank = 60},
};

static void *load_plugin(const struct elf_file *file)
{
    return cuda_plugin_new(file, false);
}

static void *load_plugin_for_cupti(const struct elf_file *file)
{
    return cuda_plugin_new(file, true);
}

static void inspect_plugin(struct inspection *inspection, const struct mapping *mapping)
{
    struct library *library = inspection_try_open(inspection, mapping);
    uint64_t bias;

    /* Most jobs never load it, so it is worth waiting for only if the user asked. */
    inspection->awaits_code |= !mapping && inspection->expects_helper;
    if (!mapping || !library || !library->file ||
        !elf_file_bias(library->file, mapping->start, mapping->offset, &bias))
        return;

    const struct jaxlib *plugin = library_load(
        library, "cuda", inspection->expects_cupti ? load_plugin_for_cupti : load_plugin,
        (GDestroyNotify)jaxlib_free);
    struct cuda_facts *facts = cuda_facts_to_fill(&inspection->facts);
    struct xla_layout layout = jaxlib_layout(plugin, bias);

    facts->plugin = plugin;
    facts->plugin_bias = bias;
    xla_facts_add_plugin(&inspection->facts, plugin, bias);
    for (size_t i = 0; i < plugin->problems->len; i++)
        inspection_notice(inspection, "plugin_feature_missing cause", "the CUDA plugin: %s",
                          (const char *)plugin->problems->pdata[i]);
    for (unsigned group = 0; group < GROUP_NATIVE; group++)
        inspection_plan(
            inspection,
            (struct probe_plan){group, FRAMEWORK_cuda, library->file, plugin->probes[group]},
            &layout, sizeof(layout));
}

static bool inspect(struct inspection *inspection, GError **unused)
{
    const GPtrArray *mappings = inspection->mappings;
    const struct mapping *plugin = maps_find(mappings, XLA_CUDA_PLUGIN_FILE);
    const struct mapping *nvtx = maps_find(mappings, NVTX3_FILE);

    if (!MACHINE_HAS_GPU_PATH) {
        if (plugin)
            inspection_notice(inspection, "no_gpu_support",
                              "executions on a GPU are not recorded on " MACHINE_NAME);
        return true;
    }
    inspect_plugin(inspection, plugin);
    if (inspection_plan_library(inspection, maps_find(mappings, DRIVER_FILE),
                                (struct probe_plan){GROUP_DRIVER, FRAMEWORK_cuda},
                                cuda_driver_plan))
        cuda_facts_to_fill(&inspection->facts)->has_driver = true;
    inspection_plan_library(inspection, nvtx ? nvtx : maps_find(mappings, NVTX_FILE),
                            (struct probe_plan){GROUP_NVTX, FRAMEWORK_cuda}, nvtx_plan);
    return true;
}

static struct helper_plugin describe_plugin(const struct jaxlib *plugin, uint64_t bias)
{
    struct xla_view view = {.symbols = plugin ? plugin->symbols : NULL, .bias = bias};

    if (!view.symbols)
        return (struct helper_plugin){0};
    return (struct helper_plugin){xla_address(&view, JAXLIB_ANNOTATION_ENABLE),
                                  xla_address(&view, JAXLIB_ANNOTATION_GET),
                                  xla_address(&view, JAXLIB_EVICT_GRAPHS)};
}

static void ask_for_work(const struct facts *all, struct connection_request *request)
{
    const struct cuda_facts *facts = cuda_facts(all);

    request->has_driver = facts->has_driver;
    request->xla[HELPER_GPU_XLA] = xla_describe_for_helper(facts->plugin, facts->plugin_bias);
    request->plugin = describe_plugin(facts->plugin, facts->plugin_bias);
}

static void check(const struct inspection *inspection, struct checker *checker)
{
    struct connection_request request = {0};

    if (!cuda_facts(&inspection->facts)->plugin)
        return;
    ask_for_work(&inspection->facts, &request);

    bool can_fetch = request.xla[HELPER_GPU_XLA].manager;
    bool can_name = request.plugin.enable_annotations && request.plugin.get_annotation &&
                    request.plugin.evict_graphs;
    checker->add(checker, can_fetch ? CHECK_FINE : CHECK_LIMITED, "GPU HLO",
                 can_fetch ? "--gpu can fetch the plugin's modules"
                           : "the plugin lacks a function that --gpu needs for scopes and lines");
    checker->add(checker, can_name ? CHECK_FINE : CHECK_LIMITED, "GPU kernels",
                 can_name
                     ? "--gpu can have the plugin name each kernel's op"
                     : "the plugin lacks a function that --gpu needs to give every kernel its op");
}

static const struct device_tracer devices = {.ask_for_work = ask_for_work};

static const struct event_reader events = {
    .take_event = cuda_take_event,
    .take_window = cuda_take_window,
    .take_change = cuda_take_change,
};

const struct framework cuda_framework = {
    .groups = groups,
    .group_count = G_N_ELEMENTS(groups),
    .inspect = inspect,
    .check = check,
    .attach = cuda_attach,
    .detach = cuda_detach,
    .devices = &devices,
    .events = &events,
};
