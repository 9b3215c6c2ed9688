/* JAX and XLA, as jaxlib has them. */
#include "frameworks/inspection.h"
#include "frameworks/xla/executables/counting.h"
#include "frameworks/xla/memory/memory_reader.h"
#include "frameworks/xla/modules/helper_entries.h"
#include "frameworks/xla/probing/jaxlib_version.h"
#include "frameworks/xla/readers_check.h"
#include "frameworks/xla/resolving.h"
#include "frameworks/xla/stacks/generated_code.h"
#include "frameworks/xla/stacks/stacks.h"

static const struct group_traits groups[] = {
    {GROUP_COMPILE, NEED_ALWAYS},
    {GROUP_STARTS, NEED_IN_TURN, .rank = 1, .is_vital = true},
    {GROUP_ANNOTATION, NEED_IN_TURN, .rank = 10},
    {GROUP_LAUNCH, NEED_IN_TURN, .rank = 20},
    {GROUP_COLLECTIVE, NEED_IN_TURN, .rank = 25},
    {GROUP_TASK, NEED_DETAIL, .rank = 50},
    {GROUP_OP, NEED_LAST},
};

static void *load(const struct elf_file *file)
{
    return jaxlib_new(file);
}

static void *load_symbols(const struct elf_file *file)
{
    return jaxlib_symbols_find(file);
}

/* PyPI's jaxlib has oneDNN inside it, and conda-forge's has it in a library of its own. */
static void find_onednn(struct inspection *inspection, struct xla_facts *facts)
{
    const struct jaxlib_symbols *own = facts->jaxlib->symbols;
    const struct mapping *mapping = own && !own->matches[JAXLIB_ONEDNN_TABLES].count
                                        ? maps_find(inspection->mappings, "libdnnl.so*")
                                        : NULL;
    struct library *library = inspection_try_open(inspection, mapping);

    facts->onednn = own;
    facts->onednn_bias = facts->bias;
    if (mapping && library && library->file &&
        elf_file_bias(library->file, mapping->start, mapping->offset, &facts->onednn_bias))
        facts->onednn = library_load(library, "oneDNN", load_symbols, g_free);
}

/* It has Abseil in libraries of its own too. */
static void plan_abseil(struct inspection *inspection, const struct xla_layout *layout)
{
    const struct mapping *mapping = maps_find(inspection->mappings, "libabsl_status.so*");
    struct library *library = inspection_try_open(inspection, mapping);
    const GArray *probes =
        mapping && library && library->file
            ? library_load(library, "Abseil", jaxlib_plan_abseil, (GDestroyNotify)g_array_unref)
            : NULL;

    if (probes && probes->len)
        inspection_plan(inspection,
                        (struct probe_plan){GROUP_COMPILE, FRAMEWORK_xla, library->file, probes},
                        layout, sizeof(*layout));
    else
        inspection_notice(inspection, "jaxlib_feature_missing version cause", "jaxlib %s: %s",
                          inspection->versions[FRAMEWORK_xla],
                          "failed allocations are not recorded, because "
                          "absl::ResourceExhaustedError was not found (a newer jitscope may know "
                          "this jaxlib)");
}

static void plan(struct inspection *inspection, struct library *library, uint64_t bias)
{
    const struct jaxlib *jaxlib = library_load(library, "xla", load, (GDestroyNotify)jaxlib_free);
    const struct cpython_view *python = &python_facts(&inspection->facts)->view;
    struct xla_facts *facts = xla_facts_to_fill(&inspection->facts);
    struct xla_layout layout = jaxlib_layout(jaxlib, bias);

    facts->jaxlib = jaxlib;
    facts->bias = bias;
    find_onednn(inspection, facts);
    g_strlcpy(facts->version, inspection->versions[FRAMEWORK_xla], sizeof(facts->version));
    for (size_t i = 0; i < jaxlib->problems->len; i++)
        inspection_notice(inspection, "jaxlib_feature_missing version cause", "jaxlib %s: %s",
                          facts->version, (const char *)jaxlib->problems->pdata[i]);
    if (!python->frames.interpreters)
        inspection_notice(inspection, "no_annotations cause", "annotations are not recorded: %s",
                          CPYTHON_SUPPORTED);

    layout.python = python->objects;
    for (unsigned group = 0; group < GROUP_NATIVE; group++)
        if ((group != GROUP_ANNOTATION && group != GROUP_STARTS) || python->frames.interpreters)
            inspection_plan(
                inspection,
                (struct probe_plan){group, FRAMEWORK_xla, library->file, jaxlib->probes[group]},
                &layout, sizeof(layout));
    if (jaxlib->lacks_abseil)
        plan_abseil(inspection, &layout);
}

