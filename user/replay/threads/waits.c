#include "replay/threads/waits.h"

#include "replay/processes.h"
#include "replay/threads/thread_activity.h"

static bool is_for_cpu(enum wait_reason reason)
{
    return reason == WAIT_CPU || reason == WAIT_QUOTA;
}

/* Threads that run no Python sleep when they have nothing to do, which is of no interest. */
static void emit(struct replay *replay, struct thread *thread, struct wait wait)
{
    wait.thread = thread;
    wait.begin = MAX(wait.begin, MAX(thread->found_at, replay->timeline->sampled_from));
    if (!thread->process || wait.end <= wait.begin)
        return;
    wait.weight_ns = MAX(wait.weight_ns, wait.end - wait.begin);
    if (wait.reason == WAIT_SLEEP || wait.reason == WAIT_DISK || !wait.waker ||
        !wait.waker->process)
        wait.waker = NULL;
    thread->work->seen_until = MAX(thread->work->seen_until, wait.end);
    thread->runnable_ns += is_for_cpu(wait.reason) ? wait.weight_ns : 0;
    thread->throttled_ns += wait.reason == WAIT_QUOTA ? wait.weight_ns : 0;
    if (is_for_cpu(wait.reason) || thread->runs_python || thread->tid == thread->process->pid)
        EMIT(replay, wait, &wait);
}

/* As the thread's latest copied stack has it. */
static struct wait resting_wait(const struct thread_work *work, uint64_t begin, uint64_t end)
{
    return (struct wait){.stack = work->wait_stack,
                         .op = work->wait_op,
                         .reason = work->wait_reason,
                         .begin = begin,
                         .end = end};
}

static void forget_stack(struct thread_work *work)
{
    work->wait_stack = NULL;
    work->wait_op = NULL;
    work->wait_reason = WAIT_OTHER;
}

static void see_stack(struct thread *thread, const struct stack *stack)
{
    thread->work->latest_stack = stack ? stack : thread->work->latest_stack;
    if (!thread->runs_python && stack_has_python(stack)) {
        thread->runs_python = true;
        thread->process->work->python_threads++;
    }
}

/* A thread that had been running would have been sampled. */
static void fill_silence(struct replay *replay, struct thread *thread, uint64_t until)
{
    struct thread_work *work = thread->work;
    struct wait wait = resting_wait(work, work->seen_until, until);

    wait.is_unseen = !work->wait_stack;
    if (replay->shared[GROUP_SAMPLES].state == WINDOW_ON && !work->running_since &&
        elapsed(wait.begin, wait.end) > replay->timeline->period / 2)
        emit(replay, thread, wait);
}

void waits_see_sample(struct replay *replay, struct thread *thread, const struct sample *sample)
{
    struct thread_work *work = thread->work;

    see_stack(thread, sample->stack);
    if (!work->is_clocked)
        fill_silence(replay, thread, elapsed(sample->period / 2, sample->time));
    work->is_clocked = replay->shared[GROUP_CLOCKS].state == WINDOW_ON || work->running_since;
    work->seen_until = MAX(work->seen_until, sample->time + sample->period / 2);
    forget_stack(work);
}

void waits_cut(struct replay *replay, struct thread *thread, uint64_t time)
{
    struct thread_work *work = thread->work;

    /* The clocks leave out short waits, so a sample or two may be missing for those. */
    if (!thread->end && (!work->is_clocked || work->wait_stack ||
                         elapsed(work->seen_until, time) > 3 * replay->timeline->period))
        fill_silence(replay, thread, time);
    work->seen_until = MAX(work->seen_until, time);
    work->is_clocked = false;
}

void waits_skip(struct replay *replay, uint64_t time)
{
    EACH (struct thread, thread, replay->timeline->threads)
        thread->work->seen_until = MAX(thread->work->seen_until, time);
}

void waits_take_off_cpu(struct replay *replay, const struct record *record)
{
    if (replay->shared[GROUP_CLOCKS].state != WINDOW_ON)
        return;

    const struct timeline *timeline = replay->timeline;
    struct thread *thread = processes_find_thread(replay, record->off_cpu.pid, record->off_cpu.tid);
    struct thread_work *work = thread->work;
    uint64_t woken_at = replay_begin_of(replay, record, record->off_cpu.runnable_ns);
    uint64_t left_at =
        MAX(elapsed(record->off_cpu.asleep_ns, woken_at), replay->shared[GROUP_CLOCKS].since);
    struct wait wait = resting_wait(work, left_at, woken_at);

    if (record->off_cpu.stack || record->off_cpu.reason == WAIT_STOPPED) {
        wait.stack = ids_stack(timeline->ids, record->off_cpu.stack);
        wait.op = ids_op(timeline->ids, record->off_cpu.op);
        wait.reason = record->off_cpu.reason < WAIT_QUOTA ? record->off_cpu.reason : WAIT_OTHER;
    }
    see_stack(thread, wait.stack);
    thread_activity_explain_sleep(thread, &wait);
    if (!work->is_clocked)
        fill_silence(replay, thread, left_at);
    wait.waker = g_hash_table_lookup(replay->threads, ID_KEY(record->off_cpu.waker));
    if (record->off_cpu.asleep_weight > record->off_cpu.asleep_ns)
        wait.weight_ns = MIN(record->off_cpu.asleep_weight, MAX_PERIOD_NS);
    if (record->off_cpu.asleep_weight)
        emit(replay, thread, wait);

    uint64_t before_ns = thread->runnable_ns;
    wait = (struct wait){.stack = wait.stack || record->off_cpu.asleep_ns ? wait.stack
                                                                          : work->latest_stack,
                         .op = wait.op,
                         .reason = record->off_cpu.is_throttled ? WAIT_QUOTA : WAIT_CPU,
                         .begin = woken_at,
                         .end = record->time};
    if (record->off_cpu.runnable_weight > record->off_cpu.runnable_ns)
        wait.weight_ns = MIN(record->off_cpu.runnable_weight, MAX_PERIOD_NS);
    if (record->off_cpu.runnable_weight)
        emit(replay, thread, wait);
    if (wait.reason == WAIT_CPU && record->off_cpu.runnable_ns)
        thread->displaced_ns += (uint64_t)((double)(thread->runnable_ns - before_ns) *
                                           MIN((double)record->off_cpu.displaced_ns /
                                                   (double)record->off_cpu.runnable_ns,
                                               1));
    work->seen_until = MAX(work->seen_until, record->time);
    work->is_clocked = true;
    forget_stack(work);
}

