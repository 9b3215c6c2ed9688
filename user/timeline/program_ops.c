#include "timeline/program_ops.h"

#include <string.h>

#include "hlo.pb-c.h"
#include "runtime/cpython.h"
#include "runtime/hlo_work.h"
#include "timeline/scopes.h"

#define MAX_SOURCE_DEPTH 256
#define MAX_MEMBERS 100000 /* of one fusion */
#define MIXER UINT64_C(0x9e3779b97f4a7c15)

struct entry {
    const Hlo__Instruction *instruction;
    const Hlo__Computation *computation;
    const struct op *op;
    uint64_t look; /* of a fusion: equal if the code might be */
};

struct program_index {
    Hlo__Proto *proto; /* NULL if it is damaged */
    GHashTable *by_name;
    GHashTable *by_kernel;
    GHashTable *computations; /* by id */
    GHashTable *looks;        /* how many fusions have each */
    const char *root;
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

static struct program_index *index_of(struct program *program)
{
    if (program->index)
        return program->index;

    struct program_index *index = program->index = g_new(struct program_index, 1);
    *index = (struct program_index){
        .proto = hlo__proto__unpack(NULL, program->proto->len, program->proto->data),
        .by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
        .by_kernel = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .computations = g_hash_table_new(NULL, NULL),
        .looks = g_hash_table_new(NULL, NULL),
        .root = ""};

