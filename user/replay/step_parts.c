#include "replay/step_parts.h"

#include "model/frame_marks.h"
#include "replay/step_sharing.h"

#define SILENT_PERIODS 8

/* While another thread executes, the job is getting on whatever this one does. */
static enum step_part part_of(const struct thread *thread, bool gpus_are_idle)
{
    const struct thread_work *work = thread->work;
    const struct stepping_thread *stepper = work->stepper;

    if (thread->process->work->halted_threads)
        return PART_BLOCKED;
    if (stepper->compiling)
        return PART_COMPILE;
    if (thread->process->work->stepping->executions > stepper->executions)
        return PART_EXECUTION;
    if (work->runnable_since)
        return PART_RUNNABLE;
    if (stepper->executions)
        return PART_EXECUTION;
    if (work->asleep_since && work->wait_reason == WAIT_RESULT)
        return gpus_are_idle ? PART_DISPATCH : PART_EXECUTION;
    if (work->asleep_since)
        return PART_BLOCKED;
    if (stepper->dispatches)
        return PART_DISPATCH;
    return thread->process->is_eager ? stepper->sampled_part : PART_PYTHON;
}

/* How much of a stretch that ends now the GPUs surely had work in. */
static uint64_t queued_within(const struct process *process, struct stretch stretch,
                              bool host_is_asleep)
{
    const GArray *queue = process->work->gpu_queue;

    for (guint i = 0; queue && i < queue->len; i++) {
        const struct reservation *oldest = &g_array_index(queue, struct reservation, i);

        if (oldest->begin && host_is_asleep)
            return elapsed(stretch.begin, stretch.end);
        if (oldest->queued_at)
            return elapsed(MAX(stretch.begin, oldest->queued_at + RELEASE_DELAY), stretch.end);
    }
    return 0;
}

bool step_parts_has_queued_work(const struct process *process)
{
    return queued_within(process, (struct stretch){0, 1}, true);
}

/* Not every wait is given its reason. */
static bool awaits_gpu(const struct thread *thread)
{
    const struct thread_work *work = thread->work;

    return work->asleep_since && (work->stepper->dispatches || work->wait_reason == WAIT_RESULT ||
                                  work->wait_reason == WAIT_OTHER);
}

/* While its GPU works, the job is getting on too. Books that time, and says what the rest is.
 * Without CUPTI a wait outside a dispatch may be for a transfer, which the queue does not show. */
static enum step_part book_gpu_time(const struct replay *replay, const struct thread *thread,
                                    uint64_t time, uint64_t *length)
{
    const struct gpu_activity *activity = replay->timeline->gpu_activity;
    const struct process *process = thread->process;
    const struct thread_work *work = thread->work;
    struct stepping_thread *stepper = work->stepper;
    struct stretch stretch = {stepper->now.time, time};
    bool is_measured = gpu_activity_covers(activity, process->pid, stretch);
    enum step_part part =
        part_of(thread, is_measured || (process->work->gpu_queue && stepper->has_executed &&
                                        stepper->dispatches));
    uint64_t working =
        part == PART_COMPILE || process->work->halted_threads ? 0
        : is_measured ? busy_time_within(gpu_activity_of(activity, process->pid, ALL_GPUS), stretch)
                      : queued_within(process, stretch, work->asleep_since);

    stepper->now.parts[PART_EXECUTION] += working;
    stepper->now.queued_ns += working;
    stepper->now.awaited_ns += awaits_gpu(thread) ? working : 0;
    stepper->now.overlapped_ns +=
        work->asleep_since && work->wait_reason == WAIT_RESULT ? 0 : working;
    *length -= working;
    return part;
}

static bool is_stalled(const struct process *process)
{
    return (!process->work->stepping || process->work->stepping->executions == 0) &&
           !step_parts_has_queued_work(process);
}

static void book_asides(const struct replay *replay, const struct thread *thread, uint64_t length)
{
    const struct process_work *process = thread->process->work;
    struct stepping_thread *stepper = thread->work->stepper;
    uint64_t *asides = stepper->now.asides;

    asides[ASIDE_COLLECTIVE] += process->collectives ? length : 0;
    asides[ASIDE_CHECKPOINT] += stepper->is_saving && is_stalled(thread->process) ? length : 0;
    stepper->unsighted_ns +=
        replay->sched.state != WINDOW_ON && is_stalled(thread->process) ? length : 0;
    stepper->now.unseen_collectives_ns +=
        process->windows[GROUP_COLLECTIVE].state == WINDOW_ON && !process->gpu_queue ? 0 : length;
}

