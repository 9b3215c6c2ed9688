/* Finds steps, and splits their time.
 *
 * A step lasts from its begin to the next one's, so that what a loop does between two annotations
 * is in a step too. In a process with no step annotations, it begins at each call of the jitted
 * function whose executions take most time. It does not begin until the work of the steps before it
 * is done: see backlog.h. Each moment goes to one part: see part_of(). */
#include "replay/steps.h"

#include <string.h>

#include "base/clock.h"
#include "model/jax_annotations.h"
#include "replay/backlog.h"
#include "replay/function_ids.h"
#include "replay/step_sharing.h"

#define MAX_FUNCTIONS 256
#define HALF_LIFE (10 * NS_PER_SECOND) /* of a function's claim to be the step */

/* Launches that wait this long while nothing executes run where we cannot see them. */
#define LONGEST_HANDOVER NS_PER_SECOND
#define MAX_BOUNDARIES 4096

/* A thread's totals at one moment. */
struct reading {
    uint64_t time; /* 0 if there is none */
    uint64_t parts[PART_COUNT];
    uint64_t launches;
    uint64_t compiles;
    uint64_t blind_ns;
    uint64_t unprobed_ns; /* the part of that in which launches were not probed */
    uint64_t op_ns;       /* sampled, in its whole process */
    uint64_t cpu_ns;
    uint64_t queued_ns;     /* execution on a GPU */
    uint64_t awaited_ns;    /* the part of that in which the thread may have been waiting for it */
    uint64_t overlapped_ns; /* the part in which it was not seen to wait for a result */
};

/* Where a step may begin or end. */
struct boundary {
    enum {
        ANNOTATION_BEGINS,
        ANNOTATION_ENDS,
        ANNOTATIONS_PAUSE,
        FUNCTION_IS_CALLED
    } kind;
    struct reading reading; /* as the thread passed it */
    int64_t number;         /* of the step, or of the function */
    char name[];
};

/* A thread that has called a jitted function or begun a step. */
struct stepping_thread {
    struct reading now;
    struct reading before_tracing;
    uint32_t dispatches; /* these three are open */
    uint32_t compiling;
    uint32_t executions;
    uint32_t function_id; /* of its outermost dispatch */

    const struct open_span *annotation; /* the present step's, while it is open */
    struct backlog *backlog;
    struct step_sharing *sharing;
    uint32_t waiting_begins;
    uint64_t unbooked_ns; /* of ops that were sampled while it was blocked */
    uint64_t progress_at; /* when the backlog last moved, or was last empty */
    bool has_executed;    /* one of its launches has, since the probes went on */
    bool runs_ahead;      /* by more than a step */
    char *name;
    int64_t number;
    struct reading began;
    struct reading ended;
};

struct function {
    uint64_t execution_ns;
    const struct thread *caller;
    struct reading called;
};

struct stepping {
    GPtrArray *steppers; /* threads */
    uint32_t executions;
    bool is_annotated;
    struct function_ids *ids;
    GHashTable *functions; /* by those */
    uint64_t op_ns;
    const struct function *leader;
    uint64_t halved_at;
};

static struct stepping *stepping_of(const struct process *process)
{
    struct stepping **stepping = &process->work->stepping;

    if (!*stepping) {
        *stepping = g_new0(struct stepping, 1);
        (*stepping)->steppers = g_ptr_array_new();
        (*stepping)->functions = g_hash_table_new_full(NULL, NULL, NULL, g_free);
        (*stepping)->ids = function_ids_new();
    }
    return *stepping;
}

void steps_free(struct stepping *stepping)
{
    if (!stepping)
        return;
    g_ptr_array_unref(stepping->steppers);
    g_hash_table_unref(stepping->functions);
    function_ids_free(stepping->ids);
    g_free(stepping);
}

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
    return stepper->dispatches ? PART_DISPATCH : PART_PYTHON;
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

