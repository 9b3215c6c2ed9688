#include "frameworks/xla/stacks/attribution.h"

#include "frameworks/xla/modules/thunk.h"
#include "frameworks/xla/ops/op_names.h"
#include "frameworks/xla/stacks/frame_meanings.h"
#include "frameworks/xla/stacks/pool_task.h"
#include "frameworks/xla/stacks/statements.h"

#define MAX_TASKS 65536
#define MAX_LOOP_FRAME 1024
#define THUNK_SEARCH_DEPTH 4

/* OpenBLAS has its own pool. Its work is for the op that was last seen in it, this recently. */
#define BLAS_PERIODS 3

struct task {
    uint64_t time;
    enum sample_role role;
    uint32_t op;
};

struct attribution {
    GHashTable *tasks;
    const struct image *blas; /* the copy that XLA's ops call; NumPy has another */
    struct task blas_caller;
};

struct evidence {
    struct xla_process *process;
    const struct stack_event *event;
    const struct native_stack *stack;
    const struct stack_copy *copy;
};

struct attribution *attribution_new(void)
{
    struct attribution *attribution = g_new0(struct attribution, 1);

    attribution->tasks = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return attribution;
}

void attribution_free(struct attribution *attribution)
{
    g_hash_table_unref(attribution->tasks);
    g_free(attribution);
}

void attribution_forget_tasks(struct attribution *attribution)
{
    g_hash_table_remove_all(attribution->tasks);
}

void attribution_add_task(struct xla_process *process, const struct stack_event *event,
                          struct verdict verdict)
{
    GHashTable *tasks = process->attribution->tasks;
    struct task task = {process->job->now, verdict.role, verdict.op};
    uint64_t key = pool_task_key(xla_has_libcxx(&process->xla), event->task_address,
                                 (const uint64_t *)event->task);

    if (verdict.role != ROLE_OP && verdict.role != ROLE_RUNTIME && verdict.role != ROLE_COMPILER)
        task.role = ROLE_UNATTRIBUTED;
    if (g_hash_table_size(tasks) == MAX_TASKS)
        g_hash_table_remove_all(tasks);
    if (key)
        g_hash_table_insert(tasks, GSIZE_TO_POINTER(key), g_memdup2(&task, sizeof(task)));
}

/* The loop's frame can also hold what is left of earlier tasks, so the latest wins. */
static const struct task *running_task(const struct evidence *evidence,
                                       const struct native_frame *loop)
{
    const struct xla_process *process = evidence->process;
    uint64_t begin = loop->registers[REGISTER_SP];
    const struct task *latest = NULL;

    for (uint64_t at = begin; process->xla.symbols && at < MIN(loop->cfa, begin + MAX_LOOP_FRAME);
         at += 8) {
        uint64_t words[TASK_WORDS];

        for (size_t i = 0; i < TASK_WORDS; i++)
            words[i] = stack_copy_word(evidence->copy, at + 8 * i);

        uint64_t key = pool_task_key(xla_has_libcxx(&process->xla), at, words);
        const struct task *task =
            g_hash_table_lookup(process->attribution->tasks, GSIZE_TO_POINTER(key));
        if (task && (!latest || task->time > latest->time))
            latest = task;
    }
    return latest;
}

static bool holds_value(const struct native_frame *frame, uint64_t value)
{
    for (size_t i = 0; i < SAVED_REGISTERS; i++)
        if (frame->registers[saved_register_numbers[i]] == value)
            return true;
    return false;
}

/* `this` of a method that has called on, if it keeps that in its frame; or 0. */
static uint64_t stored_this(const struct evidence *evidence, size_t index, bool returns_object)
{
    const struct native_frame *frame = &evidence->stack->frames[index];
    int32_t spill =
        frame->function && index > 0 ? jaxlib_this_spill(frame->function, returns_object) : 0;
    uint64_t slot = frame->registers[REGISTER_FP] + (uint64_t)spill;

    if (!spill || frame->registers[REGISTER_FP] + 16 != frame->cfa ||
        slot < frame->registers[REGISTER_SP])
        return 0;
    return stack_copy_word(evidence->copy, slot);
}

/* jaxlib 0.6's loop keeps the place of the op's node in the graph, and not its thunk. */
static uint32_t find_op_by_node(const struct evidence *evidence, size_t executor,
                                const struct op_call *call)
{
    const uint64_t *registers = evidence->stack->frames[executor].registers;
    uint64_t offset = MIN(registers[call->node_registers[0]], registers[call->node_registers[1]]);
    uint64_t thunk =
        thunk_of_node(&evidence->process->xla, stored_this(evidence, executor, false), offset);

    return job_is_unchanged(evidence->process->job) ? op_names_find(evidence->process, thunk) : 0;
}

