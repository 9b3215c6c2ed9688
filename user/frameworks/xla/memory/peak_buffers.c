#include "frameworks/xla/memory/peak_buffers.h"

#include <math.h>

#include "frameworks/xla/memory/buffer_plan.h"
#include "frameworks/xla/modules/hlo_shape.h"
#include "frameworks/xla/ops/op_records.h"
#include "hlo/backward.h"

#define MAX_PAGES 65536
#define MAX_BUFFERS 200000
#define LISTED_BUFFERS 128 /* the rest are added up by their kind */
#define LEAST_BYTES 1024   /* for a module to be listed */
#define LEAST_DONATED_BYTES (1U << 16)

struct buffer {
    const struct hlo_instruction *instruction; /* or NULL */
    const char *shape;
    uint64_t bytes;
    enum buffer_kind kind;
    bool could_be_donated;
};

struct listing {
    struct classes classes;
    const struct hlo_module *module;
    GHashTable *by_address; /* of the instructions */
    GArray *buffers;
};

static enum buffer_kind kind_of(const struct allocation *allocation)
{
    if (allocation->is_argument)
        return allocation->is_output ? BUFFER_DONATED : BUFFER_ARGUMENT;
    return allocation->is_output ? BUFFER_OUTPUT : BUFFER_TEMPORARY;
}

static struct buffer read_value(const struct listing *listing, const struct planned_value *value)
{
    struct memory *memory = listing->classes.memory;
    const struct hlo_instruction *instruction =
        g_hash_table_lookup(listing->by_address, GSIZE_TO_POINTER(value->instruction));
    uint64_t address = instruction ? instruction->shape_address : 0;
    struct hlo_shape shape;

    for (int i = 0; address && i < value->rank; i++)
        address = hlo_shape_element(memory, address, value->index[i]);
    hlo_shape_read(memory, address, listing->module->strings, &shape);
    /* A tuple's own buffer only points to its elements. */
    return (struct buffer){instruction, shape.text,
                           *shape.text == '(' ? 0 : (uint64_t)MIN(ceil(shape.bytes), 0x1p56)};
}

/* What its values leave of an allocation is listed too, so that a module's rows add up to its plan.
 */
static void add_allocation(const struct listing *listing, const struct allocation *allocation)
{
    g_autoptr(GArray) peak = buffer_plan_read_peak(&listing->classes, allocation);
    uint64_t left = allocation->bytes;

    for (size_t i = 0; i < peak->len && listing->buffers->len < MAX_BUFFERS; i++) {
        struct buffer buffer = read_value(listing, &g_array_index(peak, struct planned_value, i));

        buffer.kind = kind_of(allocation);
        if (buffer.bytes == 0 || buffer.bytes > left)
            continue;
        left -= buffer.bytes;
        g_array_append_val(listing->buffers, buffer);
    }
    if (left)
        g_array_append_vals(listing->buffers, &(struct buffer){NULL, "", left, kind_of(allocation)},
                            1);
}

static int larger_first(const void *left, const void *right)
{
    const struct buffer *a = left;
    const struct buffer *b = right;

    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

/* XLA can give an argument's memory to an output of its size that has none yet. */
static void mark_donations(GArray *buffers, const GArray *allocations)
{
    g_autoptr(GHashTable) outputs = g_hash_table_new(NULL, NULL); /* how many have each size */

    for (size_t i = 0; i < allocations->len; i++) {
        const struct allocation *allocation = &g_array_index(allocations, struct allocation, i);
        void *size = GSIZE_TO_POINTER(allocation->bytes);

        if (kind_of(allocation) == BUFFER_OUTPUT && allocation->bytes >= LEAST_DONATED_BYTES)
            g_hash_table_insert(
                outputs, size,
                GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(outputs, size)) + 1));
    }
    for (size_t i = 0; i < buffers->len; i++) {
        struct buffer *buffer = &g_array_index(buffers, struct buffer, i);
        size_t left =
            GPOINTER_TO_SIZE(g_hash_table_lookup(outputs, GSIZE_TO_POINTER(buffer->bytes)));

        if ((buffer->could_be_donated =
                 left && buffer->instruction && buffer->kind == BUFFER_ARGUMENT))
            g_hash_table_insert(outputs, GSIZE_TO_POINTER(buffer->bytes),
                                GSIZE_TO_POINTER(left - 1));
    }
}

