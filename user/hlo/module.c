#include "hlo/module.h"

#include <string.h>

#include "frameworks/xla/cxx.h"
#include "frameworks/xla/hlo_layout.h"
#include "frameworks/xla/hlo_registry.h"
#include "hlo/inherit.h"

#define MAX_PAGES_READ (1U << 20)
#define MAX_TEXT_BYTES (256U << 20)

struct reading {
    struct xla_view view;
    struct hlo_layout layout;
    struct hlo_metadata_reader *metadata;
    struct hlo_module *module;
    size_t max_instructions;
    size_t text_bytes;
};

static void free_instruction(void *instruction)
{
    g_clear_pointer(&((struct hlo_instruction *)instruction)->callees, g_array_unref);
    g_free(((struct hlo_instruction *)instruction)->operands);
    g_free(instruction);
}

bool hlo_is_named_for(const struct hlo_instruction *instruction, const char *opcode)
{
    const char *name = instruction->name;
    size_t size = strlen(opcode);

    return strncmp(name, opcode, size) == 0 && (name[size] == '\0' || name[size] == '.');
}

static bool read_instruction(struct reading *reading, uint64_t address, uint64_t computation,
                             struct hlo_instruction *instruction)
{
    const struct xla_view *view = &reading->view;
    const struct hlo_layout *layout = &reading->layout;
    uint64_t metadata =
        layout->metadata ? memory_word(view->memory, address + layout->metadata) : 0;
    char name[CXX_MAX_STRING + 1];

    instruction->origin = (struct hlo_origin){""};
    instruction->shape.text = "";
    if (!xla_is_a(view, address, JAXLIB_INSTRUCTION_VTABLES) ||
        memory_word(view->memory, address + layout->parent) != computation ||
        !cxx_read_string(view->memory, xla_has_libcxx(view), address + layout->name, name) ||
        (metadata && !hlo_read_origin(reading->metadata, metadata, &instruction->origin)))
        return false;
    instruction->name = g_string_chunk_insert(reading->module->strings, name);
    instruction->is_plumbing = xla_is_a(view, address, JAXLIB_PLUMBING_VTABLES) ||
                               hlo_is_named_for(instruction, "tuple") ||
                               hlo_is_named_for(instruction, "bitcast");
    if (layout->shape)
        hlo_shape_read(view->memory,
                       hlo_find_shape(view, address, layout->shape, layout->shape_is_shared),
                       reading->module->strings, &instruction->shape);
    reading->text_bytes += strlen(name) + strlen(instruction->origin.op_name);

    /* The computation that a reduction or a sort applies is a part of it, and not a member. */
    if (layout->extras && !xla_is_a(view, address, JAXLIB_APPLYING_VTABLES)) {
        instruction->callees = hlo_list_callees(view, address, layout->extras, layout->callees);
        if (!instruction->callees)
            return false;
        reading->text_bytes += sizeof(uint64_t) * instruction->callees->len;
        if (instruction->callees->len == 0)
            g_clear_pointer(&instruction->callees, g_array_unref);
    }
    return reading->text_bytes < MAX_TEXT_BYTES;
}

/* `addresses` are those of `own`, which are all the instructions of one computation. */
static bool read_operands(struct reading *reading, const GArray *addresses, const GPtrArray *own)
{
    g_autoptr(GHashTable) by_address = g_hash_table_new(NULL, NULL);
    uint64_t operands[HLO_MAX_OPERANDS];

    for (size_t i = 0; i < own->len; i++)
        g_hash_table_insert(by_address, GSIZE_TO_POINTER(g_array_index(addresses, uint64_t, i)),
                            own->pdata[i]);

    for (size_t i = 0; reading->layout.operands && i < own->len; i++) {
        struct hlo_instruction *instruction = own->pdata[i];
        int count = absl_read_inlined(
            reading->view.memory, g_array_index(addresses, uint64_t, i) + reading->layout.operands,
            operands, HLO_MAX_OPERANDS);

        instruction->operand_count = (size_t)MAX(count, 0);
        instruction->operands = g_new0(struct hlo_instruction *, instruction->operand_count);
        reading->text_bytes += sizeof(void *) * instruction->operand_count;
        for (int k = 0; k < count; k++)
            if (!(instruction->operands[k] =
                      g_hash_table_lookup(by_address, GSIZE_TO_POINTER(operands[k]))))
                return false;
        if (reading->text_bytes >= MAX_TEXT_BYTES)
            return false;
    }
    return true;
}