/* Where the executor keeps neither, the thunk's own method has it: where it stored `this`, or in a
 * register that it has set. Other stack slots are not searched, as they hold old thunks. */
static uint32_t find_op_in_callees(const struct evidence *evidence, size_t executor, size_t method)
{
    const struct native_frame *frames = evidence->stack->frames;
    uint32_t op = op_names_find(evidence->process, stored_this(evidence, method, true));

    for (size_t depth = 0; !op && depth < THUNK_SEARCH_DEPTH && depth <= method; depth++) {
        for (size_t i = 0; !op && i + 1 < SAVED_REGISTERS; i++) {
            uint64_t value = frames[method - depth].registers[saved_register_numbers[i]];

            if (value - evidence->copy->address > evidence->copy->size &&
                !holds_value(&frames[executor], value))
                op = op_names_find(evidence->process, value);
        }
    }
    return op;
}

/* An executor that has one op calls it straight away, and may keep only its own `this`. */
static uint32_t find_only_op(const struct evidence *evidence, size_t executor)
{
    for (size_t i = 0; i + 1 < SAVED_REGISTERS; i++) {
        uint64_t value = evidence->stack->frames[executor].registers[saved_register_numbers[i]];
        uint64_t thunk = value - evidence->copy->address > evidence->copy->size
                             ? thunk_of_executor(&evidence->process->xla, value)
                             : 0;

        if (thunk && job_is_unchanged(evidence->process->job))
            return op_names_find(evidence->process, thunk);
    }
    return 0;
}

static uint32_t find_op(const struct evidence *evidence, const struct op_call *call,
                        size_t executor, size_t method)
{
    if (call->thunk_register >= 0)
        return op_names_find(evidence->process,
                             evidence->stack->frames[executor].registers[call->thunk_register]);
    if (call->node_registers[1] >= 0)
        return find_op_by_node(evidence, executor, call);

    uint32_t op = find_op_in_callees(evidence, executor, method);
    return op ? op : find_only_op(evidence, executor);
}

static struct verdict in_executor(const struct evidence *evidence, size_t index)
{
    const struct xla_process *process = evidence->process;
    const struct native_frame *frames = evidence->stack->frames;

    if (!process->xla.symbols)
        return (struct verdict){.role = ROLE_UNATTRIBUTED, .inner = index};

    const struct op_call *call = jaxlib_find_op_call(
        process->facts->jaxlib, frames[index].registers[REGISTER_IP] - process->xla.bias);
    size_t inner =
        index - (index > 0 && frame_meaning(frames[index - 1].function) == MEANS_OP_CALL);
    if (!call || inner == 0)
        return (struct verdict){.role = ROLE_RUNTIME, .inner = index + 1, .between_ops = true};

    uint32_t op = find_op(evidence, call, index, inner - 1);
    return (struct verdict){.role = op ? ROLE_OP : ROLE_UNATTRIBUTED, .op = op, .inner = inner};
}

static struct verdict in_pool(const struct evidence *evidence, size_t index)
{
    if (index == 0)
        return (struct verdict){.role = ROLE_POOL, .inner = 1};

    const struct task *task = running_task(evidence, &evidence->stack->frames[index]);
    return (struct verdict){.role = task ? task->role : ROLE_UNATTRIBUTED,
                            .op = task ? task->op : 0,
                            .inner = index,
                            .in_task = true};
}

static struct verdict in_blas_pool(const struct evidence *evidence, size_t index)
{
    const struct attribution *attribution = evidence->process->attribution;
    const struct native_frame *frames = evidence->stack->frames;
    struct verdict verdict = {.role = ROLE_UNATTRIBUTED, .inner = index + 1};

    if (index == 0 || !frames[index - 1].function ||
        frames[index - 1].function->image != frames[index].function->image)
        verdict.role = ROLE_POOL; /* in its loop, or yielding or sleeping from there */
    else if (frames[index].function->image != attribution->blas)
        verdict.role = ROLE_OTHER;
    else if (evidence->process->job->now <
             attribution->blas_caller.time + (uint64_t)BLAS_PERIODS * evidence->event->period_ns)
        verdict =
            (struct verdict){.role = ROLE_OP, .op = attribution->blas_caller.op, .inner = index};
    return verdict;
}

