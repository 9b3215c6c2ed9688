#include "model/program_ops.h"

#include <string.h>

#include "capture/python_frames.h"
#include "hlo.pb-c.h"
#include "hlo/inherit.h"
#include "hlo/work.h"
#include "model/program_flops.h"
#include "model/program_module.h"
#include "model/scopes.h"

#define MAX_SOURCE_DEPTH 256
#define MAX_MEMBERS 100000 /* of one fusion */
#define MAX_OPERAND_TEXT 2048
#define MIXER UINT64_C(0x9e3779b97f4a7c15)

struct entry {
    const Hlo__Instruction *instruction;
    const Hlo__Computation *computation;
    struct op *op;
    uint64_t look; /* of a fusion: equal if the code might be */
};

struct program_index {
    Hlo__Proto *proto; /* NULL if it is damaged */
    GHashTable *by_name;
    GHashTable *by_kernel;
    GHashTable *computations;  /* by id */
    GHashTable *looks;         /* how many fusions have each */
    struct hlo_module *module; /* made when the first op is */
};

static bool is(const Hlo__Instruction *instruction, const char *opcode)
{
    return strcmp(instruction->opcode, opcode) == 0;
}

static const Hlo__Computation *fused_body(const struct program_index *index,
                                          const Hlo__Instruction *instruction)
{
    return is(instruction, "fusion") && instruction->n_callee_ids == 1
               ? g_hash_table_lookup(index->computations,
                                     GSIZE_TO_POINTER(instruction->callee_ids[0]))
               : NULL;
}

/* A sum, so that the order of the instructions does not matter. */
static uint64_t look_of(const Hlo__Computation *body)
{
    uint64_t sum = 1;

    for (size_t i = 0; i < MIN(body->n_instructions, MAX_MEMBERS); i++) {
        const Hlo__Shape *shape = body->instructions[i]->shape;
        uint64_t hash = g_str_hash(body->instructions[i]->opcode);

        for (size_t d = 0; shape && d < shape->n_dimensions; d++)
            hash = hash * MIXER + (uint64_t)shape->dimensions[d];
        hash = (hash + (shape ? (uint64_t)shape->element_type : 0)) * MIXER;
        sum += hash ^ hash >> 29;
    }
    return sum;
}

static void index_instruction(struct program_index *index, const Hlo__Computation *computation,
                              const Hlo__Instruction *instruction)
{
    const Hlo__Computation *body = fused_body(index, instruction);
    struct entry entry = {instruction, computation, .look = body ? look_of(body) : 0};
    void *look = GSIZE_TO_POINTER(entry.look);

    if (g_hash_table_contains(index->by_name, instruction->name))
        return;

    struct entry *kept = g_memdup2(&entry, sizeof(entry));
    g_hash_table_insert(index->by_name, instruction->name, kept);
    if (!body)
        return;

    char *kernel =
        g_strcanon(g_strdup(instruction->name), G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS, '_');
    g_hash_table_insert(index->by_kernel, kernel,
                        g_hash_table_contains(index->by_kernel, kernel) ? NULL : kept);
    g_hash_table_insert(
        index->looks, look,
        GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(index->looks, look)) + 1));
}

static void free_index(struct program_index *index)
{
    g_hash_table_unref(index->by_name);
    g_hash_table_unref(index->by_kernel);
    g_hash_table_unref(index->computations);
    g_hash_table_unref(index->looks);
    hlo_module_free(index->module);
    hlo__proto__free_unpacked(index->proto, NULL);
    g_free(index);
}

static struct program_index *index_of(struct program *program)
{
    if (program->index)
        return program->index;

    struct program_index *index = program->index = g_new(struct program_index, 1);
    program->free_index = free_index;
    *index = (struct program_index){
        .proto = hlo__proto__unpack(NULL, program->proto->len, program->proto->data),
        .by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
        .by_kernel = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .computations = g_hash_table_new(NULL, NULL),
        .looks = g_hash_table_new(NULL, NULL)};

    const Hlo__Module *module = index->proto ? index->proto->module : NULL;
    for (size_t c = 0; module && c < module->n_computations; c++) {
        const Hlo__Computation *computation = module->computations[c];

        /* Callees come before their callers. Knowing no later one rules out a loop. */
        for (size_t i = 0; i < computation->n_instructions; i++)
            index_instruction(index, computation, computation->instructions[i]);
        g_hash_table_insert(index->computations, GSIZE_TO_POINTER(computation->id),
                            (void *)computation);
    }
    return index;
}

/* The entry's own, and then those fused into it at any depth. */
static GArray *list_members(const struct program_index *index, const struct entry *entry)
{
    GArray *members =
        g_array_append_vals(g_array_new(false, false, sizeof(struct entry)), entry, 1);

    for (size_t next = 0; next < members->len; next++) {
        const Hlo__Computation *body =
            fused_body(index, g_array_index(members, struct entry, next).instruction);

        for (size_t i = 0; body && i < body->n_instructions && members->len < MAX_MEMBERS; i++)
            g_array_append_vals(
                members, &(struct entry){.instruction = body->instructions[i], .computation = body},
                1);
    }
    return members;
}

