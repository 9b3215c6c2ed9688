#include "resolve/samples.h"

#include "frameworks/xla/attribution.h"
#include "frameworks/xla/compiles.h"
#include "frameworks/xla/inference.h"
#include "frameworks/xla/op_names.h"
#include "resolve/wait_reasons.h"
#include "symbols/kernel_symbols.h"

#define MAX_FRAMES (MAX_KERNEL_FRAMES + MAX_NATIVE_FRAMES + MAX_PYTHON_FRAMES + 1)

_Static_assert(MAX_FRAMES <= MAX_STACK_DEPTH, "a capture can hold any stack");

struct samples {
    struct kernel_symbols *kernel;
    GHashTable *kernel_frames; /* a name in `kernel` to its frame's id */
    GHashTable *labelled;      /* tids */
    struct native_stack native;
    uint32_t frames[MAX_FRAMES]; /* the innermost first */
    size_t count;
};

struct samples *samples_new(void)
{
    struct samples *samples = g_new0(struct samples, 1);

    samples->kernel_frames = g_hash_table_new(NULL, NULL);
    samples->labelled = g_hash_table_new(NULL, NULL);
    return samples;
}

void samples_free(struct samples *samples)
{
    kernel_symbols_free(samples->kernel);
    g_hash_table_unref(samples->kernel_frames);
    g_hash_table_unref(samples->labelled);
    g_free(samples);
}

void samples_prepare(struct samples *samples)
{
    samples->kernel = kernel_symbols_load();
}

void samples_forget_thread(struct samples *samples, uint32_t tid)
{
    g_hash_table_remove(samples->labelled, GUINT_TO_POINTER(tid));
}

static void add_kernel_frames(struct samples *samples, struct definitions *definitions,
                              const struct stack_event *event)
{
    if (event->kernel_depth > 0 && !samples->kernel)
        define_notice(definitions, "no_kernel_symbols",
                      "the kernel hides its symbols, so stacks stop at its edge (that "
                      "takes CAP_SYSLOG, and kernel.kptr_restrict below 2)");
    for (size_t i = 0; samples->kernel && i < MIN(event->kernel_depth, MAX_KERNEL_FRAMES); i++) {
        const char *name = kernel_symbols_find(samples->kernel, event->kernel[i] - (i > 0));
        uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(samples->kernel_frames, name));

        if (!id) {
            id = define_frame(definitions, FRAME_KERNEL, name ? name : "", "kernel", 0);
            g_hash_table_insert(samples->kernel_frames, (char *)name, GUINT_TO_POINTER(id));
        }
        samples->frames[samples->count++] = id;
    }
}

/* How many of the Python frames, from the innermost, run in native frames that end by `cfa`. */
static size_t python_frames_within(const struct python_stack *python, size_t from, uint64_t cfa)
{
    for (size_t i = from; i < python->depth && python->frames[i].anchor < cfa; i++)
        if (python->frames[i].anchor)
            from = i + 1;
    return from;
}

static bool is_interpreter_loop(const struct function *function)
{
    return function && function->symbol && g_str_has_prefix(function->symbol, "_PyEval_EvalFrame");
}

/* The last frames of a stack that was cut have no anchor. They run in the interpreter's next loop.
 */
static bool holds_the_rest(const struct python_stack *python, size_t done,
                           const struct native_frame *frame)
{
    if (!python->is_cut || !is_interpreter_loop(frame->function))
        return false;
    while (done < python->depth && !python->frames[done].anchor)
        done++;
    return done == python->depth;
}

static uint32_t define_cut_frame(struct resolved_process *process)
{
    define_notice(
        process->context->definitions, "deep_stacks pid limit",
        "some Python stacks of process %d are over %d frames deep: they begin with " CUT_FRAME,
        process->pid, MAX_PYTHON_FRAMES);
    return define_frame(process->context->definitions, FRAME_PYTHON_LIBRARY, CUT_FRAME, "", 0);
}

/* Python frames take the place of the interpreter's own. Returns how many of all the frames lie
 * inside the first `inner` native ones. */
static size_t add_user_frames(struct samples *samples, struct resolved_process *process,
                              const struct python_stack *python, size_t inner)
{
    const struct native_stack *native = &samples->native;
    const struct image *interpreter = NULL;
    size_t inner_count = SIZE_MAX;
    size_t done = 0;

    for (size_t i = 0; i < native->depth && (python->depth == 0 || done < python->depth); i++) {
        struct function *function = native->frames[i].function;
        size_t within = holds_the_rest(python, done, &native->frames[i])
                            ? python->depth
                            : python_frames_within(python, done, native->frames[i].cfa);

        if (i == inner)
            inner_count = samples->count;
        if (within > done && function)
            interpreter = function->image;
        for (; done < within; done++)
            samples->frames[samples->count++] =
                resolved_process_python_frame(process, &python->frames[done]);
        if (!function || function->image != interpreter)
            samples->frames[samples->count++] =
                define_native_frame(process->context->definitions, function);
    }
    inner_count = MIN(inner_count, samples->count);
    for (; done < python->depth; done++)
        samples->frames[samples->count++] =
            resolved_process_python_frame(process, &python->frames[done]);
    if (python->is_cut)
        samples->frames[samples->count++] = define_cut_frame(process);
    return inner_count;
}

