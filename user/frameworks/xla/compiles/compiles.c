#include "frameworks/xla/compiles/compiles.h"

#include "frameworks/python/frames.h"
#include "frameworks/python/python_threads.h"
#include "frameworks/xla/compiles/avals.h"
#include "frameworks/xla/compiles/signatures.h"

#define MAX_THREADS 65536
#define MAX_PAGES 8192
#define RUNNER_DISTANCE 5
#define MAX_PIECES 24
#define PIECE_SIZE (RECORD_MAX_STRING_SIZE - 1024)

/* Where the frame with the arguments' types is, or COMPILE_FRAMES. */
static size_t find_compiler(struct xla_process *process, const struct python_stack *callers)
{
    for (size_t i = 0; i < MIN(callers->depth, COMPILE_FRAMES); i++)
        if (g_strcmp0(python_frame_function(process->job, &callers->frames[i]), AVALS_FUNCTION) ==
            0)
            return i;
    return COMPILE_FRAMES;
}

/* One string holds only some hundreds of them. */
static void add_arguments(GPtrArray *strings, const GPtrArray *avals)
{
    guint before = strings->len;
    size_t next = 0;

    for (size_t pieces = 0; pieces == 0 || next < avals->len; pieces++) {
        if (pieces == MAX_PIECES) {
            g_ptr_array_set_size(strings, (gint)before);
            return;
        }

        GString *piece = g_string_new(NULL);
        while (next < avals->len && piece->len < PIECE_SIZE)
            g_string_append_printf(piece, "%s%s", piece->len ? " " : "",
                                   (char *)avals->pdata[next++]);
        g_ptr_array_add(strings, g_strdup(COMPILE_ARGUMENTS));
        g_ptr_array_add(strings, g_string_free(piece, false));
    }
}

/* Where a call's frame is, a few frames out from the compiler's; or the stack's depth. */
static size_t find_runner(struct xla_process *process, const struct python_stack *callers,
                          size_t compiler)
{
    static const char *const runners[] = {"_run_python_pjit", "_python_pjit_helper", NULL};

    for (size_t i = compiler; i < compiler + RUNNER_DISTANCE && i + 1 < callers->depth; i++) {
        const char *function = python_frame_function(process->job, &callers->frames[i]);

        if (function && g_strv_contains(runners, function))
            return i;
    }
    return callers->depth;
}

/* A frame that has returned keeps its variables, so this goes by the thread's present frames. */
static bool is_under_way(struct xla_process *process, const struct compile_event *event,
                         size_t compiler)
{
    const struct python_layout *layout = &process->python->frames;
    const struct python_frame *frame = &event->callers.frames[compiler];
    struct memory *memory = &process->job->memory.memory;
    g_autofree struct python_stack *now = g_new(struct python_stack, 1);
    size_t outer = event->callers.depth - compiler;
    __u64 locals[COMPILE_LOCALS];

    python_threads_read_stack(memory, layout, event->callers.thread, true, now);
    return now->depth >= outer &&
           memcmp(&now->frames[now->depth - outer], frame, outer * sizeof(*frame)) == 0 &&
           memory->read(memory, frame->anchor + layout->frame_locals, locals, sizeof(locals)) &&
           memcmp(locals, event->locals[compiler], sizeof(locals)) == 0;
}

static void add_cause(struct xla_process *process, const struct compile_event *event,
                      size_t compiler, uint32_t stack, GPtrArray *strings)
{
    const struct python_frame *frames = event->callers.frames;
    size_t runner = find_runner(process, &event->callers, compiler);

    if (runner == event->callers.depth || !is_under_way(process, event, compiler))
        return;

    g_autofree struct memory *cache = memory_cache_new(&process->job->memory.memory, MAX_PAGES);
    struct signature *signature = signature_read(
        &(struct objects){cache, process->python},
        &(struct compiling_call){&frames[compiler], &frames[runner], &frames[runner + 1], stack,
                                 process->freed_modules});
    if (!signature || !is_under_way(process, event, compiler)) {
        signature_free(signature);
        return;
    }

    struct reason reason = {0};
    const char *cause = signatures_compare(process->signatures, signature, &reason);
    const char *keywords[][2] = {{COMPILE_CAUSE, cause},
                                 {COMPILE_REASON, reason.text},
                                 {COMPILE_PUBLIC_REASON, reason.public_text}};
    for (size_t i = 0; i < G_N_ELEMENTS(keywords) && keywords[i][1]; i++) {
        g_ptr_array_add(strings, g_strdup(keywords[i][0]));
        g_ptr_array_add(strings, g_utf8_make_valid(keywords[i][1], -1));
    }
    g_free(reason.text);
    g_free(reason.public_text);
}