double program_flops(struct program *program, const char *instruction)
{
    const struct entry *entry = g_hash_table_lookup(index_of(program)->by_name, instruction);
    g_autoptr(GArray) members = entry ? list_members(program->index, entry) : NULL;
    double flops = 0;

    for (size_t i = 0; members && i < members->len; i++)
        flops += instruction_flops(g_array_index(members, struct entry, i).computation,
                                   g_array_index(members, struct entry, i).instruction);
    return flops;
}

static const struct stack *trace_of(struct catalog *catalog, const struct hlo_module *module,
                                    const struct hlo_frame *frame)
{
    const struct hlo_frame *frames[MAX_SOURCE_DEPTH];
    const struct stack *trace = NULL;
    size_t count = 0;

    for (; frame && !module->is_shared_by_callers && count < MAX_SOURCE_DEPTH;
         frame = frame->caller)
        frames[count++] = frame;
    while (count-- > 0) {
        frame = frames[count];
        trace = catalog_push(catalog, trace,
                             catalog_frame(catalog, python_frame_kind(frame->file), frame->function,
                                           frame->file, frame->line));
    }
    return trace;
}

/* A member that XLA added to an op may have a scope but no stack. It takes the op's. */
static void add_origin(struct catalog *catalog, const struct hlo_module *module, struct op *op,
                       const struct hlo_instruction *instruction, const struct hlo_frame *of_op,
                       double work)
{
    struct hlo_origin origin = hlo_inherited_origin(instruction);

    scopes_add_origin(catalog, op, origin.op_name,
                      trace_of(catalog, module, origin.frame ? origin.frame : of_op), work);
}

static bool has_opcode_among(const struct entry *entry, const char *const *prefixes)
{
    while (*prefixes && !g_str_has_prefix(entry->instruction->opcode, *prefixes))
        prefixes++;
    return *prefixes;
}

static struct op *op_of(struct program *program, struct catalog *catalog, struct entry *entry)
{
    static const char *const control_flow[] = {"while", "conditional", "call", NULL};
    static const char *const collectives[] = {"all-", "reduce-scatter", "collective-",
                                              "ragged-all-to-all", NULL};
    struct program_index *index = program->index;

    if (!entry || entry->op)
        return entry ? entry->op : NULL;
    if (!index->module)
        index->module = program_module_new(index->proto->module, program->name);

    const struct hlo_module *module = index->module;
    const struct hlo_instruction *own =
        g_hash_table_lookup(module->by_name, entry->instruction->name);
    if (!own)
        return NULL;

    bool has_body = has_opcode_among(entry, control_flow);
    g_autoptr(GPtrArray) members = has_body ? g_ptr_array_new() : hlo_list_members(module, own);
    g_autofree char *operands = hlo_list_operand_shapes(own, MAX_OPERAND_TEXT);
    struct op *op = catalog_new_op(catalog, program->name, own->name,
                                   hlo_inherited_origin(own).op_name, module->root_scope);

    op->program = program;
    op->is_inherited = hlo_is_inherited(module, own, members);
    op->purpose = has_opcode_among(entry, collectives) ? FOR_COLLECTIVE : FOR_COMPUTING;
    op->shape = catalog_text(catalog, own->shape.text);
    op->operand_shapes = catalog_text(catalog, operands);
    op->bytes = has_body ? 0 : (uint64_t)MIN(hlo_bytes_accessed(module, own), 1e18);
    op->flops = program_flops(program, own->name);

    const struct hlo_frame *frame = hlo_inherited_origin(own).frame;
    for (size_t i = 0; !frame && i < members->len; i++)
        frame = hlo_inherited_origin(members->pdata[i]).frame;
    add_origin(catalog, module, op, own, frame, 0);
    for (size_t i = 0; i < MIN(members->len, MAX_MEMBERS); i++)
        add_origin(catalog, module, op, members->pdata[i], frame, hlo_work(members->pdata[i]) + 1);
    scopes_finish_op(catalog, op);
    return entry->op = op;
}

struct op *program_op(struct program *program, struct catalog *catalog, const char *instruction)
{
    return op_of(program, catalog, g_hash_table_lookup(index_of(program)->by_name, instruction));
}

const struct op *program_op_of_kernel(struct program *program, struct catalog *catalog,
                                      const char *kernel)
{
    struct entry *entry = g_hash_table_lookup(index_of(program)->by_kernel, kernel);

    return entry && GPOINTER_TO_SIZE(g_hash_table_lookup(program->index->looks,
                                                         GSIZE_TO_POINTER(entry->look))) == 1
               ? op_of(program, catalog, entry)
               : NULL;
}
