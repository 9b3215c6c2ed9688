#include "capture/definitions.h"

#include "base/bounded.h"
#include "base/clock.h"
#include "capture/notice.h"
#include "symbols/demangle.h"

/* A full table starts afresh, and what it held is defined again if it comes up again. */
#define MAX_FRAMES 200000
#define MAX_STACKS (STACK_ID_LIFE - MAX_STACK_DEPTH)
#define MAX_NOTICES 200
#define NOTICE_MEMORY (3600 * NS_PER_SECOND)

struct definitions {
    struct record_output *output;
    uint64_t time;
    GHashTable *frames; /* by all that a frame's record says */
    GHashTable *stacks; /* by parent and frame */
    GHashTable *notices;
    uint64_t notices_since;
    uint32_t last_frame;
    uint32_t last_stack;
    uint32_t last_op;
};

static guint hash_pair(const void *pair)
{
    return (guint)((GPOINTER_TO_SIZE(pair) * UINT64_C(0x9e3779b97f4a7c15)) >> 32);
}

struct definitions *definitions_new(struct record_output *output)
{
    struct definitions *definitions = g_new0(struct definitions, 1);

    definitions->output = output;
    definitions->frames = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    definitions->stacks = g_hash_table_new(hash_pair, NULL);
    definitions->notices = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return definitions;
}

void definitions_free(struct definitions *definitions)
{
    g_hash_table_unref(definitions->frames);
    g_hash_table_unref(definitions->stacks);
    g_hash_table_unref(definitions->notices);
    g_free(definitions);
}

void definitions_write(struct definitions *definitions, const struct record *record)
{
    definitions->time = record->time;
    definitions->output->write(definitions->output, record);
}

static void put(struct definitions *definitions, struct record record, const char *const *strings,
                size_t count)
{
    record.time = definitions->time;
    record.strings = strings;
    record.string_count = count;
    definitions->output->write(definitions->output, &record);
}

uint32_t define_frame(struct definitions *definitions, enum frame_kind kind, const char *name,
                      const char *file, uint32_t line)
{
    return define_traced_frame(definitions, kind, name, file, line, 0);
}

uint32_t define_traced_frame(struct definitions *definitions, enum frame_kind kind,
                             const char *name, const char *file, uint32_t line, uint32_t caller)
{
    g_autofree char *key =
        g_strdup_printf("%d:%u:%u:%zu:%s%s", kind, line, caller, strlen(name), name, file);
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(definitions->frames, key));

    if (id)
        return id;
    if (g_hash_table_size(definitions->frames) == MAX_FRAMES)
        g_hash_table_remove_all(definitions->frames);
    id = ++definitions->last_frame;
    g_hash_table_insert(definitions->frames, g_steal_pointer(&key), GUINT_TO_POINTER(id));
    put(definitions, (struct record){RECORD_FRAME, .frame = {id, kind, line, caller}},
        (const char *[]){name, file}, 2);
    return id;
}

uint32_t define_native_frame(struct definitions *definitions, struct function *function)
{
    if (!function)
        return define_frame(definitions, FRAME_NATIVE, "", "", 0);
    if (!function->frame_id) {
        g_autofree char *name = demangle(function->symbol ? function->symbol : "");

        function->frame_id = define_frame(
            definitions, image_is_generated(function->image) ? FRAME_GENERATED : FRAME_NATIVE, name,
            image_name(function->image), 0);
    }
    return function->frame_id;
}

uint32_t define_callee(struct definitions *definitions, uint32_t parent, uint32_t frame)
{
    void *key = GSIZE_TO_POINTER((uint64_t)parent << 32 | frame);
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(definitions->stacks, key));

    if (id)
        return id;
    id = ++definitions->last_stack;
    insert_within(definitions->stacks, STACK_ID_LIFE, key, GUINT_TO_POINTER(id));
    put(definitions, (struct record){RECORD_STACK, .stack = {id, parent, frame}}, NULL, 0);
    return id;
}

uint32_t define_stack(struct definitions *definitions, const uint32_t *frames, size_t count)
{
    uint32_t parent = 0;

    if (g_hash_table_size(definitions->stacks) >= MAX_STACKS)
        g_hash_table_remove_all(definitions->stacks);
    while (count-- > 0)
        parent = define_callee(definitions, parent, frames[count]);
    return parent;
}

uint32_t define_op(struct definitions *definitions, struct record op)
{
    op.op.id = ++definitions->last_op;
    put(definitions, op, op.strings, op.string_count);
    return definitions->last_op;
}

void define_op_member(struct definitions *definitions, struct record member)
{
    member.op.id = definitions->last_op;
    put(definitions, member, member.strings, member.string_count);
}

void definitions_write_notice(struct definitions *definitions, const struct record *notice)
{
    if (definitions->time > definitions->notices_since + NOTICE_MEMORY) {
        g_hash_table_remove_all(definitions->notices);
        definitions->notices_since = definitions->time;
    }

    guint count = g_hash_table_size(definitions->notices);
    if (count == MAX_NOTICES ||
        !g_hash_table_add(definitions->notices, g_strdup(notice_text(notice))))
        return;

    g_autofree struct record *last =
        count + 1 < MAX_NOTICES ? NULL
                                : notice_new("too_many_notices", "further notices are left out");
    notice = last ? last : notice;
    put(definitions, (struct record){RECORD_NOTICE, .notice = {notice->notice.numbers, true}},
        notice->strings, notice->string_count);
    say("%s", notice_text(notice));
}

void define_notice(struct definitions *definitions, const char *shape, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree struct record *notice = notice_new_valist(shape, format, args);
    va_end(args);
    definitions_write_notice(definitions, notice);
}
