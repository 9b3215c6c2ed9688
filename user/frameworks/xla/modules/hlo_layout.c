#include "frameworks/xla/modules/hlo_layout.h"

#include <string.h>

#include "frameworks/xla/cxx.h"

#define MAX_MODULE_OFFSET 2048
#define MAX_COMPUTATION_OFFSET 512
#define MAX_INSTRUCTION_OFFSET 768
#define MAX_EXTRAS_OFFSET 256
#define MAX_CALLEES 4096
#define MAX_WITNESSES 64

/* xla::PtrVec holds one pointer as it is, and tags any other number of them. */
#define PTRVEC_EMPTY 1
#define PTRVEC_BIG 3

struct witness {
    uint64_t instruction;
    uint64_t computation;
};

struct evidence {
    const struct xla_view *view;
    GHashTable *computations;
    GArray *witnesses;
    bool has_callers;
    uint32_t callees; /* the offset that is being tried */
    bool shape_is_shared;
};

/* Keeps the last word of each element, unless it is null: XLA leaves holes where it removes. */
static GArray *list_pointers(const struct xla_view *view, uint64_t vector, size_t element_words)
{
    GArray *words = cxx_read_vector(view->memory, vector, HLO_MAX_INSTRUCTIONS * element_words);
    guint count = 0;

    for (size_t i = element_words - 1; words && i < words->len; i += element_words)
        if (g_array_index(words, uint64_t, i))
            g_array_index(words, uint64_t, count++) = g_array_index(words, uint64_t, i);
    return words ? g_array_set_size(words, count) : NULL;
}

GArray *hlo_list_computations(const struct xla_view *view, uint64_t module, uint32_t offset)
{
    return list_pointers(view, module + offset, 1);
}

GArray *hlo_list_instructions(const struct xla_view *view, uint64_t computation, uint32_t offset)
{
    return list_pointers(view, computation + offset, 2); /* an opcode, and the instruction */
}

GArray *hlo_list_callees(const struct xla_view *view, uint64_t instruction, uint32_t extras,
                         uint32_t offset)
{
    uint64_t members = memory_word(view->memory, instruction + extras);
    uint64_t list =
        is_pointer(members) ? memory_word(view->memory, members + offset) : PTRVEC_EMPTY;
    g_autoptr(GArray) callees = g_array_new(false, false, sizeof(uint64_t));

    if (is_pointer(list)) {
        g_array_append_val(callees, list);
    } else if ((list & 3) == PTRVEC_BIG) {
        uint64_t count = memory_word(view->memory, list - PTRVEC_BIG);

        if (count > MAX_CALLEES ||
            !view->memory->read(view->memory, list - PTRVEC_BIG + 16,
                                g_array_set_size(callees, (guint)count)->data, 8 * count))
            return NULL;
    }
    return g_steal_pointer(&callees);
}

static bool contains(const GArray *addresses, uint64_t address)
{
    for (size_t i = 0; i < addresses->len; i++)
        if (g_array_index(addresses, uint64_t, i) == address)
            return true;
    return false;
}

/* A stale pointer before the true list reads as a vector too, and the freed memory that it spans
 * can begin with an instruction. It ends with the allocator's header of the true list. */
static bool ends_in_instructions(const struct xla_view *view, const GArray *list)
{
    for (size_t i = list->len; i-- > 0 && list->len - i <= MAX_WITNESSES;)
        if (!xla_is_a(view, g_array_index(list, uint64_t, i), JAXLIB_INSTRUCTION_VTABLES))
            return false;
    return list->len > 0;
}

static uint32_t find_instructions(const struct xla_view *view, uint64_t computation)
{
    for (uint32_t offset = 8; offset < MAX_COMPUTATION_OFFSET; offset += 8) {
        g_autoptr(GArray) list = hlo_list_instructions(view, computation, offset);
        uint64_t opcode =
            memory_word(view->memory, memory_word(view->memory, computation + offset));

        /* Other lists of instructions have no opcodes between them. */
        if (list && !xla_is_a(view, opcode, JAXLIB_INSTRUCTION_VTABLES) &&
            ends_in_instructions(view, list))
            return offset;
    }
    return 0;
}