static bool runs_python_inside(const struct evidence *evidence, size_t index)
{
    const struct python_stack *python = &evidence->event->python;

    for (size_t i = 0; i < python->depth; i++)
        if (python->frames[i].anchor)
            return python->frames[i].anchor < evidence->stack->frames[index].registers[REGISTER_SP];
    return false;
}

bool attribution_is_decisive(struct function *function)
{
    enum frame_meaning meaning = frame_meaning(function);

    return meaning != MEANS_NOTHING && meaning != MEANS_OP_CALL && meaning != MEANS_EVALUATOR &&
           meaning != MEANS_ANY_WORK;
}

static struct verdict decide(const struct evidence *evidence, size_t index)
{
    switch (frame_meaning(evidence->stack->frames[index].function)) {
    case MEANS_EXECUTOR:
        return in_executor(evidence, index);
    case MEANS_POOL_LOOP:
        return in_pool(evidence, index);
    case MEANS_BLAS_LOOP:
        return in_blas_pool(evidence, index);
    case MEANS_POOL_IDLE:
        return (struct verdict){.role = ROLE_POOL, .inner = index + 1};
    case MEANS_COMPILER:
        return (struct verdict){.role = ROLE_COMPILER, .inner = index + 1};
    default: /* tracing is Python that runs inside a dispatch */
        return (struct verdict){
            .role = runs_python_inside(evidence, index) ? ROLE_PYTHON : ROLE_RUNTIME,
            .inner = index + 1,
            .in_launch = frame_meaning(evidence->stack->frames[index].function) == MEANS_LAUNCH};
    }
}

/* A stack that breaks off may have been XLA's, unless Python frames show otherwise. */
static struct verdict without_clues(const struct evidence *evidence)
{
    const struct function *leaf = evidence->stack->frames[0].function;
    bool may_be_ours = (leaf && image_is_generated(leaf->image)) ||
                       (evidence->event->python.depth == 0 && !evidence->stack->complete &&
                        evidence->process->facts->jaxlib);

    return (struct verdict){.role = may_be_ours ? ROLE_UNATTRIBUTED : ROLE_OTHER,
                            .inner = evidence->stack->depth,
                            .is_foreign = !may_be_ours};
}

static void note_blas_caller(const struct evidence *evidence, const struct verdict *verdict)
{
    struct attribution *attribution = evidence->process->attribution;
    const struct image *last = NULL;

    for (size_t i = 0; i < verdict->inner; i++) {
        const struct function *function = evidence->stack->frames[i].function;

        if (function && (function->image == attribution->blas ||
                         (function->image != last && image_is_blas(last = function->image)))) {
            attribution->blas = function->image;
            attribution->blas_caller =
                (struct task){evidence->process->job->now, ROLE_OP, verdict->op};
            return;
        }
    }
}

/* Work that a thread took from YNNPACK's queue need not be that of the op or task around it. */
static void follow_statements(const struct evidence *evidence, size_t index,
                              struct verdict *verdict)
{
    const struct native_stack *stack = evidence->stack;
    size_t taker = 0;

    while (taker < index && frame_meaning(stack->frames[taker].function) != MEANS_ANY_WORK)
        taker++;

    uint32_t op = taker < index ? statements_find_op(evidence->process, stack, taker) : 0;
    if (op) {
        verdict->role = ROLE_OP;
        verdict->op = op;
    } else if (taker == index && verdict->op && !verdict->in_task) {
        statements_learn(evidence->process, stack, index, verdict->op);
    }
}

struct verdict attribute(struct xla_process *process, const struct stack_event *event,
                         const struct native_stack *stack, const struct stack_copy *copy)
{
    struct evidence evidence = {process, event, stack, copy};
    size_t index = 0;

    while (index < stack->depth && !attribution_is_decisive(stack->frames[index].function))
        index++;
    if (index == stack->depth)
        return without_clues(&evidence);

    struct verdict verdict = decide(&evidence, index);
    if (process->xla.symbols)
        follow_statements(&evidence, index, &verdict);
    verdict.module = op_names_module(process->op_names, verdict.op);
    /* XLA too names a kernel after one of the ops that run it. */
    for (size_t i = 0; verdict.op && i < verdict.inner; i++)
        bare_code_name(process->bare_code, stack->frames[i].function,
                       op_names_name(process->op_names, verdict.op));
    if (verdict.op && frame_meaning(stack->frames[index].function) == MEANS_EXECUTOR)
        note_blas_caller(&evidence, &verdict);
    for (; index < stack->depth && !verdict.thread_name; index++)
        verdict.thread_name = frame_thread_name(frame_meaning(stack->frames[index].function));
    return verdict;
}
