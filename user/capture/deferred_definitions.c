#include "capture/deferred_definitions.h"

#include <string.h>

#include <glib.h>

#define STACK_SLOTS STACK_ID_LIFE
#define WORN_BYTES (32U << 20)
#define WORN_ID (UINT32_MAX / 2)

struct written {
    uint32_t edition; /* of the output that has it */
    uint32_t id;      /* there */
};

struct entry {
    struct written written;
    GPtrArray *records; /* a frame, or an op and its members */
};

struct stack_slot {
    struct written written;
    uint32_t id, parent, frame;
};

struct deferred_definitions {
    bool renumber;
    struct record_output *output;
    uint32_t edition;
    uint32_t last_frame, last_stack, last_op; /* in the output */
    uint64_t time;
    GHashTable *frames;
    GHashTable *ops;
    size_t bytes;
    uint64_t highest_stack;
    struct stack_slot stacks[STACK_SLOTS];
};

static void free_entry(void *entry)
{
    g_ptr_array_unref(((struct entry *)entry)->records);
    g_free(entry);
}

struct deferred_definitions *deferred_definitions_new(bool renumber)
{
    struct deferred_definitions *deferred = g_new0(struct deferred_definitions, 1);

    deferred->renumber = renumber;
    deferred->frames = g_hash_table_new_full(NULL, NULL, NULL, free_entry);
    deferred->ops = g_hash_table_new_full(NULL, NULL, NULL, free_entry);
    return deferred;
}

void deferred_definitions_free(struct deferred_definitions *deferred)
{
    g_hash_table_unref(deferred->frames);
    g_hash_table_unref(deferred->ops);
    g_free(deferred);
}

/* What is defined again keeps the id that it has in the output. */
static void keep(struct deferred_definitions *deferred, GHashTable *table,
                 const struct record *record)
{
    void *key = GSIZE_TO_POINTER(record->fields[0]);
    struct entry *entry = g_hash_table_lookup(table, key);

    if (!entry && record->type == RECORD_OP_MEMBER)
        return;
    if (!entry) {
        entry = g_new0(struct entry, 1);
        entry->records = g_ptr_array_new_with_free_func(record_free);
        g_hash_table_insert(table, key, entry);
    }
    while (record->type != RECORD_OP_MEMBER && entry->records->len > 0) {
        deferred->bytes -= record_size(entry->records->pdata[0]);
        g_ptr_array_remove_index_fast(entry->records, 0);
    }
    g_ptr_array_add(entry->records, record_copy(record));
    deferred->bytes += record_size(record);
}

bool deferred_definitions_take(struct deferred_definitions *deferred, const struct record *record)
{
    struct stack_slot *slot = &deferred->stacks[record->stack.id % STACK_SLOTS];

    switch (record->type) {
    case RECORD_FRAME:
        keep(deferred, deferred->frames, record);
        return true;
    case RECORD_OP:
    case RECORD_OP_MEMBER:
        keep(deferred, deferred->ops, record);
        return true;
    case RECORD_STACK:
        if (slot->id != record->stack.id)
            *slot = (struct stack_slot){.id = (uint32_t)record->stack.id,
                                        .parent = (uint32_t)record->stack.parent,
                                        .frame = (uint32_t)record->stack.frame};
        deferred->highest_stack = MAX(deferred->highest_stack, record->stack.id);
        return true;
    default:
        return false;
    }
}

void deferred_definitions_forget_process(struct deferred_definitions *deferred, uint64_t pid)
{
    GHashTableIter iterator;
    const struct entry *entry;

    g_hash_table_iter_init(&iterator, deferred->ops);
    while (g_hash_table_iter_next(&iterator, NULL, (void **)&entry)) {
        if (((const struct record *)entry->records->pdata[0])->op.pid != pid)
            continue;
        for (size_t i = 0; i < entry->records->len; i++)
            deferred->bytes -= record_size(entry->records->pdata[i]);
        g_hash_table_iter_remove(&iterator);
    }
}

void deferred_definitions_forget_all(struct deferred_definitions *deferred)
{
    g_hash_table_remove_all(deferred->frames);
    g_hash_table_remove_all(deferred->ops);
    memset(deferred->stacks, 0, sizeof(deferred->stacks));
    deferred->bytes = deferred->highest_stack = 0;
}

void deferred_definitions_redirect(struct deferred_definitions *deferred,
                                   struct record_output *output)
{
    deferred->output = output;
    deferred->edition++;
    deferred->last_frame = deferred->last_stack = deferred->last_op = 0;
}

static uint32_t assign_id(const struct deferred_definitions *deferred, struct written *written,
                          uint64_t id, uint32_t *last)
{
    *written = (struct written){deferred->edition, deferred->renumber ? ++*last : (uint32_t)id};
    return written->id;
}

static void write_definition(struct deferred_definitions *deferred, struct record record,
                             uint64_t id)
{
    record.time = deferred->time;
    record.fields[0] = id;
    deferred->output->write(deferred->output, &record);
}