/* The pointer to the entry computation and the true list's first two words read as a vector too.
 * That spans the heap up to the true list, and so it ends with the allocator's header. */
static bool ends_in_a_computation(const struct xla_view *view, const GArray *list, uint32_t offset)
{
    g_autoptr(GArray) instructions =
        hlo_list_instructions(view, g_array_index(list, uint64_t, list->len - 1), offset);

    return instructions && ends_in_instructions(view, instructions);
}

/* The list of computations follows the pointer to the entry computation, which is one of them. The
 * result has that one again, at its end. */
static GArray *find_computations(const struct xla_view *view, uint64_t module,
                                 struct hlo_layout *layout)
{
    for (uint32_t offset = 16; offset < MAX_MODULE_OFFSET; offset += 8) {
        uint64_t entry = memory_word(view->memory, module + offset - 8);
        g_autoptr(GArray) list =
            is_pointer(entry) ? hlo_list_computations(view, module, offset) : NULL;

        if (list && contains(list, entry) &&
            (layout->instructions = find_instructions(view, entry)) &&
            ends_in_a_computation(view, list, layout->instructions)) {
            layout->computations = offset;
            return g_array_append_val(g_steal_pointer(&list), entry);
        }
    }
    return NULL;
}

/* Takes instructions of each sort that the tests below need, from the entry computation back. */
static void gather(struct evidence *evidence, const GArray *computations, uint32_t offset)
{
    size_t counts[2] = {0};

    for (size_t c = computations->len;
         c-- > 0 && counts[1] < MAX_WITNESSES && computations->len - c < 256;) {
        struct witness witness = {.computation = g_array_index(computations, uint64_t, c)};
        g_autoptr(GArray) list = hlo_list_instructions(evidence->view, witness.computation, offset);

        for (size_t i = list ? list->len : 0; i-- > 0 && list->len - i < 1024;) {
            witness.instruction = g_array_index(list, uint64_t, i);
            if (counts[xla_is_a(evidence->view, witness.instruction, JAXLIB_CALLING_VTABLES)]++ <
                MAX_WITNESSES)
                g_array_append_val(evidence->witnesses, witness);
        }
    }
    evidence->has_callers = counts[1] > 0;
}

enum verdict {
    AGAINST,
    SILENT,
    FOR
};
typedef enum verdict test(const struct evidence *evidence, const struct witness *witness,
                          uint32_t offset);

static enum verdict is_parent(const struct evidence *evidence, const struct witness *witness,
                              uint32_t offset)
{
    return memory_word(evidence->view->memory, witness->instruction + offset) ==
                   witness->computation
               ? FOR
               : AGAINST;
}

static enum verdict is_name(const struct evidence *evidence, const struct witness *witness,
                            uint32_t offset)
{
    const struct xla_view *view = evidence->view;
    char name[CXX_MAX_STRING + 1];

    return cxx_read_string(view->memory, xla_has_libcxx(view), witness->instruction + offset,
                           name) &&
                   *name && !name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_.-")]
               ? FOR
               : AGAINST;
}

static enum verdict is_metadata(const struct evidence *evidence, const struct witness *witness,
                                uint32_t offset)
{
    uint64_t metadata = memory_word(evidence->view->memory, witness->instruction + offset);

    if (!metadata)
        return SILENT;
    return xla_is_a(evidence->view, metadata, JAXLIB_METADATA_VTABLE) ? FOR : AGAINST;
}

static enum verdict is_extras(const struct evidence *evidence, const struct witness *witness,
                              uint32_t offset)
{
    if (!xla_is_a(evidence->view, witness->instruction, JAXLIB_CALLING_VTABLES))
        return SILENT;

    g_autoptr(GArray) callees =
        hlo_list_callees(evidence->view, witness->instruction, offset, evidence->callees);
    uint64_t callee = callees && callees->len == 1 ? g_array_index(callees, uint64_t, 0) : 0;
    return callee != witness->computation &&
                   g_hash_table_contains(evidence->computations, GSIZE_TO_POINTER(callee))
               ? FOR
               : AGAINST;
}

