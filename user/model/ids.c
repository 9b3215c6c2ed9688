#include "model/ids.h"

#include "model/classes.h"
#include "model/program_ops.h"
#include "model/scopes.h"

#define MAX_LOST_IDS (1U << 22)
#define LOST_FILE "(lost to damage)"

/* The ops of one eager call, each defined when more had become known of its shapes. */
struct call {
    GPtrArray *ops;
    enum shape_check check;
    const char *shapes;
};

struct ids {
    struct catalog *catalog;
    const struct programs *programs;
    GPtrArray *frames;
    GPtrArray *callers; /* of those frames: the id of the caller that each names, or 0 */
    GHashTable *traces; /* a frame's id, to the stack of it and those callers */
    GPtrArray *stacks;
    GPtrArray *ops;
    GHashTable *calls; /* of struct call */
    uint64_t lost;     /* ids that were defined in a damaged part, and stand for NULL */
};

static void free_call(void *call)
{
    g_ptr_array_unref(((struct call *)call)->ops);
    g_free(call);
}

struct ids *ids_new(struct catalog *catalog, const struct programs *programs)
{
    struct ids *ids = g_new(struct ids, 1);

    *ids = (struct ids){
        .catalog = catalog,
        .programs = programs,
        .frames = g_ptr_array_new(),
        .callers = g_ptr_array_new(),
        .traces = g_hash_table_new(NULL, NULL),
        .stacks = g_ptr_array_new(),
        .ops = g_ptr_array_new(),
        .calls = g_hash_table_new_full(NULL, NULL, NULL, free_call),
    };
    return ids;
}

void ids_free(struct ids *ids)
{
    g_hash_table_unref(ids->calls);
    g_ptr_array_unref(ids->ops);
    g_ptr_array_unref(ids->stacks);
    g_ptr_array_unref(ids->frames);
    g_ptr_array_unref(ids->callers);
    g_hash_table_unref(ids->traces);
    g_free(ids);
}

static void *find(const GPtrArray *by_id, uint64_t id)
{
    return id - 1 < by_id->len ? by_id->pdata[id - 1] : NULL;
}

const struct stack *ids_stack(const struct ids *ids, uint64_t id)
{
    return find(ids->stacks, id);
}

const struct frame *ids_frame(const struct ids *ids, uint64_t id)
{
    return find(ids->frames, id);
}

/* Its members follow an op's record, so it is finished when it is first used. */
struct op *ids_op(struct ids *ids, uint64_t id)
{
    struct op *op = find(ids->ops, id);

    if (op && !op->scope)
        scopes_finish_op(ids->catalog, op);
    return op;
}

/* What is learnt of a call's shapes holds for its earlier samples too. */
static void join_call(struct ids *ids, struct op *op, const struct record *record)
{
    struct call *call = g_hash_table_lookup(ids->calls, GSIZE_TO_POINTER(record->op.call));
    enum shape_check check = (enum shape_check)MIN(record->op.shape_check, SHAPES_VARY);

    if (!call) {
        call = g_memdup2(&(struct call){.ops = g_ptr_array_new(), .shapes = ""}, sizeof(*call));
        g_hash_table_insert(ids->calls, GSIZE_TO_POINTER(record->op.call), call);
        catalog_charge(ids->catalog, 4 * sizeof(*call));
    }
    if (*call->shapes && *op->operand_shapes && call->shapes != op->operand_shapes)
        check = SHAPES_VARY;

    bool is_news = check > call->check || (!*call->shapes && *op->operand_shapes);
    size_t first = is_news ? 0 : call->ops->len;
    call->shapes = *call->shapes ? call->shapes : op->operand_shapes;
    call->check = MAX(call->check, check);
    g_ptr_array_add(call->ops, op);
    for (size_t i = first; i < call->ops->len; i++) {
        struct op *each = call->ops->pdata[i];

        each->operand_shapes =
            catalog_text(ids->catalog, call->check == SHAPES_VARY ? "" : call->shapes);
        each->has_assumed_shapes = call->check == SHAPES_ASSUMED && *call->shapes;
    }
}

/* NULL unless the record leaves its op to a module's HLO, and that has it. */
static struct op *find_in_hlo(const struct ids *ids, const struct record *record)
{
    struct program *program = NULL;

    for (int by_name = 0; record->op.in_hlo && !program && by_name < 2; by_name++)
        program =
            programs_find(ids->programs, (uint32_t)record->op.pid, record->op.in_hlo == HLO_OF_GPU,
                          record_string(record, 2), by_name ? 0 : record->op.program);

    struct op *op = program ? program_op(program, ids->catalog, record_string(record, 3)) : NULL;
    if (op && record->op.in_hlo == HLO_OF_CPU)
        op->is_control_flow = record->op.is_control_flow;
    if (op && record->op.purpose == FOR_TRANSFER)
        op->purpose = FOR_TRANSFER;
    return op;
}