void steps_advance(const struct replay *replay, const struct thread *thread, uint64_t time)
{
    struct stepping_thread *stepper = thread->work->stepper;

    if (!stepper || time <= stepper->now.time)
        return;
    bool is_probed = thread->process->work->windows[GROUP_LAUNCH].state == WINDOW_ON;
    uint64_t length = time - stepper->now.time;
    uint64_t rest = length;
    enum step_part part = book_gpu_time(replay, thread, time, &rest);
    uint64_t executing = part == PART_BLOCKED ? MIN(stepper->unbooked_ns, rest) : 0;

    stepper->unbooked_ns -= executing;
    stepper->now.parts[PART_EXECUTION] += executing;
    stepper->now.parts[part] += rest - executing;
    stepper->now.blind_ns += is_probed && replay->sched.state == WINDOW_ON ? 0 : length;
    stepper->now.unprobed_ns += is_probed ? 0 : length;
    stepper->now.op_ns = thread->process->work->stepping->op_ns;
    stepper->now.cpu_ns = sched_cpu_time(thread, time);
    stepper->now.time = time;
}

/* While launches are not probed, only samples tell that a thread's wait holds nothing up. */
void steps_take_op_sample(const struct replay *replay, const struct process *process,
                          const struct sample *sample)
{
    struct stepping *stepping = stepping_of(process);

    stepping->op_ns += sample->period;
    for (size_t i = 0;
         process->work->windows[GROUP_LAUNCH].state != WINDOW_ON && i < stepping->steppers->len;
         i++) {
        const struct thread *thread = stepping->steppers->pdata[i];
        struct stepping_thread *stepper = thread->work->stepper;

        if (part_of(thread, false) != PART_BLOCKED)
            continue;
        stepper->unbooked_ns = MIN(stepper->unbooked_ns + sample->period, 2 * sample->period);
        steps_advance(replay, thread, sample->time);
    }
}

void steps_advance_process(const struct replay *replay, const struct process *process,
                           uint64_t time)
{
    const struct stepping *stepping = process->work->stepping;

    for (size_t i = 0; stepping && i < stepping->steppers->len; i++)
        steps_advance(replay, stepping->steppers->pdata[i], time);
}

uint64_t steps_blocked_ns(const struct thread *thread)
{
    return thread->work->stepper ? thread->work->stepper->now.parts[PART_BLOCKED] : 0;
}

static void hand_over(void *context, const struct step *step)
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

static struct stepping_thread *get_stepper(struct replay *replay, struct thread *thread,
                                           uint64_t time)
{
    if (!thread->work->stepper) {
        thread->work->stepper = g_new0(struct stepping_thread, 1);
        thread->work->stepper->now.time = time;
        thread->work->stepper->backlog = backlog_new(g_free);
        thread->work->stepper->sharing = step_sharing_new(hand_over, replay);
        thread->work->stepper->now.op_ns = stepping_of(thread->process)->op_ns;
        g_ptr_array_add(stepping_of(thread->process)->steppers, thread);
    }
    return thread->work->stepper;
}

/* Without its launches, a loop that runs ahead shows only how fast it queues them. */
static void emit(struct replay *replay, struct step step, const struct reading *from,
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
    step.awaited_ns = to->awaited_ns - from->awaited_ns;
    step.launches = to->launches - from->launches;
    step.compiles = to->compiles - from->compiles;
    step.estimated = to->blind_ns > from->blind_ns;
    if (is_unprobed) {
        uint64_t resting_ns = elapsed(elapsed(from->cpu_ns, to->cpu_ns), step.end - step.begin);
        uint64_t overlapped_ns = to->overlapped_ns - from->overlapped_ns;
        uint64_t waited_ns = elapsed(overlapped_ns, step.parts[PART_EXECUTION]);

        step_sharing_add(stepper->sharing, &step, waited_ns,
                         MAX(waited_ns, MIN(to->op_ns - from->op_ns + overlapped_ns, resting_ns)));
    } else {
        step_sharing_flush(stepper->sharing);
        hand_over(replay, &step);
    }
}

/* A step whose annotation is still open was cut, or holds steps of its own. `next` is where the
 * next one begins, or NULL. */
