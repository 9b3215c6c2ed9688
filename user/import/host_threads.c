#include "import/host_threads.h"

#include <inttypes.h>
#include <string.h>

#include "capture/step_claims.h"
#include "import/device_work.h"
#include "import/executions.h"
#include "import/host_samples.h"
#include "import/thread_ids.h"

#define MAX_OPEN 1024
#define MAX_LANES 1024

static const struct open_event outside = {.event.kind = EVENT_PYTHON};

static void free_thread(void *work)
{
    g_array_unref(((struct host_thread *)work)->open);
    g_free(work);
}

struct host_threads *host_threads_new(struct converter *converter)
{
    struct host_threads *threads =
        NEW(struct host_threads, .converter = converter, .ids = thread_ids_new(converter->trace),
            .all = g_ptr_array_new_with_free_func(free_thread), .active = g_ptr_array_new(),
            .period = host_samples_period(converter->trace), .random = g_rand_new_with_seed(1));

    EACH (struct trace_process, process, converter->trace->processes)
        process->work = NEW(struct host_process, .executions = executions_new(),
                            .lanes = g_ptr_array_new_with_free_func(g_free));
    return threads;
}

void host_threads_free(struct host_threads *threads)
{
    EACH (struct trace_process, process, threads->converter->trace->processes) {
        executions_free(process->work->executions);
        g_ptr_array_unref(process->work->lanes);
        g_free(process->work->forwards);
        g_clear_pointer(&process->work, g_free);
    }
    thread_ids_free(threads->ids);
    g_ptr_array_unref(threads->active);
    g_ptr_array_unref(threads->all);
    g_rand_free(threads->random);
    g_free(threads);
}

static struct record span_record(const struct host_thread *work, const struct open_event *open,
                                 enum record_type type, uint64_t time)
{
    static const enum probe_group groups[SPAN_KIND_COUNT] = {[SPAN_COMPILE] = GROUP_COMPILE,
                                                             [SPAN_ANNOTATION] = GROUP_ANNOTATION,
                                                             [SPAN_THUNK] = GROUP_GPU_OP};

    return (struct record){.type = type,
                           .time = time,
                           .span = {.pid = work->thread->process->pid,
                                    .tid = work->thread->tid,
                                    .kind = open->span,
                                    .group = groups[open->span],
                                    .key = open->key}};
}

/* Call it whenever the thread's innermost event is about to change. */
static void end_wait(struct host_threads *threads, struct host_thread *work, uint64_t time)
{
    uint64_t length = work->waiting_since ? elapsed(work->waiting_since, time) : 0;

    host_samples_end_wait(threads, work);
    work->waiting_since = 0;
    if (length == 0)
        return;

    struct context context = open_events_context(threads, work, work->open->len);
    converter_write(
        threads->converter,
        (struct record){.type = RECORD_OFF_CPU,
                        .time = time,
                        .off_cpu = {.pid = work->thread->process->pid,
                                    .tid = work->thread->tid,
                                    .stack = context.stack,
                                    .reason = OPEN(work, work->open->len - 1)->event.wait,
                                    .asleep_ns = length,
                                    .asleep_weight = length}});
}

static void begin_wait(struct host_thread *work, uint64_t time)
{
    if (work->open->len && OPEN(work, work->open->len - 1)->event.is_wait)
        work->waiting_since = time;
}

static bool is_op(const struct trace_event *event)
{
    return event->kind >= EVENT_EAGER_OP && event->kind <= EVENT_XLA_OP;
}

/* Where a device does the work, an op's time on the host is only that of queueing it. */
static bool runs_on_host(const struct trace_event *event)
{
    return event->kind == EVENT_XLA_OP ||
           (is_op(event) && !process_has(event->process, EVENT_WORK));
}

static void close_event(struct host_threads *threads, struct host_thread *work, guint index)
{
    struct converter *converter = threads->converter;
    const struct open_event *open = OPEN(work, index);
    const struct trace_event *event = &open->event;
    uint64_t time = event->end;

    end_wait(threads, work, time);
    work->seen_at = time;
    if (open->span)
        converter_write(converter, span_record(work, open, RECORD_END, time));
    if (runs_on_host(event)) {
        struct context context = open_events_context(threads, work, index + 1);

        converter_write(
            converter,
            (struct record){.type = RECORD_OP_RUN,
                            .time = time,
                            .run = {.pid = event->process->pid,
                                    .op = context_op(converter, event->process, &context),
                                    .duration = time - event->begin}});
    }
    event->process->work->open_backwards -=
        event->kind == EVENT_BACKWARD && !work->thread->runs_python;
    g_array_remove_index(work->open, index);
    work->known = MIN(work->known, index);
    begin_wait(work, time);
}

/* Events need not nest: a range begins inside one call of Python's, and ends inside another. So
 * what an open event knows of those up to it is worked out again when one of them ends. */
