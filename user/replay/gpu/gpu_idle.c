/* The times in which a GPU computed nothing, each with its cause.
 *
 * In a gap it has no work at all, and the cause is what the host did until the call that ended the
 * gap. A transfer or a collective with no computation beside it is its own cause. */
#include "replay/gpu/gpu_idle.h"

#include "replay/threads/thread_activity.h"

#define SHORTEST_GAP_NS 50000
#define NAMED_CAUSES 61
#define MAX_LATE_CALLS 400000

/* A call that found the GPU with nothing to do. */
struct late_call {
    uint64_t begin;
    uint64_t end;
    struct activity before;
    const struct source *source; /* of its launch */
};

struct named_cause {
    struct activity activity;
    const char *detail;
    const char *preposition;
    const char *name;
};

struct idle_finder {
    struct named_cause named[NAMED_CAUSES]; /* the latest, since there is one for most work */
    const struct gpu_device *device;
    GQueue calls;
    uint64_t called_at;
    uint64_t busy_until;
    uint64_t computing_until;
    bool last_was_transfer;
    struct gpu_idle exposed; /* the latest transfer or collective, until other work begins */
};

struct idle_finder *idle_finder_new(const struct gpu_device *device)
{
    return NEW(struct idle_finder, .device = device);
}

void idle_finder_free(struct idle_finder *finder)
{
    g_queue_clear_full(&finder->calls, g_free);
    g_free(finder);
}

void idle_take_call(const struct replay *replay, struct idle_finder *finder,
                    const struct thread *launcher, struct stretch call, const struct source *source)
{
    const struct busy_time *busy = gpu_activity_of(replay->timeline->gpu_activity,
                                                   launcher->process->pid, finder->device->number);
    struct stretch gap = busy ? busy_time_next_gap(busy, call.begin) : (struct stretch){0};
    uint64_t since = MAX(gap.begin, finder->called_at);

    finder->called_at = MAX(finder->called_at, call.end);
    if (elapsed(gap.begin, gap.end) < SHORTEST_GAP_NS || gap.begin >= call.end)
        return;

    struct late_call late = {
        call.begin, call.end,
        thread_activity_describe(launcher, (struct stretch){since, call.begin},
                                 MAX(elapsed(MAX(since, call.begin), MIN(call.end, gap.end)), 1)),
        source};
    const struct busy_time *any =
        gpu_activity_of(replay->timeline->gpu_activity, launcher->process->pid, ALL_GPUS);
    if ((late.before.reason == WAIT_RESULT ||
         (late.before.cause == IDLE_UNKNOWN && launcher->dispatches)) &&
        busy_time_within(any, gap) > (gap.end - gap.begin) / 2)
        late.before.cause = IDLE_QUEUED;
    if (finder->calls.length == MAX_LATE_CALLS)
        g_free(g_queue_pop_head(&finder->calls));
    g_queue_push_tail(&finder->calls, g_memdup2(&late, sizeof(late)));
}

/* "input: waiting for the disk, at train.py:12, in load batch" */
static const char *write_cause(struct replay *replay, const struct gpu_device *device,
                               const struct activity *activity, const char *detail,
                               const char *preposition)
{
    struct catalog *catalog = replay->timeline->catalog;
    g_autoptr(GString) text = g_string_new(idle_cause_name(activity->cause));

    if (catalog_is_full(catalog))
        return idle_cause_name(activity->cause);
    if (detail)
        g_string_append_printf(text, ": %s", detail);
    else if (activity->reason != WAIT_OTHER && activity->cause != IDLE_DISPATCH)
        g_string_append_printf(text, ": waiting for %s", wait_reason_name(activity->reason, true));
    if (activity->source)
        g_string_append_printf(text, ", %s %s", preposition, activity->source->name);
    if (activity->annotation)
        g_string_append_printf(text, ", in %s", activity->annotation);
    if (replay->timeline->gpus->len > 1)
        g_string_append_printf(text, " (GPU %u)", device->number);
    return catalog_text(catalog, text->str);
}

static const char *name_cause(struct replay *replay, struct idle_finder *finder,
                              const struct activity *activity, const char *detail,
                              const char *preposition)
{
    struct named_cause *known =
        &finder->named[((uintptr_t)detail + (uintptr_t)activity->source + activity->cause) %
                       NAMED_CAUSES];
    const struct activity *same = &known->activity;

    if (!known->name || known->detail != detail || known->preposition != preposition ||
        same->cause != activity->cause || same->reason != activity->reason ||
        same->source != activity->source || same->annotation != activity->annotation)
        *known = (struct named_cause){
            .activity = *activity,
            .detail = detail,
            .preposition = preposition,
            .name = write_cause(replay, finder->device, activity, detail, preposition)};
    return known->name;
}

