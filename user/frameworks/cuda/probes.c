#include "frameworks/cuda/probes.h"

#include <string.h>

#include "frameworks/xla/probing/jaxlib_planner.h"
#include "kernel/native_probe.h"

/* A probe's label says which argument has the span's name. A function that returns an object gets a
 * place for it as argument 0. */
static bool add_labelled(struct planner *planner, enum jaxlib_symbol which, uint8_t action,
                         enum span_kind kind, uint8_t label, GError **error)
{
    guint first = planner->probes->len;

    if (!planner_add_function(planner, which, action, kind, NULL, error))
        return false;
    probes_label(planner->probes, first, label);
    return true;
}

static bool plan_plugin_launch(struct planner *planner, GError **error)
{
    return planner_add_span(planner, JAXLIB_PLUGIN_LAUNCH, ACTION_BEGIN, SPAN_PLUGIN, error);
}

static bool plan_enqueueing(struct planner *planner, GError **error)
{
    return plan_modules(planner, error) &&
           planner_add_span(planner, JAXLIB_GPU_EXECUTE, ACTION_GPU_EXECUTION, SPAN_EXECUTION,
                            error) &&
           planner_add_function(planner, JAXLIB_MODULE_FREE, ACTION_GPU_MODULE_FREE, 0, NULL,
                                error);
}

/* Each execution holds a place in its device's queue: a Semaphore::ScopedReservation, which is
 * moved to the heap before the work is queued, and destroyed when the GPU has done it. */
static bool plan_reservations(struct planner *planner, GError **error)
{
    return planner_add_function(planner, JAXLIB_RESERVATION_MOVE, ACTION_RESERVE, 0, NULL, error) &&
           planner_add_function(planner, JAXLIB_RESERVATION_END, ACTION_RELEASE, 0, NULL, error);
}

/* XLA looks up an op's label before it runs or records the op, whether or not a profiler wants it.
 * That is one probe for all of some forty thunk classes. */
static bool plan_thunks(struct planner *planner, GError **error)
{
    return add_labelled(planner, JAXLIB_GPU_OP, ACTION_BEGIN_VIEW, SPAN_THUNK, 1, error);
}

/* XLA calls these only while jax.profiler or an NVTX tool is on. */
static bool plan_annotations(struct planner *planner, GError **error)
{
    return add_labelled(planner, JAXLIB_ANNOTATION_PUSH, ACTION_BEGIN_VIEW, SPAN_RANGE, 0, error) &&
           add_labelled(planner, JAXLIB_ANNOTATION_POP, ACTION_END, SPAN_RANGE, 0, error);
}

static bool plan_ranges(struct planner *planner, GError **error)
{
    return add_labelled(planner, JAXLIB_RANGE_PUSH, ACTION_BEGIN_TEXT, SPAN_RANGE, 1, error) &&
           add_labelled(planner, JAXLIB_RANGE_PUSH_HANDLE, ACTION_BEGIN, SPAN_RANGE, 0, error) &&
           add_labelled(planner, JAXLIB_RANGE_POP, ACTION_END, SPAN_RANGE, 0, error);
}

struct jaxlib *cuda_plugin_new(const struct elf_file *file, bool has_cupti)
{
    static const struct feature features[] = {
        {"the plugin's launches", GROUP_GPU_LAUNCH, plan_plugin_launch},
        {"executions on a GPU", GROUP_GPU_LAUNCH, plan_enqueueing},
        {"the ends of a GPU's work, which steps need,", GROUP_GPU_LAUNCH, plan_reservations},
        {"failed allocations on a GPU", GROUP_COMPILE, plan_exhaustion},
        {"the ops of executions on a GPU", GROUP_GPU_OP, plan_thunks},
        {"XLA's own ranges", GROUP_GPU_OP, plan_ranges},
        {"XLA's own annotations", GROUP_GPU_OP, plan_annotations},
    };

    return planner_run(file, features, G_N_ELEMENTS(features) - has_cupti);
}

static const char *const driver_functions[] = {
    "cuLaunchKernel",        "cuLaunchKernel_ptsz",       "cuLaunchKernelEx",
    "cuLaunchKernelEx_ptsz", "cuLaunchCooperativeKernel", "cuLaunchCooperativeKernel_ptsz",
    "cuGraphLaunch",         "cuGraphLaunch_ptsz",
};

const char *cuda_driver_function(unsigned label)
{
    return driver_functions[label % G_N_ELEMENTS(driver_functions)];
}

GArray *cuda_driver_plan_as(const struct elf_file *file, uint8_t action,
                            const struct exit_hints *hints)
{
    GArray *probes = probes_new();

    for (size_t i = 0; i < G_N_ELEMENTS(driver_functions); i++) {
        g_autoptr(GArray) own =
            native_probe_plan_as(driver_functions[i], file, action, SPAN_DRIVER, hints, NULL);

        if (own) {
            probes_label(own, 0, (uint8_t)i);
            g_array_append_vals(probes, own->data, own->len);
        }
    }
    return probes;
}

void *cuda_driver_plan(const struct elf_file *file)
{
    return cuda_driver_plan_as(file, ACTION_BEGIN, &(struct exit_hints){0});
}

void *nvtx_plan(const struct elf_file *file)
{
    g_autoptr(GArray) push =
        native_probe_plan_as("nvtxRangePushA", file, ACTION_BEGIN_TEXT, SPAN_RANGE, NULL, NULL);
    g_autoptr(GArray) pop =
        native_probe_plan_as("nvtxRangePop", file, ACTION_END, SPAN_RANGE, NULL, NULL);

    return push && pop ? g_array_append_vals(g_steal_pointer(&push), pop->data, pop->len)
                       : probes_new();
}
