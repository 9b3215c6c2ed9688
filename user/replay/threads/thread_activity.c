/* What each thread was doing lately. The helper's records come a little after the probes' events,
 * and are matched to them by thread and time. */
#include "replay/threads/thread_activity.h"

#include <string.h>

#include "base/sorted.h"

#define MAX_MOMENTS 65536
#define MAX_ACTIVITIES 16

/* What a thread's open spans say. */
struct surroundings {
    struct launcher launcher;
    const char *annotation;
    const struct source *call; /* of the jitted function */
    bool is_dispatching;
    bool is_compiling;
};

static struct surroundings look_around(struct catalog *catalog, const struct thread *thread)
{
    struct surroundings around = {0};
    struct launcher *launcher = &around.launcher;

    for (guint i = thread->work->open->len; i-- > 0 && !catalog_is_full(catalog);) {
        const struct open_span *open = thread->work->open->pdata[i];

        if (open->kind == SPAN_THUNK && !launcher->op && !launcher->module)
            launcher->op = catalog_text(catalog, open->name);
        if (open->kind == SPAN_EXECUTION && open->group == GROUP_GPU_LAUNCH && !launcher->module) {
            launcher->module = catalog_text(catalog, open->name);
            launcher->program = open->program;
        }
        if (open->kind == SPAN_ANNOTATION && open->jax == NOT_JAXS && !around.annotation)
            around.annotation = catalog_text(catalog, open->name);
        if (open->callers && !around.call)
            around.call = open->callers->source;
        around.is_dispatching |=
            open->kind == SPAN_DISPATCH || open->kind == SPAN_EXECUTION || open->kind == SPAN_THUNK;
        around.is_compiling |= span_is_compiling(open);
    }
    return around;
}

static bool is_transferring(const struct stack *stack)
{
    static const char *const marks[] = {"DevicePut",  "device_put",   "BufferFromHost",
                                        "CopyToHost", "AsNumPyArray", "ToLiteral"};

    for (; stack; stack = stack->parent)
        for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
            if (strstr(stack->frame->name, marks[i]))
                return true;
    return false;
}

static struct activity activity_in(const struct sample *sample)
{
    return (struct activity){sample->role == ROLE_COMPILER || sample->role == ROLE_TORCH_COMPILER
                                 ? IDLE_COMPILE
                             : is_transferring(sample->stack) ? IDLE_TRANSFER
                             : sample->role == ROLE_RUNTIME || sample->role == ROLE_SYNC ||
                                     (sample->op && sample->op->eager)
                                 ? IDLE_DISPATCH
                                 : IDLE_PYTHON,
                             .source = sample->source};
}

static struct activity activity_asleep(enum wait_reason reason, const struct stack *stack)
{
    struct activity activity = {IDLE_INPUT, reason, stack ? stack->source : NULL};

    if (reason == WAIT_RESULT)
        activity.cause = IDLE_DISPATCH;
    else if (reason == WAIT_COMPILER)
        activity.cause = IDLE_COMPILE;
    else if (reason == WAIT_GIL)
        activity.cause = IDLE_PYTHON;
    else if (reason == WAIT_OTHER)
        activity.cause = IDLE_UNKNOWN;
    return activity;
}

/* Where launches are not probed, only the latest sample tells dispatch from Python. */
static struct activity find_activity(const struct thread *thread, const struct surroundings *around,
                                     const struct sample *sample)
{
    struct thread_work *work = thread->work;

    if (sample)
        work->sampled = activity_in(sample);
    if (around->is_compiling)
        return (struct activity){IDLE_COMPILE, .source = around->call};
    if (work->is_halted || work->runnable_since)
        return (struct activity){IDLE_SCHEDULER, work->is_halted ? WAIT_STOPPED : WAIT_CPU};
    if (around->is_dispatching && !(sample && work->sampled.cause == IDLE_TRANSFER))
        return (struct activity){IDLE_DISPATCH, work->asleep_since ? WAIT_RESULT : WAIT_OTHER,
                                 around->call || !sample ? around->call : sample->source};
    if (work->asleep_since)
        return activity_asleep(work->wait_reason, work->wait_stack);
    if (thread->process->work->windows[GROUP_LAUNCH].state == WINDOW_ON ||
        thread->process->is_imported)
        return sample ? work->sampled : (struct activity){IDLE_PYTHON};
    work->sampled.is_estimate = true;
    return work->sampled;
}

static void add_moment(struct replay *replay, struct thread *thread, uint64_t time,
                       const struct sample *sample, bool is_edge)
{
    struct thread_work *work = thread->work;

    if (!replay->has_helpers)
        return;
    if (!work->moments)
        work->moments = g_array_new(false, false, sizeof(struct moment));
    if (work->moments->len == MAX_MOMENTS)
        g_array_remove_range(work->moments, 0, MAX_MOMENTS / 2);

    uint64_t last = work->moments->len
                        ? g_array_index(work->moments, struct moment, work->moments->len - 1).time
                        : 0;
    struct surroundings around = look_around(replay->timeline->catalog, thread);
    struct moment moment = {MAX(time, last), around.launcher,
                            find_activity(thread, &around, sample), is_edge};

    moment.launcher.source = around.call;
    moment.is_sample = sample;
    moment.launcher.eager_op = sample && sample->op && sample->op->eager ? sample->op : NULL;
    moment.activity.annotation = around.annotation;
    g_array_append_val(work->moments, moment);
}