static void hand_over(struct replay *replay, const struct gpu_idle *idle)
{
    char track[32];
    struct mark mark = {.track = track,
                        .category = "idle",
                        .text = idle->name,
                        .begin = idle->begin,
                        .end = idle->end};

    if (idle->end <= idle->begin)
        return;
    EMIT(replay, gpu_idle, idle);
    if (!replay->draws || idle->end - idle->begin < SHORTEST_GAP_NS)
        return;
    g_snprintf(track, sizeof(track), "GPU %u idle", idle->device->number);
    EMIT(replay, mark, &mark);
}

/* The call that ended the gap, or NULL. */
static struct late_call *take_late_call(struct idle_finder *finder, struct stretch gap)
{
    const struct late_call *first;

    while ((first = g_queue_peek_head(&finder->calls)) &&
           first->end <= gap.begin + (gap.end - gap.begin) / 2)
        g_free(g_queue_pop_head(&finder->calls));
    return first && first->begin <= gap.end ? g_queue_pop_head(&finder->calls) : NULL;
}

static void explain_gap(struct replay *replay, struct idle_finder *finder,
                        const struct gpu_work *next)
{
    struct stretch gap = {finder->busy_until, next->begin};
    bool is_short = gap.end - gap.begin < SHORTEST_GAP_NS;
    g_autofree struct late_call *call = is_short ? NULL : take_late_call(finder, gap);
    struct activity activity = call ? call->before : (struct activity){IDLE_QUEUED};
    const char *preposition = "at";
    const char *detail = NULL;

    if (is_short) {
        activity.cause = IDLE_DISPATCH;
        detail = "gaps under 50 us";
    } else if (!call && !next->correlation && !next->node) {
        activity.cause = IDLE_UNKNOWN;
        detail = "the launch was not seen";
    } else if (!call) {
        activity.source = next->source;
        detail = "the work was launched, and had yet to start";
    } else if (activity.cause == IDLE_QUEUED) {
        detail = "the host was waiting for another GPU";
    } else if (activity.cause == IDLE_DISPATCH &&
               (next->purpose == FOR_TRANSFER ||
                (activity.reason == WAIT_RESULT && finder->last_was_transfer))) {
        activity.cause = IDLE_TRANSFER;
        detail = "the host's part";
    }
    if (call && !activity.source) {
        activity.source = call->source;
        preposition = activity.cause == IDLE_DISPATCH ? "at" : "before the call at";
    }
    hand_over(replay, &(struct gpu_idle){finder->device, gap.begin, gap.end,
                                         name_cause(replay, finder, &activity, detail, preposition),
                                         activity.cause, activity.source, activity.is_estimate,
                                         .process = next->process});
}

static void expose(struct replay *replay, struct idle_finder *finder, const struct gpu_work *work)
{
    const struct op *op = work->op;
    struct activity activity = {work->purpose == FOR_TRANSFER ? IDLE_TRANSFER : IDLE_COLLECTIVE,
                                .source = work->site               ? work->site->source
                                          : op && op->sources->len ? op->sources->pdata[0]
                                                                   : work->source};
    const char *detail = op && activity.cause == IDLE_COLLECTIVE ? op->name : work->code->label;

    finder->exposed =
        (struct gpu_idle){finder->device,    MAX(work->begin, finder->computing_until),
                          work->end,         name_cause(replay, finder, &activity, detail, "at"),
                          activity.cause,    activity.source,
                          .has_work = true,  .process = work->process,
                          .site = work->site};
}

static void hand_over_exposed(struct replay *replay, struct idle_finder *finder, uint64_t until)
{
    struct gpu_idle part = finder->exposed;

    part.end = MIN(part.end, until);
    hand_over(replay, &part);
    finder->exposed.begin = MAX(part.begin, part.end);
}

void idle_take_work(struct replay *replay, struct idle_finder *finder, const struct gpu_work *work)
{
    if (work->purpose == FOR_COMPUTING) {
        hand_over_exposed(replay, finder, work->begin);
        finder->computing_until = MAX(finder->computing_until, work->end);
        finder->exposed.begin = MAX(finder->exposed.begin, work->end);
    } else if (work->end > finder->busy_until) {
        hand_over_exposed(replay, finder, work->begin);
        expose(replay, finder, work);
    }
    if (finder->busy_until && work->begin > finder->busy_until &&
        !gpu_activity_paused_ns(replay->timeline->gpu_activity, work->process->pid,
                                (struct stretch){.begin = finder->busy_until, .end = work->begin}))
        explain_gap(replay, finder, work);
    finder->busy_until = MAX(finder->busy_until, work->end);
    finder->last_was_transfer = work->purpose == FOR_TRANSFER;
}

void idle_finish(struct replay *replay, struct idle_finder *finder)
{
    hand_over_exposed(replay, finder, UINT64_MAX);
}
