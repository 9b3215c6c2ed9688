#include "capture/deferred_definitions.h"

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

struct glossary {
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

struct glossary *glossary_new(bool renumber)
{
    struct glossary *glossary = g_new0(struct glossary, 1);

    glossary->renumber = renumber;
    glossary->frames = g_hash_table_new_full(NULL, NULL, NULL, free_entry);
    glossary->ops = g_hash_table_new_full(NULL, NULL, NULL, free_entry);
    return glossary;
}

void glossary_free(struct glossary *glossary)
{
    g_hash_table_unref(glossary->frames);
    g_hash_table_unref(glossary->ops);
    g_free(glossary);
}

/* What is defined again keeps the id that it has in the output. */
static void keep(struct glossary *glossary, GHashTable *table, const struct record *record)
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
        glossary->bytes -= record_size(entry->records->pdata[0]);
        g_ptr_array_remove_index_fast(entry->records, 0);
    }
    g_ptr_array_add(entry->records, record_copy(record));
    glossary->bytes += record_size(record);
}

bool glossary_take(struct glossary *glossary, const struct record *record)
{
    struct stack_slot *slot = &glossary->stacks[record->stack.id % STACK_SLOTS];

    switch (record->type) {
    case RECORD_FRAME:
        keep(glossary, glossary->frames, record);
        return true;
    case RECORD_OP:
    case RECORD_OP_MEMBER:
        keep(glossary, glossary->ops, record);
        return true;
    case RECORD_STACK:
        if (slot->id != record->stack.id)
            *slot = (struct stack_slot){.id = (uint32_t)record->stack.id,
                                        .parent = (uint32_t)record->stack.parent,
                                        .frame = (uint32_t)record->stack.frame};
        glossary->highest_stack = MAX(glossary->highest_stack, record->stack.id);
        return true;
    default:
        return false;
    }
}

void glossary_forget_process(struct glossary *glossary, uint64_t pid)
{
    GHashTableIter iterator;
    const struct entry *entry;

    g_hash_table_iter_init(&iterator, glossary->ops);
    while (g_hash_table_iter_next(&iterator, NULL, (void **)&entry)) {
        if (((const struct record *)entry->records->pdata[0])->op.pid != pid)
            continue;
        for (size_t i = 0; i < entry->records->len; i++)
            glossary->bytes -= record_size(entry->records->pdata[i]);
        g_hash_table_iter_remove(&iterator);
    }
}

void glossary_redirect(struct glossary *glossary, struct record_output *output)
{
    glossary->output = output;
    glossary->edition++;
    glossary->last_frame = glossary->last_stack = glossary->last_op = 0;
}

static uint32_t assign_id(const struct glossary *glossary, struct written *written, uint64_t id,
                          uint32_t *last)
{
    *written = (struct written){glossary->edition, glossary->renumber ? ++*last : (uint32_t)id};
    return written->id;
}

static void write_definition(struct glossary *glossary, struct record record, uint64_t id)
{
    record.time = glossary->time;
    record.fields[0] = id;
    glossary->output->write(glossary->output, &record);
}

/* A frame that an op was traced in brings its callers with it. */
static uint64_t use_frame(struct glossary *glossary, uint64_t id)
{
    struct entry *missing[MAX_STACK_DEPTH];
    struct entry *entry;
    uint64_t written = 0;
    size_t count = 0;

    while (!written && count < MAX_STACK_DEPTH &&
           (entry = g_hash_table_lookup(glossary->frames, GSIZE_TO_POINTER(id)))) {
        if (entry->written.edition == glossary->edition)
            written = entry->written.id;
        else
            missing[count++] = entry;
        id = ((const struct record *)entry->records->pdata[0])->frame.caller;
    }
    while (count-- > 0) {
        struct record frame = *(const struct record *)missing[count]->records->pdata[0];

        frame.frame.caller = written;
        written =
            assign_id(glossary, &missing[count]->written, frame.frame.id, &glossary->last_frame);
        write_definition(glossary, frame, written);
    }
    return written;
}

static uint64_t use_op(struct glossary *glossary, uint64_t id)
{
    struct entry *entry = g_hash_table_lookup(glossary->ops, GSIZE_TO_POINTER(id));

    if (!entry || entry->written.edition == glossary->edition)
        return entry ? entry->written.id : 0;

    assign_id(glossary, &entry->written, id, &glossary->last_op);
    for (size_t i = 0; i < entry->records->len; i++) {
        struct record record = *(const struct record *)entry->records->pdata[i];

        record.op.traced_in = use_frame(glossary, record.op.traced_in);
        write_definition(glossary, record, entry->written.id);
    }
    return entry->written.id;
}

static uint64_t use_stack(struct glossary *glossary, uint64_t id)
{
    struct stack_slot *missing[MAX_STACK_DEPTH];
    uint64_t parent = 0;
    size_t count = 0;

    while (id && !parent && count < MAX_STACK_DEPTH &&
           glossary->stacks[id % STACK_SLOTS].id == id) {
        struct stack_slot *slot = &glossary->stacks[id % STACK_SLOTS];

        if (slot->written.edition == glossary->edition)
            parent = slot->written.id;
        else
            missing[count++] = slot;
        id = slot->parent;
    }
    while (count-- > 0) {
        struct stack_slot *slot = missing[count];
        struct record record = {
            RECORD_STACK, glossary->time,
            .stack = {assign_id(glossary, &slot->written, slot->id, &glossary->last_stack), parent,
                      use_frame(glossary, slot->frame)}};

        glossary->output->write(glossary->output, &record);
        parent = record.stack.id;
    }
    return parent;
}

void glossary_write(struct glossary *glossary, const struct record *record)
{
    struct record out = *record;

    glossary->time = record->time;
    if (out.type == RECORD_SAMPLE) {
        out.sample.stack = use_stack(glossary, out.sample.stack);
        out.sample.op = use_op(glossary, out.sample.op);
    } else if (out.type == RECORD_WAIT) {
        out.wait.stack = use_stack(glossary, out.wait.stack);
        out.wait.op = use_op(glossary, out.wait.op);
    } else if (out.type == RECORD_OP_RUN) {
        out.run.op = use_op(glossary, out.run.op);
    } else if (out.type == RECORD_BEGIN &&
               (out.span.kind == SPAN_DISPATCH || out.span.kind == SPAN_COMPILE)) {
        out.span.detail = use_stack(glossary, out.span.detail);
    } else if (out.type == RECORD_GPU_CALL || out.type == RECORD_NVTX_RANGE) {
        out.call.frame = use_frame(glossary, out.call.frame);
        out.call.origin = use_frame(glossary, out.call.origin);
    } else if (out.type == RECORD_GPU_NODE) {
        out.node.origin = use_frame(glossary, out.node.origin);
    } else if (out.type == RECORD_GPU_WORK) {
        out.work.frame = use_frame(glossary, out.work.frame);
    }
    glossary->output->write(glossary->output, &out);
}

bool glossary_is_worn(const struct glossary *glossary)
{
    return glossary->bytes > WORN_BYTES || glossary->highest_stack > WORN_ID;
}