void compiles_take(struct xla_process *process, const struct compile_event *event)
{
    BOOK_AS_READING(process->job);
    const struct probe_event *probe = &event->probe;
    const struct cpython_view *python = process->python;
    struct memory *memory = &process->job->memory.memory;
    size_t compiler = find_compiler(process, &event->callers);
    const __u64 *locals = compiler < COMPILE_FRAMES ? event->locals[compiler] : NULL;
    uint32_t stack = python_define_stack(process->job, &event->callers);
    g_autoptr(GPtrArray) avals =
        locals ? avals_read(memory, python, locals[AVALS_TUPLE_LOCAL]) : NULL;
    g_autofree char *name =
        avals ? avals_read_name(memory, python, locals[AVALS_NAME_LOCAL]) : NULL;
    g_autoptr(GPtrArray) strings = g_ptr_array_new_with_free_func(g_free);
    bool is_sound = avals && job_is_unchanged(process->job);

    compiles_end(process, probe->header.tid);
    g_ptr_array_add(strings, g_strdup(is_sound && name ? name : ""));
    if (is_sound)
        add_arguments(strings, avals);
    if (strings->len > 1)
        add_cause(process, event, compiler, stack, strings);
    definitions_write(
        process->job->context->definitions,
        &(struct record){RECORD_BEGIN, probe->header.time,
                         .span = {probe->header.pid, probe->header.tid, SPAN_COMPILE, probe->group,
                                  probe->stack, .key = probe->label, .detail = stack},
                         .strings = (const char *const *)strings->pdata,
                         .string_count = strings->len});
}

/* Only a thread's first compilation can have begun unseen. */
void compiles_end(struct xla_process *process, uint32_t tid)
{
    if (g_hash_table_size(process->compilers) < MAX_THREADS)
        g_hash_table_add(process->compilers, GUINT_TO_POINTER(tid));
}

/* Not the innermost frame: a thread can be stopped on the function's own probe, just before that
 * reports the same call. */
static const struct native_frame *find_call(const struct xla_process *process,
                                            const struct native_stack *stack,
                                            enum jaxlib_symbol which)
{
    const struct jaxlib_matches *matches = &process->facts->jaxlib->symbols->matches[which];

    for (size_t i = stack->depth; i-- > 1;)
        for (size_t m = 0; m < matches->count; m++)
            if (stack->frames[i].registers[REGISTER_IP] - process->facts->bias -
                    matches->symbols[m].address <
                matches->symbols[m].size)
                return &stack->frames[i];
    return NULL;
}

/* The thread is still in it, unless its frames have changed since the event. */
static void read_locals(struct xla_process *process, struct compile_event *compile)
{
    const struct python_layout *layout = &process->python->frames;
    struct memory *memory = &process->job->memory.memory;
    g_autofree struct python_stack *now = g_new(struct python_stack, 1);

    python_threads_read_stack(memory, layout, compile->callers.thread, true, now);
    for (size_t i = 0;
         now->depth == compile->callers.depth && i < MIN(now->depth, COMPILE_FRAMES) &&
         now->frames[i].code == compile->callers.frames[i].code;
         i++)
        memory_read_some(memory, now->frames[i].anchor + layout->frame_locals, compile->locals[i],
                         sizeof(compile->locals[i]));
}

void compiles_notice_running(struct xla_process *process, const struct stack_event *event,
                             const struct native_stack *stack)
{
    if (event->python.depth == 0 || !process->facts->jaxlib || !process->facts->jaxlib->symbols ||
        g_hash_table_contains(process->compilers, GUINT_TO_POINTER(event->header.tid)))
        return;

    const struct native_frame *load = find_call(process, stack, JAXLIB_LOAD_FROM_CACHE);
    const struct native_frame *call = load ? load : find_call(process, stack, JAXLIB_COMPILE);
    if (!call)
        return;

    g_autofree struct compile_event *compile = g_new0(struct compile_event, 1);
    compile->probe =
        (struct probe_event){.header = event->header,
                             .stack = call->cfa,
                             .group = GROUP_COMPILE,
                             .label = COMPILE_BEGUN_BEFORE | (load ? COMPILE_FROM_CACHE : 0)};
    memcpy(&compile->callers, &event->python,
           offsetof(struct python_stack, frames) +
               event->python.depth * sizeof(struct python_frame));
    read_locals(process, compile);
    compiles_take(process, compile);
}