static bool read_computation(struct reading *reading, uint64_t computation)
{
    g_autoptr(GArray) addresses =
        hlo_list_instructions(&reading->view, computation, reading->layout.instructions);
    struct hlo_module *module = reading->module;
    GPtrArray *own = g_ptr_array_new();

    if (!g_hash_table_insert(module->computations, GSIZE_TO_POINTER(computation), own) ||
        !addresses || module->instructions->len + addresses->len > reading->max_instructions)
        return false;
    for (size_t i = 0; i < addresses->len; i++) {
        struct hlo_instruction *instruction = g_new0(struct hlo_instruction, 1);

        g_ptr_array_add(module->instructions, instruction);
        g_ptr_array_add(own, instruction);
        if (!read_instruction(reading, g_array_index(addresses, uint64_t, i), computation,
                              instruction))
            return false;
        g_hash_table_insert(module->by_name, (char *)instruction->name, instruction);
    }
    return read_operands(reading, addresses, own);
}

static void find_callers(const struct hlo_module *module)
{
    for (size_t i = 0; i < module->instructions->len; i++) {
        struct hlo_instruction *caller = module->instructions->pdata[i];

        for (size_t c = 0; caller->callees && c < caller->callees->len; c++) {
            const GPtrArray *body =
                g_hash_table_lookup(module->computations,
                                    GSIZE_TO_POINTER(g_array_index(caller->callees, uint64_t, c)));

            for (size_t k = 0; body && k < body->len; k++) {
                struct hlo_instruction *inner = body->pdata[k];

                if (inner->caller)
                    break;
                inner->caller = caller;
            }
        }
    }
}

static const char *find_root_scope(const struct hlo_module *module)
{
    for (size_t i = module->instructions->len; i-- > 0;) {
        const char *op_name =
            ((const struct hlo_instruction *)module->instructions->pdata[i])->origin.op_name;
        const char *end = strstr(op_name, ")/");

        if (end)
            return g_string_chunk_insert_len(module->strings, op_name, end + 1 - op_name);
    }
    return "";
}

/* All of such a module was traced under one stack, and its function is not on that. */
static bool is_shared_by_callers(const struct hlo_module *module)
{
    const struct hlo_frame *only = NULL;
    size_t size = strlen(module->root_scope);

    for (size_t i = 0; i < module->instructions->len; i++) {
        const struct hlo_instruction *instruction = module->instructions->pdata[i];
        const struct hlo_frame *frame = instruction->origin.frame;

        if (frame && only && (frame->file != only->file || frame->line != only->line))
            return false;
        only = frame ? frame : only;
    }
    if (!only || !g_str_has_prefix(module->root_scope, "jit(") || strchr(module->root_scope, '<'))
        return false;

    g_autofree char *name = g_strndup(module->root_scope + strlen("jit("), size - strlen("jit()"));
    for (; only; only = only->caller)
        if (!*only->function || g_str_has_suffix(only->function, name))
            return false;
    return true;
}

struct hlo_module *hlo_module_new(const char *name)
{
    struct hlo_module *module = g_new0(struct hlo_module, 1);

    module->name = g_strdup(name);
    module->instructions = g_ptr_array_new_with_free_func(free_instruction);
    module->by_name = g_hash_table_new(g_str_hash, g_str_equal);
    module->computations =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    module->strings = g_string_chunk_new(4096);
    module->frames = g_ptr_array_new_with_free_func(g_free);
    return module;
}

void hlo_module_finish(struct hlo_module *module)
{
    module->root_scope = find_root_scope(module);
    module->is_shared_by_callers = is_shared_by_callers(module);
    find_callers(module);
    hlo_inherit(module);
}

