#include "import/host_samples.h"

#define LEAST_TICKS 5000
#define MOST_TICKS 200000
#define SAMPLES_PER_TICK 8 /* on average, over all threads */
#define LEAST_PERIOD_NS 1000
#define LONGEST_SILENCE NS_PER_MS
#define JUST_NOW (NS_PER_MS / 10)
#define SWITCH_INTERVAL (5 * NS_PER_MS) /* after which CPython hands the GIL on */

/* A thread that runs Python is sampled all its life, and others only inside ops. */
uint64_t host_samples_period(const struct trace *trace)
{
    uint64_t length = 0;
    uint64_t events = 0;
    double sampled_ns = 0;

    EACH (const struct trace_process, process, trace->processes) {
        length = MAX(length, process->end - process->begin);
        EACH_VALUE (const struct trace_thread, thread, process->threads) {
            events = MAX(events, thread->events);
            sampled_ns +=
                thread->runs_python || thread->runs_ops ? (double)(thread->end - thread->begin) : 0;
        }
    }
    length = MAX(length, (uint64_t)(sampled_ns / SAMPLES_PER_TICK));
    return CLAMP(length / CLAMP(events / 2, LEAST_TICKS, MOST_TICKS), LEAST_PERIOD_NS,
                 NS_PER_SECOND);
}

static const struct trace_event *innermost(const struct host_thread *work)
{
    return work->open->len ? &OPEN(work, work->open->len - 1)->event : NULL;
}

/* A function that began during the trace shows all its calls, so between those it runs bytecode.
 * One that began earlier may be in a call that the trace lacks. */
static bool wants_gil(const struct host_thread *work)
{
    const struct trace_event *event = innermost(work);

    return event && event->kind == EVENT_PYTHON && !work->waiting_since &&
           work->seen_at > work->thread->begin + LONGEST_SILENCE &&
           !python_names_is_built_in(event->name);
}

/* A thread that was seen just now has it. Otherwise one that makes many calls would have been seen,
 * so it is with those that make few, which take turns. */
static const struct host_thread *find_holder(const struct host_threads *threads,
                                             const struct trace_process *process, uint64_t time)
{
    g_autoptr(GPtrArray) wanting = g_ptr_array_new();
    uint64_t fewest = UINT64_MAX;

    EACH (struct host_thread, work, threads->active) {
        if (work->thread->process != process || !wants_gil(work))
            continue;
        if (time < work->seen_at + JUST_NOW)
            return work;
        g_ptr_array_add(wanting, work);
        fewest = MIN(fewest, work->thread->events);
    }
    for (guint i = wanting->len; i-- > 0;)
        if (((const struct host_thread *)wanting->pdata[i])->thread->events > 2 * fewest)
            g_ptr_array_remove_index(wanting, i);
    return wanting->len ? wanting->pdata[time / SWITCH_INTERVAL % wanting->len] : NULL;
}

/* A call that has let go of the GIL has to wait for it again before it can return. */
static bool awaits_gil(const struct host_thread *work, const struct host_thread *holder,
                       uint64_t time)
{
    const struct trace_event *event = innermost(work);

    if (!holder || holder == work || !event || !work->thread->has_python)
        return false;
    return wants_gil(work) ||
           (event->kind != EVENT_XLA_OP && event->end < time + SWITCH_INTERVAL + LONGEST_SILENCE &&
            event->end > work->seen_at + SWITCH_INTERVAL);
}

/* A thread that shows nothing for long may be in a wait that has no known name, and only for one
 * that drives the job is that time needed. */
static bool is_silent(const struct host_thread *work, uint64_t time)
{
    const struct trace_thread *thread = work->thread;

    return !thread->runs_ops && thread->tid != thread->process->pid && !wants_gil(work) &&
           time > work->seen_at + LONGEST_SILENCE;
}

void host_samples_end_wait(struct host_threads *threads, struct host_thread *work)
{
    if (work->gil_ns)
        converter_write(threads->converter,
                        (struct record){.type = RECORD_OFF_CPU,
                                        .time = work->gil_until,
                                        .off_cpu = {.pid = work->thread->process->pid,
                                                    .tid = work->thread->tid,
                                                    .stack = work->gil_stack,
                                                    .reason = WAIT_GIL,
                                                    .asleep_ns = work->gil_ns,
                                                    .asleep_weight = work->gil_ns}});
    work->gil_ns = 0;
}

static void write_sample(struct host_threads *threads, struct host_thread *work,
                         const struct host_thread *holder, uint64_t time)
{
    const struct trace_thread *thread = work->thread;
    struct context context = open_events_context(threads, work, work->open->len);
    struct record record = {.type = RECORD_SAMPLE,
                            .time = time,
                            .sample = {.pid = thread->process->pid,
                                       .tid = thread->tid,
                                       .period = threads->period,
                                       .stack = context.stack,
                                       .inner = context.inner,
                                       .role = context.role}};

    if (context.role == ROLE_PYTHON && thread->process->work->open_backwards)
        record.sample.role = ROLE_RUNTIME; /* it is in backward(), or else holds that up */
    if (context.role != ROLE_OP && awaits_gil(work, holder, time)) {
        work->gil_ns += threads->period;
        work->gil_stack = context.stack;
        work->gil_until = time;
        return;
    }
    host_samples_end_wait(threads, work);
    if (thread->runs_python ? is_silent(work, time) : context.role != ROLE_OP)
        return;
    if (context.role == ROLE_OP)
        record.sample.op = context_op(threads->converter, thread->process, &context);
    converter_write(threads->converter, record);
}

void host_samples_write(struct host_threads *threads, uint64_t time)
{
    uint32_t pid = 0; /* that `holder` is for */
    const struct host_thread *holder = NULL;

    EACH (struct host_thread, work, threads->active) {
        if (work->waiting_since || !(work->open->len || work->thread->runs_python))
            continue;
        if (work->thread->has_python && work->thread->process->pid != pid) {
            pid = work->thread->process->pid;
            holder = find_holder(threads, work->thread->process, time);
        }
        write_sample(threads, work, holder, time);
    }
}