void thread_activity_note_span(struct replay *replay, struct thread *thread, uint64_t time)
{
    add_moment(replay, thread, time, NULL, true);
}

void thread_activity_note(struct replay *replay, struct thread *thread, uint64_t time,
                          const struct sample *sample)
{
    if (thread->dispatches || thread->runs_python)
        add_moment(replay, thread, time, sample, false);
}

static size_t count_until(const struct thread *thread, uint64_t time)
{
    const GArray *moments = thread->work->moments;

    return moments ? count_up_to(moments->data, moments->len, sizeof(struct moment), time) : 0;
}

#define MOMENT(thread, index) (&g_array_index((thread)->work->moments, struct moment, index))

/* Where the scheduler is not recorded, nothing has told of the sleep yet. */
static void add_sleep(struct thread *thread, const struct wait *sleep)
{
    struct moment after = thread_activity_at(thread, UINT64_MAX);
    struct moment during = {.time = sleep->begin, .launcher = after.launcher};

    if (!after.time || after.time > sleep->begin || after.activity.cause == IDLE_UNKNOWN ||
        thread->work->moments->len + 2 >= MAX_MOMENTS)
        return;
    during.activity.annotation = after.activity.annotation;
    after.time = sleep->end;
    after.is_edge = after.is_sample = false;
    g_array_append_vals(thread->work->moments, (struct moment[]){during, after}, 2);
}

void thread_activity_explain_sleep(struct thread *thread, const struct wait *sleep)
{
    if (sleep->end > sleep->begin)
        add_sleep(thread, sleep);
    for (size_t i = MAX(count_until(thread, sleep->begin), 1) - 1;
         i < count_until(thread, sleep->end); i++) {
        struct activity *activity = &MOMENT(thread, i)->activity;
        const char *annotation = activity->annotation;

        if (activity->cause != IDLE_UNKNOWN)
            continue;
        *activity = activity_asleep(sleep->reason, sleep->stack);
        activity->annotation = annotation;
    }
}

struct moment thread_activity_at(const struct thread *thread, uint64_t time)
{
    size_t count = count_until(thread, time);

    return count ? *MOMENT(thread, count - 1) : (struct moment){0};
}

struct moment thread_activity_sample_within(const struct thread *thread, uint64_t begin,
                                            uint64_t end)
{
    for (size_t i = count_until(thread, begin); i < count_until(thread, end); i++)
        if (MOMENT(thread, i)->is_sample)
            return *MOMENT(thread, i);
    return (struct moment){0};
}

bool thread_activity_has_edge(const struct thread *thread, uint64_t begin, uint64_t end)
{
    for (size_t i = count_until(thread, begin - 1); i < count_until(thread, end); i++)
        if (MOMENT(thread, i)->is_edge)
            return true;
    return false;
}

struct activity_sum {
    struct activity activity;
    uint64_t ns;
    uint64_t source_ns; /* of the longest moment that has a line */
};

static void add_to(struct activity_sum sums[MAX_ACTIVITIES], struct activity activity, uint64_t ns)
{
    struct activity_sum *sum = sums;

    while (sum < sums + MAX_ACTIVITIES && sum->ns &&
           (sum->activity.cause != activity.cause ||
            (sum->activity.reason != activity.reason && activity.cause != IDLE_DISPATCH)))
        sum++;
    if (sum == sums + MAX_ACTIVITIES || ns == 0)
        return;
    if (!sum->ns || (activity.source && ns > sum->source_ns)) {
        sum->activity = activity;
        sum->source_ns = activity.source ? ns : 0;
    }
    sum->ns += ns;
    if (activity.cause == IDLE_DISPATCH && ns > sum->ns / 2)
        sum->activity.reason = activity.reason;
}

/* A dispatch traces before it compiles, and only the compilation shows that it did. */
struct activity thread_activity_describe(const struct thread *thread, struct stretch stretch,
                                         uint64_t dispatch_ns)
{
    struct activity_sum sums[MAX_ACTIVITIES] = {0};
    const struct activity_sum *longest = sums;
    size_t first = MAX(count_until(thread, stretch.begin), 1) - 1;
    size_t last = count_until(thread, stretch.end);
    bool compiles = false;

    for (size_t i = first; i < last; i++)
        compiles |= MOMENT(thread, i)->activity.cause == IDLE_COMPILE;
    for (size_t i = first; i < last; i++) {
        struct activity activity = MOMENT(thread, i)->activity;

        if (compiles && activity.cause == IDLE_DISPATCH)
            activity.cause = IDLE_COMPILE;
        add_to(sums, activity,
               elapsed(MAX(MOMENT(thread, i)->time, stretch.begin),
                       i + 1 < last ? MOMENT(thread, i + 1)->time : stretch.end));
    }
    if (last == 0)
        add_to(sums, (struct activity){IDLE_UNKNOWN}, elapsed(stretch.begin, stretch.end));
    add_to(sums, (struct activity){IDLE_DISPATCH}, dispatch_ns);

    for (size_t i = 1; i < MAX_ACTIVITIES; i++)
        longest = sums[i].ns > longest->ns ? &sums[i] : longest;
    return longest->activity;
}