static enum verdict is_operands(const struct evidence *evidence, const struct witness *witness,
                                uint32_t offset)
{
    uint64_t operands[HLO_MAX_OPERANDS];
    int count = absl_read_inlined(evidence->view->memory, witness->instruction + offset, operands,
                                  HLO_MAX_OPERANDS);

    if (count <= 0)
        return count == 0 ? SILENT : AGAINST;
    return xla_is_a(evidence->view, operands[0], JAXLIB_INSTRUCTION_VTABLES) &&
                   xla_is_a(evidence->view, operands[count - 1], JAXLIB_INSTRUCTION_VTABLES)
               ? FOR
               : AGAINST;
}

uint64_t hlo_find_shape(const struct xla_view *view, uint64_t instruction, uint32_t offset,
                        bool is_shared)
{
    return is_shared ? memory_word(view->memory, instruction + offset) : instruction + offset;
}

static enum verdict is_shape(const struct evidence *evidence, const struct witness *witness,
                             uint32_t offset)
{
    uint64_t address =
        hlo_find_shape(evidence->view, witness->instruction, offset, evidence->shape_is_shared);
    struct hlo_shape shape;

    return hlo_shape_read(evidence->view->memory, address, NULL, &shape) ? FOR : AGAINST;
}

/* The first offset that some instruction speaks for, and none against. */
static uint32_t elect(const struct evidence *evidence, test *judge)
{
    for (uint32_t offset = 8; offset < MAX_INSTRUCTION_OFFSET; offset += 8) {
        enum verdict verdict = SILENT;
        bool supported = false;

        for (size_t i = 0; i < evidence->witnesses->len && verdict != AGAINST; i++) {
            verdict =
                judge(evidence, &g_array_index(evidence->witnesses, struct witness, i), offset);
            supported |= verdict == FOR;
        }
        if (supported && verdict != AGAINST)
            return offset;
    }
    return 0;
}

/* In every build the shape comes before the name. */
static void elect_shape(struct evidence *evidence, struct hlo_layout *layout)
{
    for (int is_shared = 1; is_shared >= 0 && !layout->shape; is_shared--) {
        evidence->shape_is_shared = layout->shape_is_shared = is_shared;
        layout->shape = elect(evidence, is_shape);
        if (layout->shape > layout->name || layout->shape <= layout->operands)
            layout->shape = 0;
    }
}

bool hlo_layout_discover(const struct xla_view *view, uint64_t module, struct hlo_layout *layout,
                         GError **error)
{
    g_autoptr(GArray) computations = find_computations(view, module, layout);
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) witnesses = g_array_new(false, false, sizeof(struct witness));
    struct evidence evidence = {.view = view, .computations = known, .witnesses = witnesses};

    if (!computations)
        return fail(error, "its computations were not found");
    for (size_t i = 0; i < computations->len; i++)
        g_hash_table_add(known, GSIZE_TO_POINTER(g_array_index(computations, uint64_t, i)));
    gather(&evidence, computations, layout->instructions);
    layout->parent = elect(&evidence, is_parent);
    layout->name = elect(&evidence, is_name);
    layout->metadata = elect(&evidence, is_metadata);
    layout->operands = elect(&evidence, is_operands);
    elect_shape(&evidence, layout);
    for (; evidence.has_callers && !layout->extras && evidence.callees < MAX_EXTRAS_OFFSET;
         evidence.callees += 8) {
        layout->extras = elect(&evidence, is_extras);
        layout->callees = evidence.callees;
    }
    if (evidence.has_callers && !layout->extras)
        return fail(error, "the members of its fusions were not found");
    return (layout->parent && layout->name) ||
           fail(error, "its instructions' names were not found");
}
