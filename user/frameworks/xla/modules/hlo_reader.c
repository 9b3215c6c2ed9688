#include "frameworks/xla/modules/hlo_reader.h"

#include "frameworks/xla/cxx.h"
#include "frameworks/xla/modules/hlo_layout.h"
#include "frameworks/xla/modules/hlo_metadata.h"
#include "frameworks/xla/modules/hlo_registry.h"
#include "frameworks/xla/modules/hlo_shape.h"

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
    instruction->address = address;
    instruction->shape_address =
        layout->shape ? hlo_find_shape(view, address, layout->shape, layout->shape_is_shared) : 0;
    hlo_shape_read(view->memory, instruction->shape_address, reading->module->strings,
                   &instruction->shape);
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