static bool inspect(struct inspection *inspection, GError **error)
{
    const struct mapping *mapping = jaxlib_find_mapping(inspection->mappings);
    struct library *library = mapping ? inspection_open(inspection, mapping, error) : NULL;
    uint64_t bias;

    if (!library)
        return !mapping;

    inspection->versions[FRAMEWORK_xla] =
        jaxlib_version_read(inspection->pid, mapping, &python_facts(&inspection->facts)->view);
    if (library->file && elf_file_bias(library->file, mapping->start, mapping->offset, &bias))
        plan(inspection, library, bias);
    else
        inspection_notice(
            inspection, "jaxlib_unreadable version file cause",
            "jaxlib %s: cannot read %s, so launches, annotations and ops are not recorded: %s",
            inspection->versions[FRAMEWORK_xla], mapping->name,
            library->error ? library->error->message : "its segments are not as mapped");
    return true;
}

static void check(const struct inspection *inspection, struct checker *checker)
{
    g_autoptr(GError) error = NULL;

    if (!xla_facts(&inspection->facts)->jaxlib || !inspection_has_group(inspection, GROUP_OP) ||
        !python_facts(&inspection->facts)->view.frames.interpreters)
        return; /* the inspection's notices have said why */

    g_autofree char *found = readers_check(inspection, &error);
    g_autofree char *failure = found ? NULL : g_strconcat(error->message, OTHER_BUILD, NULL);
    checker->add(checker, found ? CHECK_FINE : CHECK_FAILED, "modules", found ? found : failure);
}

static bool visit_code(const struct inspection *inspection,
                       void (*visit)(void *context, const struct image *image), void *context,
                       GError **error)
{
    const struct xla_facts *facts = xla_facts(&inspection->facts);
    struct process_memory memory = process_memory(inspection->pid);

    if (!facts->jaxlib || !facts->jaxlib->layout.jit_descriptor)
        return false;

    if (!memory_u32(&memory.memory,
                    facts->jaxlib->layout.jit_descriptor + facts->bias)) /* its version */
        return fail_for_root(error,
                             "cannot read the memory of %d: needs CAP_SYS_PTRACE (run with sudo)",
                             inspection->pid);
    generated_code_visit(facts, &memory.memory, visit, context);
    return true;
}

static void ask_for_modules(const struct facts *facts, struct connection_request *request)
{
    request->has_modules |= xla_facts(facts)->jaxlib != NULL;
    request->xla[HELPER_CPU_XLA] =
        xla_describe_for_helper(xla_facts(facts)->jaxlib, xla_facts(facts)->bias);
}

static const struct op_runtime ops = {.attribute = xla_attribute,
                                      .explain_futex = xla_explain_futex};

static const struct code_generator code = {
    .find_code = generated_code_find,
    .look_for_code = generated_code_look,
    .guess_code = generated_code_guess,
    .mark_code = xla_mark_code,
    .visit_code = visit_code,
    .ask_for_modules = ask_for_modules,
};

static const struct event_reader events = {
    .take_event = xla_take_event,
    .take_window = xla_take_window,
    .take_change = xla_take_change,
};

static const struct counter_reader counters = {
    .start = counting_start,
    .poll = counting_poll,
    .stop = counting_stop,
};

static const struct memory_reader memory_reader = {.read = xla_read_memory,
                                                   .forget = xla_forget_memory};

const struct framework xla_framework = {
    .name = "jaxlib",
    .groups = groups,
    .group_count = G_N_ELEMENTS(groups),
    .find_mapping = jaxlib_find_mapping,
    .inspect = inspect,
    .check = check,
    .attach = xla_attach,
    .detach = xla_detach,
    .ops = &ops,
    .code = &code,
    .events = &events,
    .counters = &counters,
    .memory = &memory_reader,
};
