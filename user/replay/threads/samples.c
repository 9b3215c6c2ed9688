/* Samples, and the path that each is shown under. */
#include "replay/threads/samples.h"

#include <string.h>

#include "model/frame_marks.h"
#include "model/scopes.h"
#include "replay/op_tracks.h"
#include "replay/processes.h"
#include "replay/spans/compilations.h"
#include "replay/spans/launches.h"
#include "replay/threads/thread_activity.h"
#include "replay/threads/waits.h"

static const struct stack *push_all(struct catalog *catalog, const struct stack *path,
                                    const struct frame *const *frames, size_t count)
{
    for (size_t i = 0; i < count; i++)
        path = catalog_push(catalog, path, frames[i]);
    return path;
}

static const struct stack *push_op(struct catalog *catalog, const struct stack *path,
                                   const struct op *op)
{
    const struct frame *scopes[MAX_STACK_DEPTH];

    return catalog_push(catalog, push_all(catalog, path, scopes, stack_list(op->scope, scopes)),
                        op->frame);
}

/* XLA's own frames between the Python caller and the op say nothing about the job, and differ from
 * thread to thread. The module, the scopes and the op take their place. */
static const struct stack *compose(struct catalog *catalog, const struct sample *sample,
                                   const struct stack *stack, size_t inner)
{
    const struct frame *frames[MAX_STACK_DEPTH];
    size_t count = stack_list(stack, frames);
    size_t outer = count - MIN(inner, count);
    const struct stack *path = NULL;

    if ((sample->role <= ROLE_COMPILER || sample->role == ROLE_TORCH_COMPILER) && stack)
        return stack;
    for (size_t i = 0; i < outer; i++)
        if (frame_is_python(frames[i]))
            path = catalog_push(catalog, path, frames[i]);
    if (sample->op)
        path = push_op(catalog,
                       path ? path : launches_callers(sample->thread->process, sample->op->module),
                       sample->op);
    else
        path = catalog_push(catalog, path,
                            catalog_frame(catalog, FRAME_ROLE, role_name(sample->role), "", 0));
    return push_all(catalog, path, frames + outer, count - outer);
}

/* A generated kernel is credited with the libraries that it calls. A stripped library's own
 * function is credited to the exported one that called it, as _int_malloc is to malloc. */
static const struct frame *find_code(const struct stack *stack, size_t inner)
{
    const struct frame *innermost = NULL;
    bool is_unbroken = true;

    for (; stack && inner > 0; stack = stack->parent, inner--) {
        if (stack->frame->kind == FRAME_GENERATED)
            return stack->frame;
        if (innermost ? !*innermost->name && g_str_equal(innermost->file, stack->frame->file) &&
                            is_unbroken
                      : stack->frame->kind != FRAME_KERNEL)
            innermost = stack->frame;
        else if (innermost)
            is_unbroken = false;
    }
    return innermost;
}

static bool is_called_back(const struct sample *sample, size_t inner)
{
    const struct stack *stack = sample->op && !sample->op->eager ? sample->stack : NULL;

    for (; stack && inner > 0; stack = stack->parent, inner--)
        if (stack->frame->source && stack->frame->source == sample->source)
            return true;
    return false;
}

void replay_take_sample(struct replay *replay, const struct record *record)
{
    struct catalog *catalog = replay->timeline->catalog;
    struct quality *quality = &replay->timeline->quality;
    struct thread *thread = processes_find_thread(replay, record->sample.pid, record->sample.tid);
    const struct stack *stack = ids_stack(replay->timeline->ids, record->sample.stack);
    struct sample sample = {
        .thread = thread,
        .cpu = (uint32_t)record->sample.cpu,
        .time = record->time,
        .period = CLAMP(record->sample.period, 1, MAX_PERIOD_NS),
        .role = record->sample.role < ROLE_GPU ? (enum sample_role)record->sample.role : ROLE_OTHER,
        .op = record->sample.role == ROLE_OP ? ids_op(replay->timeline->ids, record->sample.op)
                                             : NULL,
        .inferred = record->sample.inferred,
        .code = find_code(stack, record->sample.inner),
        .source = stack ? stack->source : NULL,
        .stack = stack,
        .is_unprobed = thread->process->work->windows[GROUP_LAUNCH].state == WINDOW_PAUSED,
        .collection = record->sample.collection,
        .full_collections = record->sample.full_collections,
    };

    if (sample.role == ROLE_OP && !sample.op) { /* its definition is lost, and with it its line */
        sample.role = ROLE_UNATTRIBUTED;
        sample.source = NULL;
    }
    if (sample.role == ROLE_UNATTRIBUTED && thread->process->work->gpu_queue &&
        !thread->process->work->had_cpu_executions) /* all its ops run elsewhere */
        sample.role = ROLE_RUNTIME;
    if (stack_has_mark(stack, MARK_SYNC)) {
        sample.role = ROLE_SYNC;
        sample.op = NULL;
    }
    sample.path = compose(catalog, &sample, stack, record->sample.inner);
    sample.is_called_back = is_called_back(&sample, record->sample.inner);
    if (sample.op && !sample.source)
        sample.source = sample.path->source;
    replay->lacks_hlo |=
        replay->has_helpers && sample.op && !sample.op->eager && !sample.op->program;
    quality->samples++;
    quality->inferred_samples += sample.inferred;
    quality->op_samples += sample.role == ROLE_OP;
    quality->unattributed_samples += sample.role == ROLE_UNATTRIBUTED;
    quality->scopeless_samples += sample.op && scopes_are_unknown(sample.op);
    quality->sampled_ns += sample.period;
    quality->unnamed_samples += !stack || !*stack->frame->name;
    quality->broken_stacks += record->sample.broken != 0;
    if (replay->shared[GROUP_SCHED].state == WINDOW_PAUSED) {
        thread->cpu_ns += sample.period;
        thread->estimated = true;
    }
    replay->timeline->period = sample.period;
    thread->process->sees_collections |= sample.full_collections > 0;
    waits_see_sample(replay, thread, &sample);
    compilations_see_sample(thread, &sample);
    if (sample.op) {
        thread->process->work->sampled_op = sample.op;
        thread->process->work->sampled_op_at = sample.time;
        if (sample.op->eager && thread->runs_python)
            thread->process->work->launching_tid = thread->tid;
        if (!sample.op->eager)
            launches_notice_running(replay, thread->process, sample.op->module);
    }
    thread_activity_note(replay, thread, sample.time, &sample);
    EMIT(replay, sample, &sample);
    op_tracks_add_sample(replay, thread, &sample);
}

void replay_take_op_run(struct replay *replay, const struct record *record)
{
    struct process *process = processes_find(replay, record->run.pid);
    struct op_run run = {.process = process,
                         .op = ids_op(replay->timeline->ids, record->run.op),
                         .begin = replay_begin_of(replay, record, record->run.duration),
                         .end = record->time,
                         .truncated = record->run.truncated};

    if (!run.op) {
        replay->unnamed_runs++;
        return;
    }
    replay->timeline->quality.truncated_spans += run.truncated;
    EMIT(replay, op_run, &run);
    op_tracks_add_run(replay, process, &run);
}

/* A thread that nobody named has the name of the one that made it. */
void replay_take_thread_label(struct replay *replay, const struct record *record)
{
    struct thread *thread = processes_find_thread(replay, record->thread.pid, record->thread.tid);
    const struct thread *first =
        processes_find_thread(replay, record->thread.pid, record->thread.pid);

    if (thread != first && strcmp(thread->name, first->name) == 0) {
        g_free(thread->name);
        thread->name = g_strdup(record_string(record, 0));
    }
}