static void write_buffer(struct xla_process *process, uint32_t program,
                         const struct hlo_module *module, const struct buffer *buffer, bool is_kept)
{
    const struct hlo_instruction *instruction = buffer->instruction;
    g_autofree struct thunk *thunk = g_new0(struct thunk, 1);
    bool is_named_argument = instruction && *instruction->origin.op_name &&
                             (buffer->kind == BUFFER_ARGUMENT || buffer->kind == BUFFER_DONATED) &&
                             !hlo_has_scope(instruction);

    g_strlcpy(thunk->module, module->name, sizeof(thunk->module));
    g_strlcpy(thunk->op, instruction ? instruction->name : "", sizeof(thunk->op));
    thunk->is_control_flow = instruction && (hlo_is_named_for(instruction, "while") ||
                                             hlo_is_named_for(instruction, "conditional"));

    uint32_t op = op_records_write(process, thunk, program, module, instruction);
    definitions_write(
        process->job->context->definitions,
        &(struct record){
            RECORD_BUFFER, process->job->now,
            .buffer = {(uint64_t)process->job->pid, op, buffer->bytes, buffer->kind, is_kept,
                       buffer->could_be_donated},
            .strings = (const char *[]){is_named_argument ? instruction->origin.op_name : thunk->op,
                                        buffer->shape},
            .string_count = 2});
}

static void write_buffers(struct xla_process *process, uint32_t program,
                          const struct hlo_module *module, const GArray *buffers)
{
    g_autoptr(GHashTable) kept = hlo_list_kept_for_backward(module);
    uint64_t rest[BUFFER_KIND_COUNT][2] = {0};

    for (size_t i = 0; i < buffers->len; i++) {
        const struct buffer *buffer = &g_array_index(buffers, struct buffer, i);
        bool is_kept =
            buffer->kind == BUFFER_TEMPORARY && g_hash_table_contains(kept, buffer->instruction);

        if (i < LISTED_BUFFERS && buffer->instruction)
            write_buffer(process, program, module, buffer, is_kept);
        else
            rest[buffer->kind][is_kept] += buffer->bytes;
    }
    for (enum buffer_kind kind = 0; kind < BUFFER_KIND_COUNT; kind++)
        for (int is_kept = 0; is_kept <= 1; is_kept++)
            if (rest[kind][is_kept])
                write_buffer(process, program, module,
                             &(struct buffer){NULL, "", rest[kind][is_kept], kind}, is_kept);
}

void peak_buffers_write(struct xla_process *process, uint64_t executable, uint32_t program,
                        const struct hlo_module *module)
{
    g_autofree struct memory *cache = memory_cache_new(process->xla.memory, MAX_PAGES);
    g_autoptr(GArray) allocations = buffer_plan_read(cache, executable);
    g_autoptr(GHashTable) by_address = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) buffers = g_array_new(false, false, sizeof(struct buffer));
    g_auto(Classes) classes = classes_begin(cache, process->python);
    struct listing listing = {classes, module, by_address, buffers};

    for (size_t i = 0; allocations && i < module->instructions->len; i++) {
        struct hlo_instruction *instruction = module->instructions->pdata[i];

        g_hash_table_insert(by_address, GSIZE_TO_POINTER(instruction->address), instruction);
    }
    for (size_t i = 0; allocations && i < allocations->len; i++) {
        const struct allocation *allocation = &g_array_index(allocations, struct allocation, i);

        if (allocation->is_argument || allocation->is_output || allocation->is_temporary)
            add_allocation(&listing, allocation);
    }
    g_array_sort(buffers, larger_first);
    if (!allocations || buffers->len == 0 ||
        g_array_index(buffers, struct buffer, 0).bytes < LEAST_BYTES ||
        !job_is_unchanged(process->job))
        return;
    mark_donations(buffers, allocations);
    write_buffers(process, program, module, buffers);
}
