/* The probes and facts for seeing inside an execution. */
#include "frameworks/xla/probing/jaxlib.h"
#include "frameworks/xla/probing/jaxlib_planner.h"

static bool add_entries(struct planner *planner, enum jaxlib_symbol which, uint8_t action,
                        GError **error)
{
    const struct jaxlib_matches *matches = &planner->symbols->matches[which];

    for (size_t i = 0; i < matches->count; i++)
        if (!probes_add_function(planner->probes, planner->file, &matches->symbols[i], action, 0,
                                 NULL, error))
            return false;
    return matches->count > 0 || jaxlib_symbol(planner->symbols, which, error);
}

/* Without these, an address that we have a name for might since have passed to something else. */
bool plan_frees(struct planner *planner, GError **error)
{
    const struct elf_symbol *descriptor =
        jaxlib_symbol(planner->symbols, JAXLIB_JIT_DESCRIPTOR, error);

    if (!descriptor || !add_entries(planner, JAXLIB_JIT_CHANGE, ACTION_JIT_CHANGE, error) ||
        !add_entries(planner, JAXLIB_MODULE_FREE, ACTION_MODULE_FREE, error))
        return false;
    planner->jaxlib->layout.jit_descriptor = descriptor->address;
    return true;
}

static bool add_op_calls(struct planner *planner, uint64_t callee, GError **error)
{
    const struct jaxlib_matches *callers = &planner->symbols->matches[JAXLIB_EXECUTOR];

    for (size_t c = 0; c < callers->count; c++) {
        g_autofree struct code *code = code_read(planner->file, &callers->symbols[c], error);

        if (!code)
            return false;
        for (size_t i = 0; i + 1 < code->count; i++) {
            const struct instruction *instruction = &code->instructions[i];

            if (instruction->flow != FLOW_CALL || instruction->target != callee)
                continue;

            struct op_call call = {.returns_to = instruction[1].address,
                                   .thunk_register =
                                       code_argument_home(code, i, REGISTER_RETURNING_ARGUMENT),
                                   .node_registers = {instruction[1].written, instruction[1].added},
                                   .site = {.address = instruction->address,
                                            .condition = CONDITION_ALWAYS,
                                            .emulated = instruction->emulated}};
            if (!sites_find_after(code, i, &call.after))
                call.after.address = 0;
            g_array_append_val(planner->jaxlib->op_calls, call);
        }
    }
    return true;
}

bool plan_op_calls(struct planner *planner, GError **error)
{
    const struct elf_symbol *callee = jaxlib_symbol(planner->symbols, JAXLIB_RUN_OP, error);

    if (!callee)
        return false;
    if (!planner->jaxlib->layout.jit_descriptor)
        return fail(error, "the freeing of modules cannot be seen");
    if (!add_op_calls(planner, callee->address, error)) {
        g_array_set_size(planner->jaxlib->op_calls, 0);
        return false;
    }
    return planner->jaxlib->op_calls->len > 0 ||
           fail(error, "no call of %s was found", jaxlib_symbol_label(JAXLIB_RUN_OP));
}

bool plan_op_timeline(struct planner *planner, GError **error)
{
    const GArray *calls = planner->jaxlib->op_calls;

    for (size_t i = 0; i < calls->len; i++) {
        const struct op_call *call = &g_array_index(calls, struct op_call, i);

        if (!call->after.address)
            return fail(error, "a call of %s has no place for a probe after it",
                        jaxlib_symbol_label(JAXLIB_RUN_OP));
        probes_add_site(planner->probes, planner->file, &call->site, ACTION_OP_CALL, 0);
        probes_add_site(planner->probes, planner->file, &call->after, ACTION_OP_RETURN, 0);
    }
    return calls->len == 0 || (add_entries(planner, JAXLIB_OP_AWAIT, ACTION_OP_AWAIT, error) &&
                               add_entries(planner, JAXLIB_OP_READY, ACTION_OP_READY, error) &&
                               add_entries(planner, JAXLIB_OP_RESUME, ACTION_OP_RESUME, error));
}

bool plan_tasks(struct planner *planner, GError **error)
{
    return planner->jaxlib->op_calls->len == 0 ||
           add_entries(planner, JAXLIB_SCHEDULE_TASK, ACTION_SCHEDULE_TASK, error);
}

const struct op_call *jaxlib_find_op_call(const struct jaxlib *jaxlib, uint64_t return_address)
{
    for (size_t i = 0; i < jaxlib->op_calls->len; i++)
        if (g_array_index(jaxlib->op_calls, struct op_call, i).returns_to == return_address)
            return &g_array_index(jaxlib->op_calls, struct op_call, i);
    return NULL;
}

int32_t jaxlib_this_spill(struct function *function, bool returns_object)
{
    const struct elf_file *file = image_file(function->image);

    if (file && !function->spill_known) {
        g_autofree struct code *code =
            code_read(file, &(struct elf_symbol){function->address, function->size, 0}, NULL);

        function->spill =
            code ? code_argument_spill(code, returns_object ? REGISTER_RETURNING_ARGUMENT
                                                            : REGISTER_ARGUMENT)
                 : 0;
        function->spill_known = true;
    }
    return function->spill;
}