/* A frame that an op was traced in brings its callers with it. */
static uint64_t use_frame(struct deferred_definitions *deferred, uint64_t id)
{
    struct entry *missing[MAX_STACK_DEPTH];
    struct entry *entry;
    uint64_t written = 0;
    size_t count = 0;

    while (!written && count < MAX_STACK_DEPTH &&
           (entry = g_hash_table_lookup(deferred->frames, GSIZE_TO_POINTER(id)))) {
        if (entry->written.edition == deferred->edition)
            written = entry->written.id;
        else
            missing[count++] = entry;
        id = ((const struct record *)entry->records->pdata[0])->frame.caller;
    }
    while (count-- > 0) {
        struct record frame = *(const struct record *)missing[count]->records->pdata[0];

        frame.frame.caller = written;
        written =
            assign_id(deferred, &missing[count]->written, frame.frame.id, &deferred->last_frame);
        write_definition(deferred, frame, written);
    }
    return written;
}

static uint64_t use_op(struct deferred_definitions *deferred, uint64_t id)
{
    struct entry *entry = g_hash_table_lookup(deferred->ops, GSIZE_TO_POINTER(id));

    if (!entry || entry->written.edition == deferred->edition)
        return entry ? entry->written.id : 0;

    assign_id(deferred, &entry->written, id, &deferred->last_op);
    for (size_t i = 0; i < entry->records->len; i++) {
        struct record record = *(const struct record *)entry->records->pdata[i];

        record.op.traced_in = use_frame(deferred, record.op.traced_in);
        record.op.loop_traced_in = use_frame(deferred, record.op.loop_traced_in);
        write_definition(deferred, record, entry->written.id);
    }
    return entry->written.id;
}

static uint64_t use_stack(struct deferred_definitions *deferred, uint64_t id)
{
    struct stack_slot *missing[MAX_STACK_DEPTH];
    uint64_t parent = 0;
    size_t count = 0;

    while (id && !parent && count < MAX_STACK_DEPTH &&
           deferred->stacks[id % STACK_SLOTS].id == id) {
        struct stack_slot *slot = &deferred->stacks[id % STACK_SLOTS];

        if (slot->written.edition == deferred->edition)
            parent = slot->written.id;
        else
            missing[count++] = slot;
        id = slot->parent;
    }
    while (count-- > 0) {
        struct stack_slot *slot = missing[count];
        struct record record = {
            RECORD_STACK, deferred->time,
            .stack = {assign_id(deferred, &slot->written, slot->id, &deferred->last_stack), parent,
                      use_frame(deferred, slot->frame)}};

        deferred->output->write(deferred->output, &record);
        parent = record.stack.id;
    }
    return parent;
}

void deferred_definitions_write(struct deferred_definitions *deferred, const struct record *record)
{
    struct record out = *record;

    deferred->time = record->time;
    if (out.type == RECORD_SAMPLE) {
        out.sample.stack = use_stack(deferred, out.sample.stack);
        out.sample.op = use_op(deferred, out.sample.op);
    } else if (out.type == RECORD_WAIT) {
        out.wait.stack = use_stack(deferred, out.wait.stack);
        out.wait.op = use_op(deferred, out.wait.op);
    } else if (out.type == RECORD_OFF_CPU) {
        out.off_cpu.stack = use_stack(deferred, out.off_cpu.stack);
        out.off_cpu.op = use_op(deferred, out.off_cpu.op);
    } else if (out.type == RECORD_ARRAYS) {
        out.arrays.traced_in = use_frame(deferred, out.arrays.traced_in);
    } else if (out.type == RECORD_EXHAUSTED) {
        out.exhausted.traced_in = use_frame(deferred, out.exhausted.traced_in);
    } else if (out.type == RECORD_BUFFER) {
        out.buffer.op = use_op(deferred, out.buffer.op);
    } else if (out.type == RECORD_OP_LAUNCH) {
        out.op_launch.op = use_op(deferred, out.op_launch.op);
    } else if (out.type == RECORD_COLLECTIVE_CALL) {
        out.collective.stack = use_stack(deferred, out.collective.stack);
    } else if (out.type == RECORD_OP_RUN) {
        out.run.op = use_op(deferred, out.run.op);
    } else if (out.type == RECORD_BEGIN &&
               (out.span.kind == SPAN_DISPATCH || out.span.kind == SPAN_COMPILE)) {
        out.span.detail = use_stack(deferred, out.span.detail);
    } else if (out.type == RECORD_GPU_CALL || out.type == RECORD_NVTX_RANGE) {
        out.call.frame = use_frame(deferred, out.call.frame);
        out.call.origin = use_frame(deferred, out.call.origin);
    } else if (out.type == RECORD_GPU_NODE) {
        out.node.origin = use_frame(deferred, out.node.origin);
    } else if (out.type == RECORD_GPU_WORK) {
        out.work.frame = use_frame(deferred, out.work.frame);
        out.work.op = use_op(deferred, out.work.op);
    }
    deferred->output->write(deferred->output, &out);
}

bool deferred_definitions_is_worn(const struct deferred_definitions *deferred)
{
    return deferred->bytes > WORN_BYTES || deferred->highest_stack > WORN_ID;
}
