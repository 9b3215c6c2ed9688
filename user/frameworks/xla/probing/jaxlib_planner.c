#include "frameworks/xla/probing/jaxlib_planner.h"

#define MAX_MEMBER_OFFSET 128

/* These have not moved since jaxlib 0.4. The BPF program checks the vtable and the string that
 * they lead to, and an execution's run id must match a launch's. */
static const struct xla_layout fixed_layout = {
    .module_name = 8,
    .params_collective = 40,
    .instance_offset = 16,
};

bool planner_add_function(struct planner *planner, enum jaxlib_symbol which, uint8_t action,
                          enum span_kind kind, const struct exit_hints *hints, GError **error)
{
    const struct elf_symbol *function = jaxlib_symbol(planner->symbols, which, error);

    if (!function)
        return false;
    if (probes_add_function(planner->probes, planner->file, function, action, kind, hints, error))
        return true;
    g_prefix_error(error, "%s cannot be probed: ", jaxlib_symbol_label(which));
    return false;
}

bool planner_add_span(struct planner *planner, enum jaxlib_symbol which, uint8_t action,
                      enum span_kind kind, GError **error)
{
    const struct elf_symbol *stop = jaxlib_symbol(planner->symbols, JAXLIB_TRACEME_STOP, NULL);
    struct exit_hints hints = {.brief_callee = stop ? stop->address : 0, .plain_epilogues = true};

    return planner_add_function(planner, which, action, kind, &hints, error);
}

bool planner_read_offset(struct planner *planner, enum jaxlib_symbol which, uint16_t *offset,
                         GError **error)
{
    const struct elf_symbol *function = jaxlib_symbol(planner->symbols, which, error);
    g_autofree struct code *code = function ? code_read(planner->file, function, error) : NULL;

    if (!code)
        return false;

    int32_t field = code_first_field(code);
    if (field == 0 || field > MAX_MEMBER_OFFSET || field % 8 != 0)
        return fail(error, "%s does not load the member expected", jaxlib_symbol_label(which));
    *offset = (uint16_t)field;
    return true;
}

bool plan_modules(struct planner *planner, GError **error)
{
    const struct elf_symbol *vtable = jaxlib_symbol(planner->symbols, JAXLIB_MODULE_VTABLE, error);
    struct xla_layout *layout = &planner->jaxlib->layout;

    if (!vtable)
        return false;
    layout->module_vtable = vtable->address + VTABLE_HEADER_SIZE;
    layout->executable_module = 8; /* the first member, where there is no accessor to ask */
    return !planner->symbols->matches[JAXLIB_GET_MODULE].count ||
           planner_read_offset(planner, JAXLIB_GET_MODULE, &layout->executable_module, error);
}

/* The message follows the place for the result, where that takes an argument's register. */
bool plan_exhaustion(struct planner *planner, GError **error)
{
    guint first = planner->probes->len;

    if (!planner_add_function(planner, JAXLIB_EXHAUSTED, ACTION_BEGIN_VIEW, SPAN_EXHAUSTED, NULL,
                              error))
        return false;
    probes_label(planner->probes, first, REGISTER_RETURNING_ARGUMENT != REGISTER_ARGUMENT);
    return true;
}

static void plan_feature(struct planner *planner, const struct feature *feature)
{
    g_autoptr(GError) error = NULL;
    guint planned = (planner->probes = planner->jaxlib->probes[feature->group])->len;

    if (feature->plan(planner, &error))
        return;
    g_array_set_size(planner->probes, planned);
    g_ptr_array_add(planner->jaxlib->problems,
                    g_strdup_printf("%s are not recorded, because %s (a newer jitscope may know "
                                    "this jaxlib)",
                                    feature->name, error->message));
}

struct jaxlib *planner_run(const struct elf_file *file, const struct feature *features,
                           size_t count)
{
    struct jaxlib *jaxlib = g_new0(struct jaxlib, 1);

    jaxlib->layout = fixed_layout;
    jaxlib->op_calls = g_array_new(false, false, sizeof(struct op_call));
    jaxlib->problems = g_ptr_array_new_with_free_func(g_free);
    for (size_t group = 0; group < GROUP_NATIVE; group++)
        jaxlib->probes[group] = probes_new();
    if (elf_file_is_stripped(file)) {
        g_ptr_array_add(
            jaxlib->problems,
            g_strdup(
                "it is stripped of its symbols, so launches, annotations and ops are not recorded "
                "(PyPI's wheels have them: reinstall jaxlib from there)"));
        return jaxlib;
    }

    const struct jaxlib_symbols *symbols = jaxlib->symbols = jaxlib_symbols_find(file);
    struct planner planner = {.file = file, .symbols = symbols, .jaxlib = jaxlib};

    jaxlib->layout.libcxx_strings = symbols->matches[JAXLIB_LIBCXX].count > 0;
    for (size_t i = 0; i < count; i++)
        plan_feature(&planner, &features[i]);
    return jaxlib;
}