static void look_outward(struct host_thread *work, guint from)
{
    for (guint i = from; i < work->open->len; i++) {
        struct open_event *open = OPEN(work, i);
        const struct open_event *outer = i ? open - 1 : &outside;

        open->first_to_end =
            OPEN(work, outer->first_to_end)->event.end < open->event.end ? outer->first_to_end : i;
        open->is_in_launch = outer->is_in_launch || open->event.kind == EVENT_LAUNCH;
        open->is_in_runtime =
            outer->is_in_runtime || open->event.kind >= EVENT_DISPATCH || open->event.is_wait;
    }
}

static void close_until(struct host_threads *threads, struct host_thread *work, uint64_t time)
{
    while (work->open->len) {
        guint first = OPEN(work, work->open->len - 1)->first_to_end;

        if (OPEN(work, first)->event.end > time)
            return;
        close_event(threads, work, first);
        look_outward(work, first);
    }
}

static void tick(struct host_threads *threads, uint64_t time)
{
    for (guint i = threads->active->len; i-- > 0;) {
        struct host_thread *work = threads->active->pdata[i];
        const struct trace_thread *thread = work->thread;

        close_until(threads, work, time);
        if (time >= thread->end)
            converter_write(
                threads->converter,
                (struct record){.type = RECORD_THREAD_EXIT,
                                .time = thread->end,
                                .thread = {.pid = thread->process->pid, .tid = thread->tid}});
        if (time >= thread->end)
            g_ptr_array_remove_index(threads->active, i);
    }
    host_samples_write(threads, time);
}

/* Each period has one tick, at a random time, so that no loop can keep in step with them. */
void host_threads_advance(struct host_threads *threads, uint64_t time)
{
    while (threads->active->len > 0 && threads->next_tick <= time) {
        tick(threads, threads->next_tick);
        threads->tick_begin += threads->period;
        threads->next_tick = threads->tick_begin + (uint64_t)g_rand_int_range(
                                                       threads->random, 0, (gint32)threads->period);
    }
}

static struct host_thread *wake(struct host_threads *threads, struct trace_thread *thread,
                                uint64_t time)
{
    if (thread->work)
        return thread->work;
    if (threads->next_tick < time)
        threads->next_tick = (threads->tick_begin = time) + threads->period / 2;
    thread->work = NEW(struct host_thread, .thread = thread,
                       .open = g_array_new(false, false, sizeof(struct open_event)));
    g_ptr_array_add(threads->all, thread->work);
    g_ptr_array_add(threads->active, thread->work);
    converter_write(
        threads->converter,
        (struct record){.type = RECORD_THREAD,
                        .time = time,
                        .thread = {.pid = thread->process->pid, .tid = thread->tid, .is_new = true},
                        STRINGS(thread->name)});
    return thread->work;
}

static void begin_range(struct host_threads *threads, const struct sorted_event *next,
                        struct record record)
{
    const struct trace_event *event = &next->event;
    const char *strings[RECORD_MAX_STRINGS] = {event->name};
    char number[24];

    record.strings = strings;
    record.string_count = 1;
    record.span.detail = event->has_key ? 1 : event->bytes;
    for (const char *at = next->extra; at < next->extra + next->extra_size; at += strlen(at) + 1)
        strings[record.string_count++] = at;
    if (event->has_key) {
        event->process->step = event->key + 1;
        event->process->collectives = 0;
        g_snprintf(number, sizeof(number), "%" PRIu64, event->key);
        strings[record.string_count++] = STEP_KEYWORD;
        strings[record.string_count++] = number;
    }
    if (event->process->source == IMPORTED_FROM_TORCH)
        record.span.step_claim = step_claim_of_range(event->name);
    converter_write(threads->converter, record);
}

static const char *find_function(const struct host_thread *work)
{
    for (guint i = work->open->len; i-- > 0;)
        if (OPEN(work, i)->event.kind == EVENT_DISPATCH)
            return OPEN(work, i)->event.name;
    return "";
}

/* Sets the kind and the key of the span that a recording would have, if any. */
static void choose_span(struct host_threads *threads, struct host_thread *work,
                        struct open_event *open, const struct open_event *outer)
{
    const struct trace_event *event = &open->event;
    struct executions *executions = event->process->work->executions;

    if (event->kind == EVENT_RANGE) {
        open->span = SPAN_ANNOTATION;
        open->key = ++threads->spans;
    } else if (event->kind == EVENT_DISPATCH &&
               !(outer->event.kind == EVENT_DISPATCH && outer->event.name == event->name)) {
        open->span = SPAN_DISPATCH;
        open->key = g_str_hash(event->name);
    } else if (event->kind == EVENT_LAUNCH && !outer->is_in_launch) {
        open->span = SPAN_LAUNCH;
        open->key = executions_launch(executions, event, find_function(work));
    } else if (event->kind == EVENT_EXECUTION) {
        open->span = SPAN_EXECUTION;
        open->key = executions_begin(executions, threads->converter, event);
    } else if (event->kind == EVENT_COMPILE) {
        open->span = SPAN_COMPILE;
        open->key = event->process->source == IMPORTED_FROM_TORCH ? COMPILE_BY_TORCH : 0;
    } else if (is_op(event) && !runs_on_host(event)) {
        open->span = SPAN_THUNK;
    }
}