/* How long none of its threads has run, going by samples alone; or 0. A GPU may be at work then. */
static uint64_t silence_until(const struct replay *replay, const struct process *process,
                              uint64_t time)
{
    const struct stepping *stepping = process->work->stepping;

    if (!stepping || !stepping->sampled_at || process->work->gpu_queue ||
        replay->samples.state != WINDOW_ON || replay->samples.since > stepping->sampled_at ||
        elapsed(stepping->sampled_at, time) < SILENT_PERIODS * stepping->period)
        return 0;
    return time - stepping->sampled_at - stepping->period;
}

/* In a gap of scheduling a thread is not seen to fall asleep, and would seem to go on computing.
 * One that has woken hits probes again before it is sampled, so a short stretch is not a sleep. */
static bool may_be_asleep(const struct replay *replay, const struct thread *thread,
                          enum step_part part, uint64_t length)
{
    return replay->sched.state != WINDOW_ON &&
           length >= SILENT_PERIODS * stepping_of(thread->process)->period &&
           (part == PART_PYTHON || part == PART_DISPATCH ||
            (part == PART_EXECUTION && thread->process->is_eager));
}

void step_parts_advance(const struct replay *replay, const struct thread *thread, uint64_t time)
{
    struct stepping_thread *stepper = thread->work->stepper;

    if (!stepper || time <= stepper->now.time)
        return;
    bool is_probed = windows_show_steps(thread->process);
    uint64_t length = time - stepper->now.time;
    uint64_t rest = length;
    enum step_part part = book_gpu_time(replay, thread, time, &rest);
    uint64_t executing = part == PART_BLOCKED ? MIN(stepper->unbooked_ns, rest) : 0;
    uint64_t silent = may_be_asleep(replay, thread, part, length)
                          ? MIN(silence_until(replay, thread->process, time), rest)
                          : 0;

    book_asides(replay, thread, length);
    stepper->unbooked_ns -= executing;
    stepper->now.parts[PART_EXECUTION] += executing;
    stepper->now.parts[PART_BLOCKED] += silent;
    stepper->now.parts[part] += rest - executing - silent;
    stepper->now.blind_ns += is_probed && replay->sched.state == WINDOW_ON ? 0 : length;
    stepper->now.unprobed_ns += is_probed ? 0 : length;
    stepper->now.op_ns = thread->process->work->stepping->op_ns;
    stepper->now.cpu_ns = sched_cpu_time(thread, time);
    stepper->now.time = time;
}

/* While launches are not probed, only samples tell that a thread's wait holds nothing up. */
void step_parts_take_op_sample(const struct replay *replay, const struct process *process,
                               const struct sample *sample)
{
    struct stepping *stepping = stepping_of(process);

    stepping->op_ns += sample->period;
    for (size_t i = 0;
         !sample->op->eager && process->work->windows[GROUP_LAUNCH].state != WINDOW_ON &&
         i < stepping->steppers->len;
         i++) {
        const struct thread *thread = stepping->steppers->pdata[i];
        struct stepping_thread *stepper = thread->work->stepper;

        if (part_of(thread, false) != PART_BLOCKED)
            continue;
        stepper->unbooked_ns = MIN(stepper->unbooked_ns + sample->period, 2 * sample->period);
        step_parts_advance(replay, thread, sample->time);
    }
}

void step_parts_see_stack(const struct replay *replay, const struct thread *thread,
                          const struct stack *stack, uint64_t time)
{
    struct stepping_thread *stepper = thread->work->stepper;

    if (!stepper)
        return;
    if (stepper->is_saving != stack_has_mark(stack, MARK_CHECKPOINT)) {
        step_parts_advance(replay, thread, time);
        stepper->is_saving = !stepper->is_saving;
        /* With no waits to see, a save is seen only at its first sample, which can be its last. */
        stepper->now.asides[ASIDE_CHECKPOINT] +=
            stepper->is_saving ? MIN(stepper->unsighted_ns, elapsed(stepper->sighted_at, time)) : 0;
    }
    stepper->sighted_at = time;
    stepper->unsighted_ns = 0;
}

/* A sample stands for what its thread does until the next one. */
static void take_eager_part(const struct replay *replay, const struct sample *sample)
{
    struct stepping_thread *stepper = sample->thread->work->stepper;
    bool is_eager = sample->op && sample->op->eager;

    sample->thread->process->is_eager |= stepper && is_eager;
    if (!stepper || !sample->thread->process->is_eager)
        return;
    step_parts_advance(replay, sample->thread, sample->time);
    stepper->sampled_part =
        is_eager || sample->role == ROLE_UNATTRIBUTED ? PART_EXECUTION
        : sample->role == ROLE_RUNTIME && !stack_has_mark(sample->stack, MARK_CHECKPOINT)
            ? PART_DISPATCH
            : PART_PYTHON;
}