static void end_step(struct replay *replay, const struct thread *thread, const struct reading *next)
{
    struct stepping_thread *stepper = thread->work->stepper;
    struct step step = {
        .thread = thread, .name = stepper->name, .is_annotated = true, .number = stepper->number};

    if (stepper->ended.time)
        emit(replay, step, &stepper->began, next ? next : &stepper->ended);
    g_clear_pointer(&stepper->name, g_free);
    stepper->began.time = stepper->ended.time = 0;
}

static const char *find_step_number(const struct open_span *open)
{
    for (size_t i = 0; open->keywords && i < open->keywords->len; i += 2)
        if (strcmp(open->keywords->pdata[i], STEP_KEYWORD) == 0)
            return open->keywords->pdata[i + 1];
    return NULL;
}

static void fade(void *id, void *function, void *unused)
{
    ((struct function *)function)->execution_ns /= 2;
}

static gboolean is_not(void *id, void *function, void *kept)
{
    return function != kept;
}

static struct function *get_function(struct stepping *stepping, int64_t id)
{
    struct function *function = g_hash_table_lookup(stepping->functions, GSIZE_TO_POINTER(id));

    if (!function) {
        if (g_hash_table_size(stepping->functions) == MAX_FUNCTIONS)
            g_hash_table_foreach_remove(stepping->functions, is_not, (void *)stepping->leader);
        g_hash_table_insert(stepping->functions, GSIZE_TO_POINTER(id),
                            function = g_new0(struct function, 1));
    }
    return function;
}

static void call_function(struct replay *replay, const struct thread *thread,
                          const struct boundary *call)
{
    struct stepping *stepping = thread->process->work->stepping;
    struct function *function = get_function(stepping, call->number);

    if (call->reading.time > stepping->halved_at + HALF_LIFE) {
        g_hash_table_foreach(stepping->functions, fade, NULL);
        stepping->halved_at = call->reading.time;
    }
    if (function->called.time && function->caller != thread)
        return;

    if (function->called.time &&
        (!stepping->leader || function->execution_ns > stepping->leader->execution_ns))
        stepping->leader = function;
    if (function == stepping->leader)
        emit(replay, (struct step){.thread = thread, .name = call->name}, &function->called,
             &call->reading);
    function->caller = thread;
    function->called = call->reading;
}

/* What was launched and compiled stays with the step that asked for it. */
static void postpone(struct reading *reading, const struct reading *now)
{
    struct reading later = *now;

    later.launches = reading->launches;
    later.compiles = reading->compiles;
    if (reading->time)
        *reading = later;
}

/* Takes the boundaries whose work is done. `are_late` says that this happened only now. */
static void cross_boundaries(struct replay *replay, const struct thread *thread, bool are_late)
{
    struct stepping_thread *stepper = thread->work->stepper;

    for (struct boundary *next; (next = backlog_take_moment(stepper->backlog)); g_free(next)) {
        if (are_late)
            postpone(&next->reading, &stepper->now);

        if (next->kind == ANNOTATION_ENDS) {
            stepper->ended = next->reading;
        } else if (next->kind == ANNOTATIONS_PAUSE) {
            end_step(replay, thread, NULL);
        } else if (next->kind == ANNOTATION_BEGINS) {
            end_step(replay, thread, &next->reading);
            stepper->waiting_begins--;
            stepper->name = g_strdup(next->name);
            stepper->number = next->number;
            stepper->began = next->reading;
        } else if (!thread->process->work->stepping->is_annotated) {
            call_function(replay, thread, next);
        }
    }
}

static void add_boundary(struct replay *replay, const struct thread *thread, struct boundary head,
                         const char *name)
{
    struct stepping_thread *stepper = thread->work->stepper;
    struct boundary *boundary = g_malloc(sizeof(head) + strlen(name) + 1);
    size_t waiting = backlog_count_moments(stepper->backlog);

    *boundary = head;
    boundary->reading = stepper->now;
    memcpy(boundary->name, name, strlen(name) + 1);
    backlog_add_moment(stepper->backlog, boundary);

    if (waiting == 0 || thread->process->work->stepping->executions > 0 ||
        queued_within(thread->process, (struct stretch){0, 1}, true))
        stepper->progress_at = stepper->now.time;
    if (stepper->now.time > stepper->progress_at + LONGEST_HANDOVER || waiting == MAX_BOUNDARIES)
        backlog_forget_launches(stepper->backlog);
    cross_boundaries(replay, thread, false);
}

