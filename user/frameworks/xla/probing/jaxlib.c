#include "frameworks/xla/probing/jaxlib.h"

#include "frameworks/xla/probing/jaxlib_planner.h"

/* Probes the calls of a function from the CPU launch code, and not those from elsewhere. */
static bool add_calls(struct planner *planner, enum jaxlib_symbol which, uint8_t action,
                      GError **error)
{
    const struct jaxlib_matches *callers = &planner->symbols->matches[JAXLIB_CPU_LAUNCH];
    const struct elf_symbol *callee = jaxlib_symbol(planner->symbols, which, error);
    g_autoptr(GArray) calls = g_array_new(false, false, sizeof(struct site));

    if (!callee)
        return false;
    for (size_t i = 0; i < callers->count; i++) {
        g_autofree struct code *code = code_read(planner->file, &callers->symbols[i], error);

        if (!code) {
            g_prefix_error(error, "%s cannot be probed: ", jaxlib_symbol_label(JAXLIB_CPU_LAUNCH));
            return false;
        }
        sites_find_calls(code, callee->address, calls);
    }
    probes_add_sites(planner->probes, planner->file, calls, action, SPAN_EXECUTION);
    return calls->len > 0 ||
           fail(error, "no call of %s was found in %s", jaxlib_symbol_label(which),
                jaxlib_symbol_label(JAXLIB_CPU_LAUNCH));
}

static bool plan_dispatch(struct planner *planner, GError **error)
{
    return planner_add_span(planner, JAXLIB_DISPATCH, ACTION_DISPATCH, SPAN_DISPATCH, error);
}

/* The name's offset depends on both jaxlib and Python. The code that makes jax.profiler's label
 * loads no other member. */
static bool plan_function_names(struct planner *planner, GError **error)
{
    return planner_read_offset(planner, JAXLIB_DISPATCH_LABEL,
                               &planner->jaxlib->layout.function_name, error);
}

static bool plan_launch(struct planner *planner, GError **error)
{
    return planner_add_span(planner, JAXLIB_LAUNCH, ACTION_LAUNCH, SPAN_LAUNCH, error);
}

/* A launch returns at once. The thread that runs the executable, which may be the same one, starts
 * its thunks, waits for the last of them, and then restores the floating-point rounding mode. */
static bool plan_execution(struct planner *planner, GError **error)
{
    const struct jaxlib_matches *matches = planner->symbols->matches;

    /* Up to 0.8 it announces the results first, and may lose its CPU to the thread that this wakes.
     * There the announcement ends the span, and the second end is ignored. */
    add_calls(planner, JAXLIB_RUN_DONE, ACTION_END, NULL);
    return add_calls(planner, JAXLIB_RUN_THUNKS, ACTION_EXECUTION, error) &&
           add_calls(planner, JAXLIB_RESTORE_ROUNDING, ACTION_END, error) &&
           (!matches[JAXLIB_OLD_CPU_LAUNCH].count ||
            add_calls(planner, JAXLIB_SET_RUN_ID, ACTION_RUN_ID, error)) &&
           (!matches[JAXLIB_RUN_FAILED].count ||
            planner_add_function(planner, JAXLIB_RUN_FAILED, ACTION_RUN_FAILED, SPAN_EXECUTION,
                                 NULL, error));
}

static bool plan_module_names(struct planner *planner, GError **error)
{
    const struct elf_symbol *executable =
        jaxlib_symbol(planner->symbols, JAXLIB_EXECUTABLE_VTABLE, error);

    if (!executable || !plan_modules(planner, error))
        return false;
    planner->jaxlib->layout.executable_vtable = executable->address + VTABLE_HEADER_SIZE;

    const struct elf_symbol *copy = jaxlib_symbol(planner->symbols, JAXLIB_COPY_THUNK_VTABLE, NULL);
    planner->jaxlib->layout.copy_vtable = copy ? copy->address + VTABLE_HEADER_SIZE : 0;
    return true;
}

static bool plan_compile(struct planner *planner, GError **error)
{
    return planner_add_span(planner, JAXLIB_COMPILE, ACTION_COMPILE, SPAN_COMPILE, error);
}

/* It has an overload for each kind of host callback. */
static bool plan_cache_hits(struct planner *planner, GError **error)
{
    const struct jaxlib_matches *loaders = &planner->symbols->matches[JAXLIB_LOAD_FROM_CACHE];
    guint first = planner->probes->len;

    for (size_t i = 0; i < loaders->count; i++)
        if (!probes_add_function(planner->probes, planner->file, &loaders->symbols[i],
                                 ACTION_COMPILE, SPAN_COMPILE,
                                 &(struct exit_hints){.plain_epilogues = true}, error))
            return false;
    probes_label(planner->probes, first, COMPILE_FROM_CACHE);
    return loaders->count > 0 || fail(error, "PyClient::DeserializeExecutable was not found");
}

const char *jaxlib_collective_name(unsigned label)
{
    static const char *const names[] = {"all-reduce", "all-gather", "all-to-all", "reduce-scatter",
                                        "collective-permute"};

    return names[label % G_N_ELEMENTS(names)];
}

