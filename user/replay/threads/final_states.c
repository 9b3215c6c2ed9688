#include "replay/threads/final_states.h"

#include "model/frame_marks.h"
#include "replay/processes.h"

#define RECENT_NS (NS_PER_SECOND / 2)

static bool is_asleep(const struct thread_work *work)
{
    return work->wait_stack ? work->wait_reason != WAIT_CPU : work->asleep_since;
}

static void take_sleeper(const struct thread *thread, struct final_state *final_state)
{
    const struct thread_work *work = thread->work;
    bool is_collective = stack_has_mark(work->wait_stack, MARK_COLLECTIVE);

    if (!is_asleep(work) || !work->wait_stack || !(is_collective || work->wait_op) ||
        (final_state->op && final_state->is_collective))
        return;
    final_state->op = work->wait_op;
    final_state->is_collective |= is_collective;
    if (!final_state->since) {
        final_state->since = work->seen_until;
        final_state->began_before = !thread->switches && !thread->cpu_ns;
    }
}

/* The one that steps, or else the first. */
static const struct thread *find_main_thread(const struct process *process)
{
    const struct thread *found = NULL;

    EACH (const struct thread, thread, process->work->threads)
        if (thread->dispatches || (!found && thread->tid == process->pid))
            found = thread;
    return found;
}

/* An execution on a GPU only queues its work, and may wait long for room to. */
static void emit(struct replay *replay, const struct process *process)
{
    struct catalog *catalog = replay->timeline->catalog;
    const struct process_work *work = process->work;
    const struct open_span *collective = processes_find_open(process, SPAN_COLLECTIVE);
    const struct open_span *execution = processes_find_open(process, SPAN_EXECUTION);
    const struct open_span *open = collective                      ? collective
                                   : execution && !work->gpu_queue ? execution
                                                                   : NULL;
    const struct thread *main_thread = find_main_thread(process);
    struct final_state final_state = {.process = process,
                                      .since = open ? open->begin : 0,
                                      .is_collective = collective,
                                      .is_stopped = work->halted_threads > 0};

    EACH (const struct thread, thread, work->threads)
        take_sleeper(thread, &final_state);
    final_state.is_running =
        final_state.since && !final_state.is_collective &&
        work->sampled_op_at > MAX(final_state.since, elapsed(RECENT_NS, replay->timeline->end));
    if (final_state.is_running)
        final_state.op = work->sampled_op;
    final_state.module = final_state.op ? final_state.op->module
                         : execution    ? catalog_text(catalog, execution->name)
                                        : NULL;
    final_state.collective = collective ? catalog_text(catalog, collective->name) : NULL;
    if (main_thread) {
        final_state.is_asleep = is_asleep(main_thread->work);
        final_state.reason = main_thread->work->wait_reason;
        final_state.is_stopped |= final_state.reason == WAIT_STOPPED;
        final_state.stack =
            final_state.is_asleep ? main_thread->work->wait_stack : main_thread->work->latest_stack;
    }
    EMIT(replay, final_state, &final_state);
}

void final_states_emit(struct replay *replay)
{
    EACH (const struct process, process, replay->timeline->processes)
        if (!process->exited)
            emit(replay, process);
}
