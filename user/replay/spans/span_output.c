#include "replay/spans/span_output.h"

#include <string.h>

#define MAX_LABEL_SIZE 512

struct args {
    struct span_arg items[MAX_SPAN_ARGS];
    size_t count;
};

static void add_integer(struct args *args, const char *key, int64_t value)
{
    args->items[args->count++] = (struct span_arg){.key = key, .type = ARG_INT, .integer = value};
}

static struct span_arg *add_text(struct args *args, const char *key, const char *text)
{
    args->items[args->count] = (struct span_arg){.key = key, .type = ARG_TEXT, .text = text};
    return &args->items[args->count++];
}

static void parse_number(struct span_arg *arg)
{
    const char *text = arg->text;
    gint64 integer;
    guint64 natural;

    if (g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, &integer, NULL))
        *arg = (struct span_arg){.key = arg->key, .type = ARG_INT, .integer = integer};
    else if (g_ascii_string_to_unsigned(text, 10, 0, UINT64_MAX, &natural, NULL))
        *arg = (struct span_arg){.key = arg->key, .type = ARG_UINT, .natural = natural};
    else if (!strpbrk(text, "nN")) /* "inf" and "nan" stay text: the viewers' JSON has neither */
        *arg = (struct span_arg){
            .key = arg->key, .type = ARG_DOUBLE, .real = g_ascii_strtod(text, NULL)};
}

static void add_keywords(struct args *args, const struct open_span *open)
{
    for (size_t i = 0; open->keywords && i < open->keywords->len; i += 2) {
        struct span_arg *arg =
            add_text(args, open->keywords->pdata[i], open->keywords->pdata[i + 1]);

        if (open->numbers >> (i / 2) & 1)
            parse_number(arg);
    }
}

static void add_caller(struct args *args, const struct open_span *open)
{
    if (open->callers && open->callers->source)
        add_text(args, "caller", open->callers->source->name)->type = ARG_LABEL;
}

/* Returns the span's name, which may be written into `label`. */
static const char *describe(const struct open_span *open, struct args *args, char *label)
{
    switch (open->kind) {
    case SPAN_DISPATCH: {
        const char *end;

        g_utf8_validate_len(open->name, strnlen(open->name, MAX_LABEL_SIZE - 16), &end);
        char *tail =
            mempcpy(stpcpy(label, "PjitFunction("), open->name, (size_t)(end - open->name));
        memcpy(tail, ")", sizeof(")"));
        add_caller(args, open);
        return label;
    }
    case SPAN_LAUNCH:
        add_integer(args, "run_id", (int32_t)open->key);
        return "PjRtLoadedExecutable::Execute";
    case SPAN_PLUGIN:
        return "PJRT_LoadedExecutable_Execute";
    case SPAN_RANGE:
        return *open->name ? open->name : "(range)";
    case SPAN_EXECUTION:
        if (open->group == GROUP_GPU_LAUNCH) {
            add_integer(args, "queued_for_gpu", 1);
            return open->name;
        }
        add_integer(args, "run_id", (int32_t)open->key);
        add_integer(args, "device_ordinal", (int32_t)open->device);
        return open->name;
    case SPAN_COMPILE:
        if (*open->function)
            add_text(args, "function", open->function);
        add_caller(args, open);
        if (span_keyword(open, COMPILE_ARGUMENTS))
            add_text(args, COMPILE_ARGUMENTS, span_keyword(open, COMPILE_ARGUMENTS));
        if (span_keyword(open, COMPILE_REASON))
            add_text(args, COMPILE_REASON, span_keyword(open, COMPILE_REASON));
        if (open->key & COMPILE_BEGUN_BEFORE)
            add_integer(args, "begun_before_the_recording", 1);
        if (open->key & COMPILE_BY_TORCH)
            return "torch.compile";
        return open->key & COMPILE_FROM_CACHE ? "XLA load from cache" : "XLA compile";
    default:
        add_keywords(args, open);
        return *open->name ? open->name : "(empty name)";
    }
}

void span_output(struct replay *replay, const struct open_span *open, struct span span)
{
    char label[MAX_LABEL_SIZE];
    struct args args;

    args.count = 0;
    span.kind = open->kind;
    span.thread = open->thread;
    span.group = open->group;
    span.flow_out = open->flow_out;
    span.flow_in = open->flow_in;
    span.is_repeat = open->is_repeat;
    span.name = span.unnamed ? "(begun before the recording)" : describe(open, &args, label);
    if (span.unnamed)
        replay->longest_unnamed_ns = MAX(replay->longest_unnamed_ns, span.end - span.begin);
    if (span.truncated) {
        add_integer(&args, "truncated", 1);
        replay->timeline->quality.truncated_spans++;
    }
    span.args = args.items;
    span.arg_count = args.count;
    EMIT(replay, span, &span);
}