static void begin_step(struct replay *replay, const struct open_span *open)
{
    struct stepping_thread *stepper = get_stepper(replay, open->thread, open->begin);

    stepping_of(open->thread->process)->is_annotated = true;
    stepper->annotation = open;
    stepper->runs_ahead |= stepper->waiting_begins++ > 0 && stepper->has_executed;
    add_boundary(replay, open->thread,
                 (struct boundary){ANNOTATION_BEGINS,
                                   .number = g_ascii_strtoll(find_step_number(open), NULL, 10)},
                 open->name);
}

static void postpone_call(void *id, void *data, void *thread)
{
    struct function *function = data;

    if (function->caller == thread)
        postpone(&function->called, &function->caller->work->stepper->now);
}

/* Work that was queued before the probes went on holds up the first step, and is no part of it. */
void steps_finish_launch(struct replay *replay, const struct process *process, uint64_t flow,
                         uint64_t time)
{
    const struct stepping *stepping = process->work->stepping;

    steps_advance_process(replay, process, time);
    for (size_t i = 0; stepping && i < stepping->steppers->len; i++) {
        struct thread *thread = stepping->steppers->pdata[i];
        struct stepping_thread *stepper = thread->work->stepper;

        if (flow && backlog_end_execution(stepper->backlog, flow)) {
            stepper->progress_at = time;
            stepper->has_executed = true;
            cross_boundaries(replay, thread, true);
        } else if (!flow && !stepper->has_executed) {
            stepper->progress_at = time;
            postpone(&stepper->began, &stepper->now);
            g_hash_table_foreach(stepping->functions, postpone_call, thread);
        }
    }
}

void steps_credit_function(const struct process *process, uint32_t function_id, uint64_t ns)
{
    struct function *function =
        g_hash_table_lookup(stepping_of(process)->functions, GSIZE_TO_POINTER(function_id));

    if (function)
        function->execution_ns += ns;
}

/* An execution on a GPU only queues its work, which is dispatch. */
static bool does_its_work(const struct open_span *open)
{
    return open->kind == SPAN_EXECUTION && open->group == GROUP_LAUNCH;
}

static bool is_dispatching(const struct open_span *open)
{
    return open->kind == SPAN_DISPATCH || (open->kind == SPAN_EXECUTION && !does_its_work(open));
}

static void begin_execution(struct replay *replay, const struct open_span *open)
{
    struct stepping *stepping = open->thread->process->work->stepping;

    steps_advance_process(replay, open->thread->process, open->begin);
    stepping->executions += does_its_work(open);
    for (size_t i = 0; open->flow_in && i < stepping->steppers->len; i++) {
        struct stepping_thread *stepper =
            ((struct thread *)stepping->steppers->pdata[i])->work->stepper;

        stepper->has_executed |=
            backlog_begin_execution(stepper->backlog, open->flow_in) && does_its_work(open);
    }
}

/* Only now is it known that the call has been tracing and lowering. */
static void begin_compile(struct stepping_thread *stepper)
{
    stepper->now.compiles++;
    if (!stepper->dispatches || !stepper->before_tracing.time)
        return;
    memcpy(stepper->now.parts, stepper->before_tracing.parts, sizeof(stepper->now.parts));
    stepper->now.parts[PART_COMPILE] += stepper->now.time - stepper->before_tracing.time;
}