/* Each of these returns once all processes have come and the data has been exchanged. A jaxlib that
 * was built without Gloo has none. */
static bool plan_collectives(struct planner *planner, GError **error)
{
    for (unsigned which = JAXLIB_ALL_REDUCE; which <= JAXLIB_PERMUTE; which++) {
        const struct jaxlib_matches *functions = &planner->symbols->matches[which];
        guint first = planner->probes->len;

        for (size_t i = 0; i < functions->count; i++)
            if (!probes_add_function(planner->probes, planner->file, &functions->symbols[i],
                                     ACTION_COLLECTIVE, SPAN_COLLECTIVE,
                                     &(struct exit_hints){.plain_epilogues = true}, error))
                return false;
        probes_label(planner->probes, first, (uint8_t)(which - JAXLIB_ALL_REDUCE));
    }
    return true;
}

static bool add_annotation(struct planner *planner, enum jaxlib_symbol which, uint8_t action,
                           GError **error)
{
    return planner_add_function(planner, which, action, SPAN_ANNOTATION, NULL, error);
}

/* As in jax.profiler, an annotation lasts from its construction to __exit__ or its destruction. */
static bool plan_annotations(struct planner *planner, GError **error)
{
    return add_annotation(planner, JAXLIB_ANNOTATION_INIT, ACTION_ANNOTATION_INIT, error) &&
           add_annotation(planner, JAXLIB_ANNOTATION_EXIT, ACTION_ANNOTATION_EXIT, error) &&
           add_annotation(planner, JAXLIB_ANNOTATION_FREE, ACTION_ANNOTATION_FREE, error);
}

static bool plan_starts(struct planner *planner, GError **error)
{
    return add_annotation(planner, JAXLIB_ANNOTATION_INIT, ACTION_ANNOTATION_INIT, error);
}

static bool plan_late_keywords(struct planner *planner, GError **error)
{
    return planner->probes->len == 0 ||
           add_annotation(planner, JAXLIB_ANNOTATION_METADATA, ACTION_ANNOTATION_METADATA, error);
}

static bool plan_own_exhaustion(struct planner *planner, GError **error)
{
    planner->jaxlib->lacks_abseil = planner->symbols->matches[JAXLIB_EXHAUSTED].count == 0;
    return planner->jaxlib->lacks_abseil || plan_exhaustion(planner, error);
}

static const struct feature features[] = {
    {"dispatches", GROUP_LAUNCH, plan_dispatch},
    {"the names of jitted functions", GROUP_LAUNCH, plan_function_names},
    {"launches", GROUP_LAUNCH, plan_launch},
    {"executions", GROUP_LAUNCH, plan_execution},
    {"the names of modules", GROUP_LAUNCH, plan_module_names},
    {"compilations", GROUP_COMPILE, plan_compile},
    {"hits in the persistent cache", GROUP_COMPILE, plan_cache_hits},
    {"failed allocations", GROUP_COMPILE, plan_own_exhaustion},
    {"collectives", GROUP_COLLECTIVE, plan_collectives},
    {"annotations", GROUP_ANNOTATION, plan_annotations},
    {"counts of annotations", GROUP_STARTS, plan_starts},
    {"keywords from set_metadata()", GROUP_ANNOTATION, plan_late_keywords},
    {"the names of generated kernels", GROUP_COMPILE, plan_frees},
    {"ops and scopes", GROUP_OP, plan_op_calls},
    {"the begins and ends of ops", GROUP_OP, plan_op_timeline},
    {"the ops of pool threads", GROUP_TASK, plan_tasks},
};

struct jaxlib *jaxlib_new(const struct elf_file *file)
{
    return planner_run(file, features, G_N_ELEMENTS(features));
}

void *jaxlib_plan_abseil(const struct elf_file *file)
{
    g_autofree struct jaxlib_symbols *symbols = jaxlib_symbols_find(file);
    struct planner planner = {.file = file, .symbols = symbols, .probes = probes_new()};

    return plan_exhaustion(&planner, NULL) ? planner.probes : g_array_set_size(planner.probes, 0);
}

void jaxlib_free(struct jaxlib *jaxlib)
{
    if (!jaxlib)
        return;
    for (size_t group = 0; group < GROUP_NATIVE; group++)
        g_array_unref(jaxlib->probes[group]);
    g_ptr_array_unref(jaxlib->problems);
    g_array_unref(jaxlib->op_calls);
    g_free(jaxlib->symbols);
    g_free(jaxlib);
}

struct xla_layout jaxlib_layout(const struct jaxlib *jaxlib, uint64_t bias)
{
    struct xla_layout layout = jaxlib->layout;

    if (layout.executable_vtable)
        layout.executable_vtable += bias;
    if (layout.module_vtable)
        layout.module_vtable += bias;
    if (layout.copy_vtable)
        layout.copy_vtable += bias;
    if (layout.jit_descriptor)
        layout.jit_descriptor += bias;
    return layout;
}

const struct mapping *jaxlib_find_mapping(const GPtrArray *mappings)
{
    const struct mapping *found = maps_find(mappings, "libjax_common.so");

    return found ? found : maps_find(mappings, "xla_extension.so"); /* before 0.6 */
}