struct hlo_module *hlo_module_read(const struct xla_view *view, uint64_t address,
                                   size_t max_instructions, GError **error)
{
    g_autofree struct memory *cache = memory_cache_new(view->memory, MAX_PAGES_READ);
    struct reading reading = {.view = {cache, view->symbols, view->bias},
                              .max_instructions = max_instructions};
    char name[CXX_MAX_STRING + 1];

    if (!hlo_read_module_name(&reading.view, address, name)) {
        fail(error, "it is gone");
        return NULL;
    }

    g_autoptr(HloModule) module = reading.module = hlo_module_new(name);
    g_autoptr(HloMetadataReader) metadata = reading.metadata =
        hlo_metadata_reader_new(&reading.view, address, module->strings, module->frames, error);
    if (!metadata || !hlo_layout_discover(&reading.view, address, &reading.layout, error))
        return NULL;

    g_autoptr(GArray) computations =
        hlo_list_computations(&reading.view, address, reading.layout.computations);
    bool whole = computations;
    for (size_t i = 0; whole && i < computations->len; i++)
        whole = read_computation(&reading, g_array_index(computations, uint64_t, i));
    if (!whole) {
        fail(error, "an instruction failed its checks, or there are over %zu", max_instructions);
        return NULL;
    }
    module->has_shapes = reading.layout.shape;
    hlo_module_finish(module);
    return g_steal_pointer(&module);
}

void hlo_module_free(struct hlo_module *module)
{
    if (!module)
        return;
    g_hash_table_unref(module->computations);
    g_hash_table_unref(module->by_name);
    g_ptr_array_unref(module->instructions);
    g_string_chunk_free(module->strings);
    g_ptr_array_unref(module->frames);
    g_free(module->name);
    g_free(module);
}

GPtrArray *hlo_list_members(const struct hlo_module *module,
                            const struct hlo_instruction *instruction)
{
    g_autoptr(GPtrArray) callers = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GPtrArray *members = g_ptr_array_new();

    g_ptr_array_add(callers, (void *)instruction);
    for (size_t next = 0; next < callers->len; next++) {
        const GArray *callees = ((const struct hlo_instruction *)callers->pdata[next])->callees;

        for (size_t c = 0; callees && c < callees->len; c++) {
            GPtrArray *body = g_hash_table_lookup(
                module->computations, GSIZE_TO_POINTER(g_array_index(callees, uint64_t, c)));

            if (!body || !g_hash_table_add(seen, body))
                continue;
            for (size_t i = 0; i < body->len; i++) {
                struct hlo_instruction *inner = body->pdata[i];

                if (inner->callees)
                    g_ptr_array_add(callers, inner);
                else if (!inner->is_plumbing)
                    g_ptr_array_add(members, inner);
            }
        }
    }
    return members;
}

bool hlo_has_own_scope(const struct hlo_instruction *instruction, const GPtrArray *members)
{
    for (size_t i = 0; i < members->len; i++)
        if (hlo_has_scope(members->pdata[i]))
            return true;
    return hlo_has_scope(instruction);
}

char *hlo_list_operand_shapes(const struct hlo_instruction *instruction, size_t limit)
{
    GString *text = g_string_new(NULL);

    for (size_t i = 0; i < instruction->operand_count; i++) {
        if (text->len > limit)
            return g_string_free(g_string_append(text, ";…"), false);
        g_string_append_printf(text, "%s%s", i ? ";" : "", instruction->operands[i]->shape.text);
    }
    return g_string_free(text, false);
}

bool hlo_may_be_idle(const char *module)
{
    /* JAX jits these by itself, and its own functions, whose names begin with _. */
    static const char *const meant_to_be[] = {"jit_convert_element_type",
                                              "jit_copy",

                                              "jit_stage",
                                              "jit_identity",
                                              "jit_squeeze",
                                              "jit_broadcast_in_dim",
                                              "jit_reshape",
                                              "jit_ravel",
                                              "jit_transpose",
                                              "jit_expand_dims",
                                              "jit_atleast_1d",
                                              "jit_atleast_2d",

                                              "jit_iota",
                                              "jit_bitcast_convert_type",
                                              "jit_stop_gradient",
                                              NULL};

    return g_strv_contains(meant_to_be, module) ||
           (g_str_has_prefix(module, "jit__") && !g_str_has_prefix(module, "jit__lambda"));
}

bool hlo_module_is_idle(const struct hlo_module *module)
{
    for (size_t i = 0; i < module->instructions->len; i++) {
        const struct hlo_instruction *instruction = module->instructions->pdata[i];

        /* XLA copies a result that is an argument. What the user wrote has a scope. */
        if (instruction->callees || strchr(instruction->origin.op_name, '/') ||
            !(instruction->is_plumbing || hlo_is_named_for(instruction, "copy")))
            return false;
    }
    return !hlo_may_be_idle(module->name);
}
