#include "frameworks/torch/dynamo.h"

#include <string.h>

#include "base/clock.h"
#include "frameworks/python/frames.h"
#include "frameworks/python/python_modules.h"
#include "frameworks/torch/meanings.h"

#define MAX_THREADS 4096
#define MAX_REASONS 4096
#define MAX_PAGES 4096
#define LIMIT_INTERVAL NS_PER_SECOND

struct dynamo {
    GHashTable *threads; /* by tid */
    uint64_t utilities;  /* the globals of torch._dynamo.utils */
    uint64_t limit_read_at;
    bool has_hit_limit;
};

struct compiler {
    uint64_t missed_at; /* 0 unless that was the last thing seen of the thread */
    uint64_t code;
    uint32_t callers;
    bool is_compiling;
    bool was_seen;
    bool has_reason;
};

struct dynamo *dynamo_new(void)
{
    return g_memdup2(&(struct dynamo){g_hash_table_new_full(NULL, NULL, NULL, g_free)},
                     sizeof(struct dynamo));
}

void dynamo_free(struct dynamo *dynamo)
{
    g_hash_table_unref(dynamo->threads);
    g_free(dynamo);
}

static struct compiler *get_compiler(struct dynamo *dynamo, uint32_t tid)
{
    struct compiler *compiler = g_hash_table_lookup(dynamo->threads, GUINT_TO_POINTER(tid));

    if (!compiler)
        insert_within(dynamo->threads, MAX_THREADS, GUINT_TO_POINTER(tid),
                      compiler = g_new0(struct compiler, 1));
    return compiler;
}

static uint64_t find_utility(struct torch_process *process, const struct objects *objects,
                             const char *name)
{
    struct dynamo *dynamo = process->dynamo;

    if (!dynamo->utilities)
        dynamo->utilities =
            python_module_globals(process->objects.memory, objects->python, "torch._dynamo.utils");
    return python_dict_get(objects->memory, objects->python, dynamo->utilities, name);
}

bool dynamo_has_used_cache(struct torch_process *process)
{
    g_autofree struct memory *cache = memory_cache_new(process->objects.memory, MAX_PAGES);
    const struct objects objects = {cache, process->objects.python};
    uint64_t counters = python_dict_get(cache, objects.python,
                                        find_utility(process, &objects, "counters"), "inductor");
    uint64_t hits;

    return python_read_natural(
               &objects, python_dict_get(cache, objects.python, counters, "fxgraph_cache_hit"),
               &hits) &&
           hits > 0;
}

/* Dynamo counts what it gave up on, by a sentence that differs between releases. */
static bool has_hit_limit(struct torch_process *process)
{
    struct dynamo *dynamo = process->dynamo;

    if (dynamo->has_hit_limit)
        return true;

    BOOK_AS_READING(process->job);
    g_autofree struct memory *cache = memory_cache_new(process->objects.memory, MAX_PAGES);
    const struct objects objects = {cache, process->objects.python};
    g_autoptr(GArray) items = python_dict_items(
        cache, objects.python,
        python_dict_get(cache, objects.python, find_utility(process, &objects, "counters"),
                        "unimplemented"));

    dynamo->limit_read_at = process->job->now;
    for (size_t i = 0; i < MIN(items->len, MAX_REASONS) && !dynamo->has_hit_limit; i++) {
        g_autofree char *text =
            python_read_text(&objects, g_array_index(items, struct python_item, i).key);

        dynamo->has_hit_limit = text && (g_str_has_prefix(text, "Dynamo recompile limit") ||
                                         g_str_has_suffix(text, "recompile_limit reached"));
    }
    if (dynamo->has_hit_limit)
        define_notice(process->job->context->definitions, "recompile_limit pid",
                      "process %d has hit torch.compile's limit on recompilations, so a function "
                      "now runs uncompiled "
                      "unless one of its earlier versions fits (the job's log names it, after "
                      "\"torch._dynamo hit config\")",
                      process->job->pid);
    return dynamo->has_hit_limit;
}

/* The list in guard_failures, a defaultdict by code object; or 0. */
static uint64_t find_failures(struct torch_process *process, const struct objects *objects,
                              uint64_t code)
{
    g_autoptr(GArray) items = python_dict_items(objects->memory, objects->python,
                                                find_utility(process, objects, "guard_failures"));

    for (size_t i = 0; i < items->len; i++)
        if (g_array_index(items, struct python_item, i).key == code)
            return g_array_index(items, struct python_item, i).value;
    return 0;
}

/* Each recompilation adds a line like "0/2: k == 3  # ..." for each earlier version of the code.
 * That of the newest says what has changed since the last time. */