void steps_begin_span(struct replay *replay, struct open_span *open)
{
    struct thread *thread = open->thread;
    struct stepping *stepping = stepping_of(thread->process);

    steps_advance(replay, thread, open->begin);
    if (open->kind == SPAN_EXECUTION)
        begin_execution(replay, open);
    if (open->kind == SPAN_ANNOTATION && find_step_number(open))
        begin_step(replay, open);

    struct stepping_thread *stepper = open->kind == SPAN_DISPATCH
                                          ? get_stepper(replay, thread, open->begin)
                                          : thread->work->stepper;
    if (!stepper)
        return;
    open->is_in_steps = true;
    if (open->kind == SPAN_DISPATCH && !stepper->dispatches && !stepper->compiling) {
        stepper->before_tracing = stepper->now;
        if (!stepping->is_annotated) {
            open->function_id = function_ids_identify(stepping->ids, open->name, open->key,
                                                      open->callers ? open->callers->source : NULL);
            add_boundary(replay, thread,
                         (struct boundary){FUNCTION_IS_CALLED, .number = open->function_id},
                         open->name);
        }
    }
    if (open->kind == SPAN_DISPATCH) /* a first call comes here again from Python */
        stepper->function_id = open->function_id =
            open->function_id ? open->function_id : stepper->function_id;
    if (open->kind == SPAN_LAUNCH)
        backlog_launch(stepper->backlog, open->launch_id);
    if (open->kind == SPAN_COMPILE)
        begin_compile(stepper);
    stepper->now.launches += open->kind == SPAN_LAUNCH;
    stepper->dispatches += is_dispatching(open);
    stepper->executions += does_its_work(open);
    stepper->compiling += span_is_compiling(open);
}

void steps_end_span(struct replay *replay, const struct open_span *open, const struct span *span)
{
    const struct thread *thread = open->thread;
    struct stepping *stepping = thread->process->work->stepping;
    struct stepping_thread *stepper = thread->work->stepper;

    steps_advance(replay, thread, span->end);
    if (open->kind == SPAN_EXECUTION && !open->has_reservation) {
        steps_advance_process(replay, thread->process, span->end);
        stepping->executions -= does_its_work(open);
        steps_credit_function(thread->process, open->function_id, span->end - span->begin);
        if (!span->truncated && (open->flow_in || open->group == GROUP_LAUNCH))
            steps_finish_launch(replay, thread->process, open->flow_in, span->end);
    }
    if (!open->is_in_steps)
        return;
    stepper->dispatches -= is_dispatching(open);
    stepper->executions -= does_its_work(open);
    stepper->compiling -= span_is_compiling(open);
    if (open == stepper->annotation) {
        stepper->annotation = NULL;
        if (!span->truncated)
            add_boundary(replay, thread, (struct boundary){ANNOTATION_ENDS}, "");
    }
}

static void forget_call(void *id, void *data, void *thread)
{
    struct function *function = data;

    if (function->caller == thread)
        function->called.time = 0;
}

/* Where no execution was ever seen, the thread's own times are all that there is. Elsewhere a step
 * whose work was not seen to end has no length. */
static void abandon_backlog(struct replay *replay, const struct thread *thread)
{
    struct stepping_thread *stepper = thread->work->stepper;

    if (thread->process->work->had_executions && backlog_count_moments(stepper->backlog) > 0) {
        backlog_drop_moments(stepper->backlog);
        stepper->waiting_begins = 0;
        stepper->annotation = NULL;
        end_step(replay, thread, NULL);
    }
    backlog_forget_launches(stepper->backlog);
    cross_boundaries(replay, thread, false);
    stepper->has_executed = false;
}

void steps_cut(struct replay *replay, struct thread *thread, uint32_t group)
{
    struct stepping_thread *stepper = thread->work->stepper;

    if (!stepper)
        return;

    if (group == ALL_GROUPS || group == GROUP_LAUNCH) {
        abandon_backlog(replay, thread);
        g_hash_table_foreach(thread->process->work->stepping->functions, forget_call, thread);
    }
    if (group == GROUP_ANNOTATION) {
        stepper->annotation = NULL;
        add_boundary(replay, thread, (struct boundary){ANNOTATIONS_PAUSE}, "");
    }
    if (group == ALL_GROUPS) {
        end_step(replay, thread, NULL);
        g_ptr_array_remove_fast(thread->process->work->stepping->steppers, thread);
        step_sharing_flush(stepper->sharing);
        step_sharing_free(stepper->sharing);
        backlog_free(stepper->backlog);
        g_clear_pointer(&thread->work->stepper, g_free);
    }
}