/* A snapshot may be older than the scheduler's last word on its thread. */
void waits_take_stack(struct replay *replay, const struct record *record)
{
    struct thread *thread = processes_find_thread(replay, record->wait.pid, record->wait.tid);
    struct thread_work *work = thread->work;
    struct resting_stack resting = {.thread = thread,
                                    .stack = ids_stack(replay->timeline->ids, record->wait.stack),
                                    .reason = record->wait.reason < WAIT_QUOTA ? record->wait.reason
                                                                               : WAIT_OTHER,
                                    .op = ids_op(replay->timeline->ids, record->wait.op),
                                    .is_executing = record->wait.is_executing};

    if (record->wait.is_snapshot)
        EMIT(replay, resting, &resting);
    if (thread->end || (record->wait.is_snapshot && (work->running_since || work->wait_stack)))
        return;
    if (!record->wait.is_snapshot) {
        if (!work->is_clocked)
            fill_silence(replay, thread, record->time);
        work->seen_until = MAX(work->seen_until, record->time);
    } else if (!work->asleep_since && !work->runnable_since && resting.reason != WAIT_CPU &&
               replay->shared[GROUP_SCHED].state == WINDOW_ON) {
        work->asleep_since = record->time;
        waits_set_halted(thread, resting.reason == WAIT_STOPPED, record->time);
    }
    see_stack(thread, resting.stack);
    work->wait_stack = resting.stack;
    work->wait_op = resting.op;
    work->wait_reason = resting.reason;
    thread_activity_note(replay, thread, record->time, NULL);
}

void waits_begin(struct thread *thread, uint32_t state, bool throttled, uint64_t time)
{
    struct thread_work *work = thread->work;
    bool is_runnable = state == STATE_RUNNABLE || state == STATE_PREEMPTED;

    work->runnable_since = is_runnable ? time : 0;
    work->asleep_since = is_runnable ? 0 : time;
    work->is_throttled = is_runnable && throttled;
    work->seen_until = MAX(work->seen_until, time);
}

/* A stop signal and a cgroup's freezer take all threads, so one stands for its process. */
void waits_set_halted(struct thread *thread, bool is_halted, uint64_t time)
{
    struct process *process = thread->process;

    if (!process || thread->work->is_halted == is_halted)
        return;
    process->halted_ns = waits_halted_ns(process, time);
    process->work->halted_since = time;
    process->work->halted_threads += is_halted ? 1 : -1U;
    thread->work->is_halted = is_halted;
}

void waits_wake(struct replay *replay, struct thread *thread, const struct thread *waker,
                uint64_t time)
{
    struct thread_work *work = thread->work;
    struct wait wait = resting_wait(work, work->asleep_since, time);

    wait.waker = waker;
    if (replay->shared[GROUP_CLOCKS].state != WINDOW_ON && !work->is_clocked)
        fill_silence(replay, thread, time);
    else if (replay->shared[GROUP_CLOCKS].state != WINDOW_ON && work->asleep_since)
        emit(replay, thread, wait);
    if (work->asleep_since)
        work->delay_ns = waker ? waker->work->own_delay_ns : 0;
    work->asleep_since = 0;
    waits_set_halted(thread, false, time);
}

void waits_end(struct replay *replay, struct thread *thread, uint64_t time, uint64_t displaced_ns)
{
    struct thread_work *work = thread->work;
    /* A thread can be preempted as it exits, and is not seen again. */
    uint64_t end = thread->end ? MIN(thread->end, time) : time;
    uint64_t length = work->runnable_since ? elapsed(work->runnable_since, end) : 0;
    struct wait wait = resting_wait(work, end - length, end);

    waits_wake(replay, thread, NULL, wait.begin);
    if (replay->shared[GROUP_CLOCKS].state != WINDOW_ON) {
        wait.reason = work->is_throttled ? WAIT_QUOTA : WAIT_CPU;
        emit(replay, thread, wait);
        thread->displaced_ns += displaced_ns;
        work->is_clocked = true;
        forget_stack(work);
    }
    work->own_delay_ns = length;
    work->delay_ns += length;
    work->runnable_since = 0;
    work->is_throttled = false;
}