    const Hlo__Module *module = index->proto ? index->proto->module : NULL;
    for (size_t c = 0; module && c < module->n_computations; c++) {
        const Hlo__Computation *computation = module->computations[c];

        /* Callees come before their callers. Knowing no later one rules out a loop. */
        for (size_t i = 0; i < computation->n_instructions; i++) {
            const Hlo__Metadata *metadata = computation->instructions[i]->metadata;

            index_instruction(index, computation, computation->instructions[i]);
            if (metadata && strstr(metadata->op_name, ")/"))
                index->root = metadata->op_name;
        }
        g_hash_table_insert(index->computations, GSIZE_TO_POINTER(computation->id),
                            (void *)computation);
    }
    return index;
}

void program_index_free(struct program_index *index)
{
    if (!index)
        return;
    g_hash_table_unref(index->by_name);
    g_hash_table_unref(index->by_kernel);
    g_hash_table_unref(index->computations);
    g_hash_table_unref(index->looks);
    hlo__proto__free_unpacked(index->proto, NULL);
    g_free(index);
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

/* An id's upper half is its computation's, where it is given at all. */
static const Hlo__Shape *operand_shape(const struct entry *entry, size_t operand)
{
    for (size_t i = 0;
         operand < entry->instruction->n_operand_ids && i < entry->computation->n_instructions; i++)
        if ((uint32_t)entry->computation->instructions[i]->id ==
            (uint32_t)entry->instruction->operand_ids[operand])
            return entry->computation->instructions[i]->shape;
    return NULL;
}

/* Of the dimensions at those places, or of all if `places` is NULL. */
static double product(const Hlo__Shape *shape, const int64_t *places, size_t count)
{
    double result = shape != NULL;

    for (size_t i = 0; shape && i < (places ? count : shape->n_dimensions); i++) {
        uint64_t place = places ? (uint64_t)places[i] : i;

        result *=
            place < shape->n_dimensions ? (double)CLAMP(shape->dimensions[place], 0, INT32_MAX) : 0;
    }
    return MIN(result, 1e30);
}

/* A multiplication and an addition for each term of each output element. Padding counts too. */
static double flops_of(const struct entry *entry)
{
    const Hlo__Instruction *instruction = entry->instruction;
    const Hlo__ConvolutionDimensions *convolution = instruction->convolution;
    double outputs = product(instruction->shape, NULL, 0);

    if (is(instruction, "dot") && instruction->dot)
        return 2 * outputs *
               (instruction->dot->n_left_contracting
                    ? product(operand_shape(entry, 0), instruction->dot->left_contracting,
                              instruction->dot->n_left_contracting)
                    : 1);
    if (!is(instruction, "convolution") || !convolution)
        return 0;

    const Hlo__Shape *kernel = operand_shape(entry, 1);
    return 2 * outputs * product(kernel, &convolution->kernel_input_feature, 1) *
           (convolution->n_kernel_spatial
                ? product(kernel, convolution->kernel_spatial, convolution->n_kernel_spatial)
                : 1);
}

double program_flops(struct program *program, const char *instruction)
{
    const struct entry *entry = g_hash_table_lookup(index_of(program)->by_name, instruction);
    g_autoptr(GArray) members = entry ? list_members(program->index, entry) : NULL;
    double flops = 0;

    for (size_t i = 0; members && i < members->len; i++)
        flops += flops_of(&g_array_index(members, struct entry, i));
    return flops;
}

static const struct stack *push_line(struct catalog *catalog, const struct stack *callers,
                                     const char *function, const char *file, int32_t line)
{
    g_autofree char *valid_function = g_utf8_make_valid(function, -1);
    g_autofree char *valid_file = g_utf8_make_valid(file, -1);

    return catalog_push(
        catalog, callers,
        catalog_frame(catalog, cpython_is_library(file) ? FRAME_PYTHON_LIBRARY : FRAME_PYTHON,
                      valid_function, valid_file, (uint32_t)line));
}

static const struct stack *trace_of(const Hlo__FrameIndex *index, struct catalog *catalog,
                                    const Hlo__Metadata *metadata)
{
    size_t places[MAX_SOURCE_DEPTH];
    const struct stack *trace = NULL;
    size_t count = 0;

    for (size_t id = (size_t)metadata->frame_id;
         index && id - 1 < index->n_frames && count < MAX_SOURCE_DEPTH;
         id = (size_t)index->frames[id - 1]->parent_id)
        places[count++] = (size_t)index->frames[id - 1]->location_id - 1;

    while (count-- > 0) {
        const Hlo__FrameIndex__Location *at =
            places[count] < index->n_locations ? index->locations[places[count]] : NULL;

        if (at && (size_t)at->file_id - 1 < index->n_files)
            trace = push_line(catalog, trace,
                              (size_t)at->function_id - 1 < index->n_functions
                                  ? index->functions[at->function_id - 1]
                                  : "",
                              index->files[at->file_id - 1], at->line);
    }
    return trace || !*metadata->source_file
               ? trace
               : push_line(catalog, NULL, "", metadata->source_file, metadata->source_line);
}

/* As hlo_work() estimates it. A fusion's own is its members'. */
static double work_of(const struct entry *entry)
{
    const Hlo__Instruction *instruction = entry->instruction;
    double flops = flops_of(entry);

    if (flops > 0 || is(instruction, "fusion"))
        return flops / 2 * HLO_WORK_OF_PRODUCT;
    return hlo_work_per_element(instruction->opcode) *
           product(is(instruction, "reduce") ? operand_shape(entry, 0) : instruction->shape, NULL,
                   0);
}

static const struct op *op_of(struct program *program, struct catalog *catalog, struct entry *entry)
{
    static const char *const plumbing[] = {
        "parameter", "constant", "broadcast", "get-tuple-element", "tuple", "bitcast", NULL};
    const struct program_index *index = program->index;

    if (!entry || entry->op)
        return entry ? entry->op : NULL;

    const Hlo__Metadata *own = entry->instruction->metadata;
    g_autoptr(GArray) members = list_members(index, entry);
    g_autofree char *root = g_utf8_make_valid(
        index->root, *index->root ? strstr(index->root, ")/") + 1 - index->root : 0);
    g_autofree char *name = g_utf8_make_valid(entry->instruction->name, -1);
    g_autofree char *op_name = g_utf8_make_valid(own ? own->op_name : "", -1);
    struct op *op = catalog_new_op(catalog, program->name, name, op_name, root);

    for (size_t i = 0; i < members->len; i++) {
        const Hlo__Instruction *member = g_array_index(members, struct entry, i).instruction;
        g_autofree char *text =
            member->metadata ? g_utf8_make_valid(member->metadata->op_name, -1) : NULL;

        if (text && (i == 0 || !g_strv_contains(plumbing, member->opcode)))
            scopes_add_origin(
                catalog, op, text,
                trace_of(index->proto->module->frame_index, catalog, member->metadata),
                work_of(&g_array_index(members, struct entry, i)));
    }
    op->program = program;
    op->flops = program_flops(program, entry->instruction->name);
    scopes_finish_op(catalog, op);
    return entry->op = op;
}

const struct op *program_op(struct program *program, struct catalog *catalog,
                            const char *instruction)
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