static struct verdict examine(struct samples *samples, struct resolved_process *process,
                              const struct stack_event *event)
{
    struct stack_copy copy = {event->stack_address, (const uint8_t *)event + event->stack_offset,
                              event->stack_size};

    process->finder.stop = event->header.type == EVENT_TASK ? attribution_is_decisive : NULL;
    unwind(&process->finder, (const uint64_t *)event->registers, &copy, &samples->native);
    return attribute(process, event, &samples->native, &copy);
}

void samples_take_task(struct samples *samples, struct resolved_process *process,
                       const struct stack_event *event)
{
    if (!process->xla.symbols)
        return;

    struct verdict verdict = examine(samples, process, event);
    const struct function *kernel = verdict.in_task ? NULL : op_names_kernel(process, verdict.op);

    attribution_add_task(process, event, verdict);
    if (kernel)
        inference_learn(process->inference, kernel, event->header.time, &verdict);
}

/* A generated kernel says more of its op than a library function that it calls. */
static const struct function *telling_code(const struct native_stack *stack, size_t inner)
{
    for (size_t i = MIN(inner, stack->depth); i-- > 0;)
        if (stack->frames[i].function && image_is_generated(stack->frames[i].function->image))
            return stack->frames[i].function;
    return stack->frames[0].function;
}

static void count_for_governor(struct process_counts *counts, const struct verdict *verdict)
{
    if (!counts)
        return;
    counts->op_samples += verdict->role == ROLE_OP || verdict->role == ROLE_UNATTRIBUTED;
    counts->runtime_samples += verdict->between_ops;
}

/* Also names the thread, if its stack tells what it is for. Returns as add_user_frames() does. */
static size_t list_frames(struct samples *samples, struct resolved_process *process,
                          const struct stack_event *event, const struct verdict *verdict)
{
    struct definitions *definitions = process->context->definitions;
    const struct event_header *header = &event->header;

    if (verdict->thread_name && g_hash_table_add(samples->labelled, GUINT_TO_POINTER(header->tid)))
        definitions_write(definitions,
                          &(struct record){RECORD_THREAD_LABEL, header->time,
                                           .thread = {header->pid, header->tid},
                                           .strings = &verdict->thread_name, .string_count = 1});
    samples->count = 0;
    add_kernel_frames(samples, definitions, event);
    return add_user_frames(samples, process, &event->python, verdict->inner);
}

void samples_take_wait(struct samples *samples, struct resolved_process *process,
                       const struct stack_event *event)
{
    struct definitions *definitions = process->context->definitions;
    const struct event_header *header = &event->header;
    struct verdict verdict = examine(samples, process, event);

    if (verdict.role == ROLE_COMPILER)
        compiles_notice_running(process, event, &samples->native);
    list_frames(samples, process, event, &verdict);
    definitions_write(
        definitions,
        &(struct record){
            RECORD_WAIT, header->time,
            .wait = {.pid = header->pid,
                     .tid = header->tid,
                     .stack = define_stack(definitions, samples->frames, samples->count),
                     .reason = wait_reason_of(event, &samples->native, &process->facts.python,
                                              verdict.role),
                     .op = verdict.role == ROLE_OP ? verdict.op : 0,
                     .is_snapshot = event->wait.is_snapshot,
                     .is_executing = verdict.between_ops || verdict.in_task ||
                                     (verdict.in_launch && event->python.depth == 0)}});
}

void samples_take(struct samples *samples, struct resolved_process *process,
                  const struct stack_event *event)
{
    struct definitions *definitions = process->context->definitions;
    const struct event_header *header = &event->header;
    struct verdict verdict = examine(samples, process, event);

    if (verdict.role == ROLE_COMPILER)
        compiles_notice_running(process, event, &samples->native);
    if (verdict.op)
        inference_see_module(process->inference, verdict.module, header->time);

    bool inferred =
        verdict.in_task &&
        inference_apply(process->inference, telling_code(&samples->native, verdict.inner),
                        header->time, &verdict);

    count_for_governor(process->facts.counts, &verdict);
    size_t inner = list_frames(samples, process, event, &verdict);
    struct record record = {
        RECORD_SAMPLE, header->time,
        .sample = {.pid = header->pid,
                   .tid = header->tid,
                   .cpu = event->cpu,
                   .period = event->period_ns,
                   .stack = define_stack(definitions, samples->frames, samples->count),
                   .inner = inner,
                   .role = verdict.role,
                   .op = verdict.op,
                   .broken = !samples->native.complete,
                   .inferred = inferred}};
    definitions_write(definitions, &record);
}

uint32_t samples_python_stack(struct resolved_process *process, const struct python_stack *stack)
{
    uint32_t frames[MAX_PYTHON_FRAMES + 1];

    for (size_t i = 0; i < stack->depth; i++)
        frames[i] = resolved_process_python_frame(process, &stack->frames[i]);
    if (stack->is_cut)
        frames[stack->depth] = define_cut_frame(process);
    return define_stack(process->context->definitions, frames, stack->depth + !!stack->is_cut);
}