static void take_op(struct ids *ids, const struct record *record)
{
    struct op *known = find_in_hlo(ids, record);

    if (known) {
        g_ptr_array_add(ids->ops, known);
        return;
    }

    struct op *op = catalog_new_op(ids->catalog, record_string(record, 2), record_string(record, 3),
                                   record_string(record, 0), record_string(record, 4));
    const struct stack *loop = ids_trace(ids, record->op.loop_traced_in);

    op->is_control_flow = record->op.is_control_flow;
    op->is_inherited = record->op.is_inherited;
    op->eager = (enum eager_pass)MIN(record->op.eager, EAGER_BACKWARD);
    op->runs_once = record->op.runs_once;
    op->loop = catalog_text(ids->catalog, record_string(record, 7));
    op->classes = classes_from_list(ids->catalog, record_string(record, 8));
    op->loop_source = loop ? loop->source : NULL;
    op->bytes = record->op.bytes;
    op->program_id = record->op.program;
    op->shape = catalog_text(ids->catalog, record_string(record, 5));
    op->operand_shapes = catalog_text(ids->catalog, record_string(record, 6));
    if (record->op.call)
        join_call(ids, op, record);
    else /* the first captures do not say for how long shapes were probed */
        op->has_assumed_shapes = op->eager && *op->operand_shapes;
    op->program = programs_find(ids->programs, (uint32_t)record->op.pid, false, op->module,
                                record->op.program);
    op->flops = op->program && !record->op.flops ? program_flops(op->program, op->name)
                                                 : (double)record->op.flops;
    op->purpose = (enum gpu_purpose)MIN(record->op.purpose, FOR_COLLECTIVE);
    g_ptr_array_add(ids->ops, op);
}

/* A frame's caller has a lower id, so the walk ends. */
const struct stack *ids_trace(struct ids *ids, uint64_t id)
{
    uint64_t missing[MAX_STACK_DEPTH];
    const struct stack *trace = NULL;
    size_t count = 0;

    for (; find(ids->frames, id) && count < MAX_STACK_DEPTH &&
           !(trace = g_hash_table_lookup(ids->traces, GSIZE_TO_POINTER(id)));
         id = GPOINTER_TO_SIZE(find(ids->callers, id)))
        missing[count++] = id;
    /* The inner frames alone could give the wrong line, and none would give the launch's. */
    if (id && !find(ids->frames, id))
        return catalog_push(ids->catalog, NULL,
                            catalog_frame(ids->catalog, FRAME_PYTHON, "", LOST_FILE, 0));
    while (count-- > 0) {
        trace = catalog_push(ids->catalog, trace, find(ids->frames, missing[count]));
        g_hash_table_insert(ids->traces, GSIZE_TO_POINTER(missing[count]), (void *)trace);
    }
    return trace;
}

/* The first captures have one line for an op, and no stack. */
static void take_origin(struct ids *ids, struct op *op, const struct record *record)
{
    const char *file = record_string(record, 1);
    const struct stack *trace =
        *file ? catalog_push(ids->catalog, NULL,
                             catalog_frame(ids->catalog, FRAME_PYTHON, "", file, record->op.line))
              : ids_trace(ids, record->op.traced_in);

    scopes_add_origin(ids->catalog, op, record_string(record, 0), trace, (double)record->op.work);
    catalog_charge(ids->catalog, 2 * sizeof(struct op_part));
}

/* Ids count up from 1, but damage can take some away. A definition that goes back is ignored. */
static bool is_next(struct ids *ids, GPtrArray *by_id, uint64_t id)
{
    uint64_t lost = id - 1 - by_id->len;

    if (id <= by_id->len || lost > MAX_LOST_IDS - ids->lost)
        return false;
    ids->lost += lost;
    g_ptr_array_set_size(by_id, (gint)(id - 1));
    return true;
}

static void take_frame(struct ids *ids, const struct record *record)
{
    enum frame_kind kind =
        record->frame.kind <= FRAME_GPU ? (enum frame_kind)record->frame.kind : FRAME_NATIVE;

    g_ptr_array_set_size(ids->callers, (gint)ids->frames->len);
    g_ptr_array_add(ids->frames,
                    (void *)catalog_frame(ids->catalog, kind, record_string(record, 0),
                                          record_string(record, 1), record->frame.line));
    g_ptr_array_add(
        ids->callers,
        GSIZE_TO_POINTER(record->frame.caller < record->frame.id ? record->frame.caller : 0));
}

/* A stack that lacks a frame could give the wrong line, so all of it is unknown. */
static void take_stack(struct ids *ids, const struct record *record)
{
    const struct stack *parent = ids_stack(ids, record->stack.parent);
    const struct frame *frame = ids_frame(ids, record->stack.frame);
    bool is_whole = frame && (parent || !record->stack.parent);

    g_ptr_array_add(ids->stacks,
                    is_whole ? (void *)catalog_push(ids->catalog, parent, frame) : NULL);
}

bool ids_take(struct ids *ids, const struct record *record)
{
    if (catalog_is_full(ids->catalog))
        return false;
    catalog_charge(ids->catalog, sizeof(void *));
    if (record->type == RECORD_FRAME && is_next(ids, ids->frames, record->frame.id)) {
        take_frame(ids, record);
    } else if (record->type == RECORD_STACK && is_next(ids, ids->stacks, record->stack.id)) {
        take_stack(ids, record);
    } else if (record->type == RECORD_OP || record->type == RECORD_OP_MEMBER) {
        if (record->type == RECORD_OP && is_next(ids, ids->ops, record->op.id))
            take_op(ids, record);

        struct op *op = find(ids->ops, record->op.id);
        if (op && !op->scope)
            take_origin(ids, op, record);
    }
    return true;
}