static void end_silence(const struct replay *replay, struct sample *sample)
{
    const struct process *process = sample->thread->process;
    struct stepping *stepping = process->work->stepping;

    if (!stepping)
        return;
    sample->silence_ns = silence_until(replay, process, sample->time);
    if (sample->silence_ns)
        step_parts_advance_process(replay, process, sample->time);
    stepping->sampled_at = MAX(stepping->sampled_at, sample->time);
    stepping->period = sample->period;
}

/* A collection holds the GIL, so it holds up every Python thread. */
void step_parts_take_sample(const struct replay *replay, struct sample *sample)
{
    const struct process *process = sample->thread->process;
    const struct stepping *stepping = process->work->stepping;

    end_silence(replay, sample);
    take_eager_part(replay, sample);
    step_parts_see_stack(replay, sample->thread, sample->stack, sample->time);
    process->work->has_collector |= sample->full_collections > 0;
    sample->is_stepping = sample->thread->work->stepper;
    sample->is_stalled = is_stalled(process);
    for (size_t i = 0; stepping && i < stepping->steppers->len; i++) {
        struct stepping_thread *stepper =
            ((struct thread *)stepping->steppers->pdata[i])->work->stepper;

        sample->is_saving |= stepper->is_saving && sample->is_stalled;
        stepper->now.asides[ASIDE_GC] += sample->collection ? sample->period : 0;
    }
}

void step_parts_advance_process(const struct replay *replay, const struct process *process,
                                uint64_t time)
{
    const struct stepping *stepping = process->work->stepping;

    for (size_t i = 0; stepping && i < stepping->steppers->len; i++)
        step_parts_advance(replay, stepping->steppers->pdata[i], time);
}

uint64_t step_parts_blocked_ns(const struct thread *thread)
{
    return thread->work->stepper ? thread->work->stepper->now.parts[PART_BLOCKED] : 0;
}

void step_parts_hand_over(void *context, const struct step *step)
{
    struct replay *replay = context;
    const struct gpu_activity *activity = replay->timeline->gpu_activity;
    uint32_t pid = step->thread->process->pid;
    struct stretch stretch = {step->begin, step->end};
    struct step whole = *step;

    whole.has_gpu_ns = gpu_activity_covers(activity, pid, stretch);
    if (whole.has_gpu_ns)
        whole.queued_ns = whole.gpu_ns =
            busy_time_within(gpu_activity_of(activity, pid, ALL_GPUS), stretch);
    EMIT(replay, step, &whole);
}

/* Without its launches, a loop that runs ahead shows only how fast it queues them. */
void step_parts_emit(struct replay *replay, struct step step, const struct reading *from,
                     const struct reading *to)
{
    const struct stepping_thread *stepper = step.thread->work->stepper;
    bool is_unprobed = to->unprobed_ns > from->unprobed_ns;

    if (!from->time || to->time <= from->time || (stepper->runs_ahead && is_unprobed))
        return;

    step.begin = from->time;
    step.end = to->time;

    /* Time is moved to compiling after the fact, so that part is what the others leave. */
    uint64_t rest = step.end - step.begin;
    for (size_t part = 0; part < PART_COUNT; part++) {
        step.parts[part] =
            part == PART_COMPILE ? 0 : MIN(elapsed(from->parts[part], to->parts[part]), rest);
        rest -= step.parts[part];
    }
    step.parts[PART_COMPILE] = rest;
    step.queued_ns = MIN(elapsed(from->queued_ns, to->queued_ns), step.parts[PART_EXECUTION]);
    for (size_t i = 0; i < ASIDE_COUNT; i++)
        step.asides[i] = to->asides[i] - from->asides[i];
    step.known_asides =
        1U << ASIDE_CHECKPOINT | (uint32_t)step.thread->process->work->has_collector << ASIDE_GC |
        (uint32_t)(to->unseen_collectives_ns == from->unseen_collectives_ns) << ASIDE_COLLECTIVE;
    step.awaited_ns = to->awaited_ns - from->awaited_ns;
    step.launches = to->launches - from->launches;
    step.compiles = to->compiles - from->compiles;
    step.estimated = to->blind_ns > from->blind_ns;
    step.has_all_launches = to->unprobed_ns == from->unprobed_ns;
    if (is_unprobed) {
        uint64_t resting_ns = elapsed(elapsed(from->cpu_ns, to->cpu_ns), step.end - step.begin);
        uint64_t overlapped_ns = to->overlapped_ns - from->overlapped_ns;
        uint64_t waited_ns = elapsed(overlapped_ns, step.parts[PART_EXECUTION]);

        step_sharing_add(stepper->sharing, &step, waited_ns,
                         MAX(waited_ns, MIN(to->op_ns - from->op_ns + overlapped_ns, resting_ns)));
    } else {
        step_sharing_flush(stepper->sharing);
        step_parts_hand_over(replay, &step);
    }
}
