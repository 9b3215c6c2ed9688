#include "frameworks/xla/ops/op_records.h"

#include "frameworks/python/frames.h"
#include "hlo/inherit.h"
#include "hlo/work.h"

#define MAX_NESTING 64
#define MAX_PARTS 256
#define MAX_NEW_FRAMES 512
#define MAX_AMOUNT 1e18

/* The members that share a scope and a stack. */
struct part {
    struct hlo_origin origin;
    double work;
};

static uint32_t define_trace(struct xla_process *process, const struct hlo_module *module,
                             struct hlo_frame *innermost)
{
    struct hlo_frame *missing[MAX_NEW_FRAMES];
    struct hlo_frame *frame = innermost;
    size_t count = 0;

    if (module->is_shared_by_callers)
        return 0;
    for (; frame && !frame->capture_id && count < MAX_NEW_FRAMES; frame = frame->caller)
        missing[count++] = frame;
    while (count-- > 0) {
        frame = missing[count];
        frame->capture_id =
            python_define_line(process->job, frame->function, frame->file, frame->line,
                               frame->caller ? frame->caller->capture_id : 0);
    }
    return innermost ? innermost->capture_id : 0;
}

static int compare_parts(const void *left, const void *right)
{
    const struct part *a = left;
    const struct part *b = right;

    return (a->work < b->work) - (a->work > b->work);
}

/* The heaviest first. Members that differ only in their primitive's name are one part. */
static GArray *list_parts(const GPtrArray *members)
{
    g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    GArray *parts = g_array_new(false, false, sizeof(struct part));

    for (size_t i = 0; i < members->len; i++) {
        struct part part = {hlo_inherited_origin(members->pdata[i])};
        const char *op_name = part.origin.op_name;
        const char *last_word = strrchr(op_name, '/');
        const struct hlo_frame *frame = part.origin.frame;

        if (!last_word)
            continue;

        g_autofree char *key =
            g_strdup_printf("%.*s %p %p %u", (int)(last_word - op_name), op_name,
                            frame ? (void *)frame->caller : NULL,
                            frame ? (const void *)frame->file : NULL, frame ? frame->line : 0);
        guint place = GPOINTER_TO_UINT(g_hash_table_lookup(places, key));
        if (!place) {
            place = g_array_append_val(parts, part)->len;
            g_hash_table_insert(places, g_steal_pointer(&key), GUINT_TO_POINTER(place));
        }
        g_array_index(parts, struct part, place - 1).work += hlo_work(members->pdata[i]);
    }
    g_array_sort(parts, compare_parts);
    return parts;
}

static void write_parts(struct xla_process *process, const GArray *parts,
                        const struct hlo_module *module)
{
    struct definitions *definitions = process->job->context->definitions;

    for (size_t i = 0; i < MIN(parts->len, MAX_PARTS); i++) {
        const struct part *part = &g_array_index(parts, struct part, i);

        define_op_member(
            definitions,
            (struct record){RECORD_OP_MEMBER,
                            .op = {.traced_in = define_trace(process, module, part->origin.frame),
                                   .work = (uint64_t)MIN(part->work + 1, MAX_AMOUNT)},
                            .strings = &part->origin.op_name, .string_count = 1});
    }
    if (parts->len > MAX_PARTS)
        define_notice(definitions, "too_many_scopes limit module",
                      "only the %d heaviest scopes and lines of an op in %s are listed", MAX_PARTS,
                      module->name);
}

static const struct hlo_instruction *find_loop(const struct hlo_instruction *instruction)
{
    for (int depth = 0; depth < MAX_NESTING && (instruction = instruction->caller); depth++)
        if (hlo_is_named_for(instruction, "while"))
            return instruction;
    return NULL;
}

uint32_t op_records_write(struct xla_process *process, const struct thunk *thunk, uint32_t program,
                          const struct hlo_module *module,
                          const struct hlo_instruction *instruction)
{
    const char *strings[] = {"", "", thunk->module, thunk->op, module ? module->root_scope : "", "",
                             "", ""};
    struct record op = {RECORD_OP,
                        .op = {.is_control_flow = thunk->is_control_flow,
                               .pid = (uint64_t)process->job->pid,
                               .program = program},
                        .strings = strings, .string_count = G_N_ELEMENTS(strings)};

    if (!module || !instruction)
        return define_op(process->job->context->definitions, op);

    g_autoptr(GPtrArray) members =
        thunk->is_control_flow ? g_ptr_array_new() : hlo_list_members(module, instruction);
    g_autofree char *operands = hlo_list_operand_shapes(instruction, RECORD_MAX_STRING_SIZE / 2);
    struct hlo_origin origin = hlo_inherited_origin(instruction);

    op.op.is_inherited = hlo_is_inherited(module, instruction, members);
    op.op.runs_once = !instruction->caller;
    op.op.bytes = thunk->is_control_flow
                      ? 0
                      : (uint64_t)MIN(hlo_bytes_accessed(module, instruction), MAX_AMOUNT);
    strings[0] = origin.op_name;
    strings[5] = instruction->shape.text;
    strings[6] = module->has_shapes ? operands : "";

    g_autoptr(GArray) parts = list_parts(members);
    op.op.traced_in = define_trace(process, module, origin.frame);

    const struct hlo_instruction *loop = find_loop(instruction);
    if (loop) {
        strings[7] = loop->name;
        op.op.loop_traced_in = define_trace(process, module, hlo_inherited_origin(loop).frame);
    }

    uint32_t id = define_op(process->job->context->definitions, op);
    write_parts(process, parts, module);
    return id;
}
