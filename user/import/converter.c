#include "import/converter.h"

#include <string.h>

#include "base/bounded.h"
#include "capture/python_frames.h"

#define MAX_MEMOS 300000
#define NO_MODULE "(no module)"

struct memo {
    struct memo_key key;
    uintptr_t value;
};

static guint hash_memo(const void *data)
{
    const struct memo_key *key = data;
    uint64_t hash = (uint64_t)key->number << 2 | key->sort;

    for (size_t i = 0; i < G_N_ELEMENTS(key->texts); i++)
        hash = (hash + (uintptr_t)key->texts[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return (guint)(hash >> 32);
}

static gboolean memos_equal(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct memo_key)) == 0;
}

void converter_init(struct converter *converter, struct trace *trace,
                    struct definitions *definitions)
{
    *converter =
        (struct converter){.trace = trace,
                           .definitions = definitions,
                           .memos = g_hash_table_new_full(hash_memo, memos_equal, g_free, NULL)};
}

void converter_clear(struct converter *converter)
{
    g_hash_table_unref(converter->memos);
    g_free(converter->calls);
}

void converter_write(const struct converter *converter, struct record record)
{
    record.time += converter->shift;
    definitions_write(converter->definitions, &record);
}

uintptr_t *converter_memo(struct converter *converter, struct memo_key key)
{
    struct memo *memo = g_hash_table_lookup(converter->memos, &key);

    if (!memo) {
        memo = NEW(struct memo, .key = key);
        insert_within(converter->memos, MAX_MEMOS, memo, memo);
    }
    return &memo->value;
}

uint32_t converter_frame(struct converter *converter, enum frame_kind kind, const char *name,
                         const char *file)
{
    uintptr_t *id = converter_memo(
        converter, (struct memo_key){.sort = MEMO_FRAME, .number = kind, .texts = {name, file}});

    if (!*id)
        *id = define_frame(converter->definitions, kind, name, file, 0);
    return (uint32_t)*id;
}

uint32_t converter_eager_op(struct converter *converter, const struct trace_process *process,
                            const struct eager_op *op)
{
    const struct origin *origin = &op->origin;
    uintptr_t *id = converter_memo(
        converter, (struct memo_key){.sort = MEMO_OP,
                                     .number = origin->trace << 1 | origin->is_backward,
                                     .texts = {origin->scope, op->name, op->shapes}});

    if (*id)
        return (uint32_t)*id;

    const char *scope = origin->scope ? origin->scope : NO_MODULE;
    g_autofree char *root = g_strndup(scope, strcspn(scope, "/"));
    g_autofree char *name = g_strdelimit(g_strdup(op->name), "/", '|');
    g_autofree char *op_name = g_strconcat(scope, "/", name, NULL);
    *id = define_op(
        converter->definitions,
        (struct record){.type = RECORD_OP,
                        .op = {.pid = process->pid,
                               .traced_in = origin->trace,
                               .eager = origin->is_backward ? EAGER_BACKWARD : EAGER_FORWARD,
                               .call = op->shapes ? ++converter->shaped_ops : 0,
                               .flops = op->flops},
                        STRINGS(op_name, "", root, name, root, "", op->shapes ? op->shapes : "", "",
                                origin->classes ? origin->classes : "")});
    return (uint32_t)*id;
}

/* Each line is "FILE:LINE", or "FILE:LINE:COLUMN". */
static uint32_t define_sources(struct definitions *definitions, const char *sources)
{
    g_auto(GStrv) lines = g_strsplit(sources, "\n", -1);
    uint32_t trace = 0;

    for (char **file = lines; *file; file++) {
        guint64 line = 0;
        char *colon;

        for (int i = 0; i < 2 && (colon = strrchr(*file, ':')) &&
                        g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT32_MAX, &line, NULL);
             i++)
            *colon = '\0';
        if (line)
            trace = define_traced_frame(definitions, python_frame_kind(*file), "", *file,
                                        (uint32_t)line, trace);
    }
    return trace;
}

uint32_t converter_xla_op(struct converter *converter, const struct trace_process *process,
                          struct trace_op *op)
{
    if (op->id)
        return op->id;

    g_autofree char *root = g_str_has_prefix(op->op_name, "jit(")
                                ? g_strndup(op->op_name, strcspn(op->op_name, "/"))
                                : g_strdup("");
    return op->id = define_op(
               converter->definitions,
               (struct record){
                   .type = RECORD_OP,
                   .op = {.pid = process->pid,
                          .is_control_flow = op->is_control_flow,
                          .program = op->is_described ? 0 : op->program,
                          .traced_in = define_sources(converter->definitions, op->sources),
                          .bytes = op->bytes,
                          .flops = op->flops,
                          .purpose = op->purpose,
                          .in_hlo = op->is_described && *op->op_name ? HLO_NOWHERE : process->hlo},
                   STRINGS(op->op_name, "", op->module, op->name, root, op->shape, op->operands)});
}