static void begin_span(struct host_threads *threads, struct host_thread *work,
                       const struct open_event *open, const struct sorted_event *next)
{
    struct record record = span_record(work, open, RECORD_BEGIN, open->event.begin);
    const char *name = open->span == SPAN_COMPILE ? "" : open->event.name;

    if (open->span == SPAN_ANNOTATION) {
        begin_range(threads, next, record);
        return;
    }
    if (open->span == SPAN_DISPATCH || open->span == SPAN_COMPILE)
        record.span.detail = open_events_context(threads, work, work->open->len).stack;
    if (open->span == SPAN_EXECUTION)
        record.span.detail = open->event.stream;
    record.strings = &name;
    record.string_count = 1;
    converter_write(threads->converter, record);
}

/* The runtime's own annotations are many, and tell its user nothing. */
static bool is_noise(const struct trace_event *event, const struct open_event *outer)
{
    if (event->process->source == IMPORTED_FROM_TORCH)
        return false;
    if (!event->thread->runs_python)
        return event->kind != EVENT_XLA_OP && event->kind != EVENT_EXECUTION;
    return event->kind == EVENT_RANGE && outer->is_in_runtime &&
           !g_str_has_prefix(event->name, "trace_to_jaxpr") &&
           !g_str_has_prefix(event->name, "lower_");
}

static void note_origins(struct host_threads *threads, struct host_thread *work,
                         const struct trace_event *event)
{
    bool is_torchs = event->process->source == IMPORTED_FROM_TORCH;

    if (!is_torchs || !(event->kind == EVENT_CALL || (event->kind == EVENT_EAGER_OP && event->key)))
        return;

    struct context context = open_events_context(threads, work, work->open->len);
    if (event->kind == EVENT_CALL)
        device_work_note_call(threads->converter, event, &context.op);
    else if (!context.op.origin.is_backward) /* the last op with that number made the node */
        *open_events_forward(event) =
            (struct forward){.key = event->key, .origin = context.op.origin};
}

static void open_event(struct host_threads *threads, const struct sorted_event *next)
{
    const struct trace_event *event = &next->event;

    if (is_noise(event, &outside) || event->end <= event->begin)
        return;

    struct host_thread *work = wake(threads, event->thread, event->begin);
    close_until(threads, work, event->begin);

    const struct open_event *outer = work->open->len ? OPEN(work, work->open->len - 1) : &outside;
    struct open_event open = {.event = *event};
    note_origins(threads, work, event);
    if (work->open->len == MAX_OPEN || is_noise(event, outer))
        return;
    if (outer->event.is_wait && outer->event.wait == WAIT_RESULT && !is_op(event)) {
        open.event.is_wait = true;
        open.event.wait = outer->event.wait;
    }
    if (event->kind == EVENT_RANGE && event->thread->has_python && event->wait != WAIT_RESULT)
        open.event.is_wait = false; /* the calls inside it tell when it waits */
    work->seen_at = event->begin;
    end_wait(threads, work, event->begin);
    choose_span(threads, work, &open, outer);
    if (open.span)
        begin_span(threads, work, &open, next);
    event->process->work->open_backwards +=
        event->kind == EVENT_BACKWARD && !event->thread->runs_python;
    g_array_append_val(work->open, open);
    look_outward(work, work->open->len - 1);
    begin_wait(work, event->begin);
}

/* An execution on a CPU's pool or on a TPU is on no one thread, so it is drawn on one of its own.
 */
static struct trace_thread *find_lane(struct host_threads *threads, const struct trace_event *event)
{
    GPtrArray *lanes = event->process->work->lanes;

    EACH (struct trace_thread, lane, lanes)
        if (lane->own_id == event->stream && lane->begin <= event->begin)
            return lane;
    if (lanes->len >= MAX_LANES)
        return lanes->pdata[event->key % lanes->len];

    g_autofree char *name = g_strdup_printf("executions on device %u", event->stream);
    struct trace_thread *lane =
        NEW(struct trace_thread, .process = event->process, .own_id = event->stream,
            .name = trace_text(threads->converter->trace, name), .end = event->process->end,
            .tid = thread_ids_take(threads->ids, 0));
    g_ptr_array_add(lanes, lane);
    return lane;
}

void host_threads_take(struct host_threads *threads, const struct sorted_event *next)
{
    const struct trace_event *event = &next->event;

    if (event->kind == EVENT_CALL && event->process->source == IMPORTED_FROM_JAX) {
        wake(threads, event->thread, event->begin);
        device_work_note_call(threads->converter, event, NULL);
    }
    if (event->thread) {
        open_event(threads, next);
        return;
    }

    struct trace_thread *lane = find_lane(threads, event);
    struct host_thread *work = wake(threads, lane, event->begin);
    struct open_event open = {.event = *event};
    lane->begin = event->end; /* when it is free again */
    close_until(threads, work, event->begin);
    choose_span(threads, work, &open, &open);
    begin_span(threads, work, &open, next);
    open.event.thread = lane;
    g_array_append_val(work->open, open);
    look_outward(work, work->open->len - 1);
}