static char *read_reason(struct torch_process *process, uint64_t code)
{
    BOOK_AS_READING(process->job);
    g_autofree struct memory *cache = memory_cache_new(process->objects.memory, MAX_PAGES);
    const struct objects objects = {cache, process->objects.python};
    uint64_t failures = find_failures(process, &objects, code);
    uint64_t newest = 0;
    char *reason = NULL;
    uint64_t item;

    for (size_t i = 0; i < MAX_REASONS && (item = python_item(&objects, failures, i)); i++) {
        g_autofree char *text = python_read_text(&objects, item);
        char *rest = text ? strchr(text, '/') : NULL;
        uint64_t version = rest ? g_ascii_strtoull(rest + 1, &rest, 10) : 0;

        if (!rest || version < newest || !g_str_has_prefix(rest, ": "))
            continue;
        newest = version;
        rest[strcspn(rest, "#\n")] = '\0';
        g_free(reason);
        reason = g_strconcat("this guard failed: ", g_strstrip(rest + strlen(": ")), NULL);
    }
    return reason;
}

static void write_span(const struct torch_process *process, struct record record, uint32_t tid)
{
    record.span.pid = (uint64_t)process->job->pid;
    record.span.tid = tid;
    record.span.kind = SPAN_COMPILE;
    record.span.group = GROUP_COMPILE;
    definitions_write(process->job->context->definitions, &record);
}

static void write_cause(const struct torch_process *process, const struct event_header *event,
                        const char *cause, const char *reason)
{
    const char *strings[] = {"", COMPILE_CAUSE, cause, COMPILE_REASON, reason};

    write_span(process,
               (struct record){RECORD_ARGUMENTS, event->time, .strings = strings,
                               .string_count = G_N_ELEMENTS(strings)},
               event->tid);
}

/* Once it is tracing, its reason is the newest, unless another compilation has begun by now. */
static void add_reason(struct torch_process *process, struct compiler *compiler,
                       const struct event_header *event, const struct python_stack *stack)
{
    if (compiler->has_reason || !compiler->code || !find_meaning(process, stack, CODE_TRACING))
        return;
    compiler->has_reason = true;

    g_autofree char *reason = read_reason(process, compiler->code);
    if (reason && job_is_unchanged(process->job))
        write_cause(process, event, CAUSE_GUARD, reason);
}

/* `frame` is NULL for a backward pass, which is compiled when it is first run. */
static void begin(struct torch_process *process, struct compiler *compiler,
                  const struct event_header *event, const struct python_stack *stack,
                  const struct python_frame *frame)
{
    const struct objects *objects = &process->objects;
    bool is_probed = frame && compiler->missed_at;

    if (!is_probed) {
        compiler->code = frame ? python_out_of_cell(objects, frame->first_local) : 0;
        compiler->callers = python_define_stack(process->job, stack);
    }

    struct python_code *code =
        python_has_type(objects->memory, objects->python, compiler->code, "code")
            ? python_code_read_held(objects->memory, objects->python, compiler->code)
            : NULL;
    const char *name = code ? code->name : frame ? "" : "(backward pass)";
    write_span(process,
               (struct record){RECORD_BEGIN, is_probed ? compiler->missed_at : event->time,
                               .span = {.key = COMPILE_BY_TORCH |
                                               (compiler->was_seen ? 0 : COMPILE_BEGUN_BEFORE),
                                        .detail = compiler->callers},
                               .strings = &name, .string_count = 1},
               event->tid);
    python_code_free(code);
    compiler->has_reason = false;
}

/* At the limit, Dynamo looks for the cause and then gives up before it traces. */
static void end(struct torch_process *process, const struct compiler *compiler,
                const struct event_header *event)
{
    g_autofree char *reason = compiler->code && !compiler->has_reason && has_hit_limit(process)
                                  ? read_reason(process, compiler->code)
                                  : NULL;

    if (reason)
        write_cause(process, event, CAUSE_LIMIT, reason);
    write_span(process, (struct record){RECORD_END, event->time}, event->tid);
}

bool dynamo_see_stack(struct torch_process *process, const struct event_header *event,
                      const struct python_stack *stack)
{
    if (stack->depth == 0)
        return false;

    struct compiler *compiler = get_compiler(process->dynamo, event->tid);
    const struct python_frame *frame = find_meaning(process, stack, CODE_DYNAMO);
    bool is_compiling = frame || find_meaning(process, stack, CODE_INDUCTOR);

    if (!is_compiling && python_stack_is_torn(process->job, stack))
        return compiler->is_compiling;
    if (is_compiling && !compiler->is_compiling)
        begin(process, compiler, event, stack, frame);
    else if (!is_compiling && compiler->is_compiling)
        end(process, compiler, event);
    if (process->job->now > process->dynamo->limit_read_at + LIMIT_INTERVAL &&
        find_meaning(process, stack, CODE_COMPILED))
        has_hit_limit(process);
    if (frame)
        add_reason(process, compiler, event, stack);
    if (is_compiling || !find_meaning(process, stack, CODE_MISSED))
        compiler->missed_at = 0;
    compiler->is_compiling = is_compiling;
    compiler->was_seen = true;
    return is_compiling;
}

void dynamo_take_miss(struct torch_process *process, const struct torch_event *event)
{
    const struct event_header *header = &event->probe.header;

    if (dynamo_see_stack(process, header, &event->callers))
        return;
    *get_compiler(process->dynamo, header->tid) =
        (struct compiler){header->time, event->probe.object,
                          python_define_stack(process->job, &event->callers), .was_seen = true};
}
