/* A native span is paired by its thread's stack pointer, which also shows when an exception has
 * carried the thread past its end. An annotation is paired by its object, since Python may end it
 * in any order and on any thread. */
#include "replay/spans/spans.h"

#include "model/frame_marks.h"
#include "replay/gpu/gpu_queue.h"
#include "replay/op_tracks.h"
#include "replay/processes.h"
#include "replay/spans/collectives.h"
#include "replay/spans/compilations.h"
#include "replay/spans/launches.h"
#include "replay/spans/span_output.h"
#include "replay/threads/thread_activity.h"

#define MAX_OPEN_SPANS 4096 /* on one thread */
#define MAX_KEYWORDS 32

/* Spans that began before their probes are nested in this much time at the window's start. */
#define UNNAMED_SPACING_NS 256

#define OBJECT_KEY(address) GSIZE_TO_POINTER(address)

/* Viewers nest by time alone, so no two events of one thread may share a time. */
static uint64_t next_time(struct thread *thread, uint64_t time)
{
    struct thread_work *work = thread->work;

    work->last_span_at = MAX(time, work->last_span_at + 1);
    if (!work->first_span_at)
        work->first_span_at = work->last_span_at;
    return work->last_span_at;
}

static void close_span(struct replay *replay, struct open_span *open, uint64_t time, bool truncated)
{
    struct thread *thread = open->thread;
    GPtrArray *stack = thread->work->open;
    struct span span = {
        .begin = open->begin, .end = next_time(thread, time), .truncated = truncated};

    if (open != stack->pdata[stack->len - 1]) /* a span that began inside it is still open */
        span.lane = 1 + take_lane(thread->work->lane_ends, span.begin, span.end);
    g_ptr_array_remove(stack, open);
    span.cpu_ns =
        MIN(elapsed(open->cpu_at_begin, sched_cpu_time(thread, span.end)), span.end - span.begin);
    if (open->kind == SPAN_EXECUTION)
        span.halted_ns =
            MIN(elapsed(open->halted_at_begin, waits_halted_ns(thread->process, span.end)),
                span.end - span.begin);
    span.truncated |= open->kind == SPAN_COMPILE && open->key & COMPILE_BEGUN_BEFORE;

    if (open->kind == SPAN_ANNOTATION)
        g_hash_table_insert(thread->process->work->annotations, OBJECT_KEY(open->key), NULL);
    if (open->kind == SPAN_EXECUTION)
        op_tracks_close(thread->process->work->op_tracks, open->name);
    thread_activity_note_span(replay, thread, span.end);
    collectives_end_span(replay, open, &span);
    if (open->kind == SPAN_EXECUTION && !open->has_reservation && !truncated &&
        (open->flow_in || open->group == GROUP_LAUNCH))
        launches_complete(replay, thread->process, open->launched_at, open->name,
                          (struct stretch){span.begin, span.end});
    span.is_step = open->kind == SPAN_ANNOTATION && span_keyword(open, STEP_KEYWORD);
    gpu_queue_end_execution(replay, open, span.end);
    compilations_end_span(replay, open, &span, truncated);
    span_output(replay, open, span);

    g_clear_pointer(&open->keywords, g_ptr_array_unref);
    g_free(open->traced_annotation);
    g_free(open->function);
    g_free(open->name);
    g_free(open);
}

/* The stack grows down, so a thread whose stack pointer is above a span's has left that span. */
static void close_unwound(struct replay *replay, struct thread *thread, const struct record *record)
{
    const GPtrArray *stack = thread->work->open;
    bool caught = record->type == RECORD_END && record->span.detail == END_CAUGHT;

    for (guint i = stack->len; i-- > 0;) {
        struct open_span *open = stack->pdata[i];
        bool entered_again = record->type == RECORD_BEGIN && open->stack == record->span.stack &&
                             open->kind == record->span.kind && open->group == record->span.group;

        if (open->kind == SPAN_ANNOTATION || open->kind == SPAN_RANGE || !open->stack)
            continue;
        if (open->stack > record->span.stack)
            break;
        if (open->stack < record->span.stack || entered_again || caught)
            close_span(replay, open, record->time,
                       open->kind != SPAN_THUNK); /* which has no end of its own */
    }
}

static struct open_span *innermost(const struct thread *thread, uint64_t kind, uint64_t group)
{
    const GPtrArray *stack = thread->work->open;

    for (guint i = stack->len; i-- > 0;) {
        struct open_span *open = stack->pdata[i];

        if (open->kind == kind && open->group == group)
            return open;
    }
    return NULL;
}

static void add_keywords(struct open_span *open, const struct record *record)
{
    for (size_t i = 1; i + 1 < record->string_count; i += 2) {
        if (!open->keywords)
            open->keywords = g_ptr_array_new_with_free_func(g_free);
        if (open->keywords->len == 2 * MAX_KEYWORDS)
            return;
        open->numbers |= (record->span.detail >> (i / 2) & 1) << (open->keywords->len / 2);
        g_ptr_array_add(open->keywords, g_strdup(record->strings[i]));
        g_ptr_array_add(open->keywords, g_strdup(record->strings[i + 1]));
    }
}

static void begin_annotation(struct replay *replay, struct open_span *open,
                             const struct record *record)
{
    GHashTable *annotations = open->thread->process->work->annotations;
    struct open_span *earlier = g_hash_table_lookup(annotations, OBJECT_KEY(open->key));

    if (earlier)
        close_span(replay, earlier, record->time, true);
    g_hash_table_insert(annotations, OBJECT_KEY(open->key), open);
    add_keywords(open, record);
    open->jax = jax_annotation_kind(open->name);
}

/* A GPU's execution has no run id that we can read. It is queued inside its launch: on that thread,
 * or on a thread for each device while the launch waits. */
static void adopt_open_launch(struct replay *replay, struct open_span *execution)
{
    const GPtrArray *threads = execution->thread->process->work->threads;
    const struct open_span *launch = innermost(execution->thread, SPAN_LAUNCH, GROUP_LAUNCH);
    const struct open_span *elsewhere = NULL;
    size_t count = 0;

    for (size_t i = 0; !launch && i < threads->len; i++) {
        const struct open_span *open = innermost(threads->pdata[i], SPAN_LAUNCH, GROUP_LAUNCH);

        elsewhere = open ? open : elsewhere;
        count += open != NULL;
    }
    launch = count == 1 ? elsewhere : launch;

    execution->key = launch ? launch->key : UINT64_MAX;
    execution->device = execution->thread->tid;
    replay->timeline->quality.gpu_executions++;
}

static void begin_compile(struct replay *replay, struct open_span *open,
                          const struct record *record)
{
    const struct open_span *dispatch = innermost(open->thread, SPAN_DISPATCH, GROUP_LAUNCH);

    open->function = g_strdup(*open->name || !dispatch ? open->name : dispatch->name);
    open->callers = ids_stack(replay->timeline->ids, record->span.detail);
    add_keywords(open, record);
}

/* A compilation that is found under way has lasted since its probes went on, at least. */
static uint64_t begin_of(const struct open_span *open, const struct record *record)
{
    uint64_t opened_at = open->thread->process->work->windows[open->group].opened_at;

    return open->kind == SPAN_COMPILE && open->key & COMPILE_BEGUN_BEFORE && opened_at
               ? MAX(opened_at, open->thread->begin) + UNNAMED_SPACING_NS
               : record->time;
}

/* A capture that has no probes for the starts has only the spans' own begins. */
static void start_annotation(struct replay *replay, struct thread *thread,
                             const struct record *record)
{
    struct annotation_start start = {
        .thread = thread,
        .name = record_string(record, 0),
        .time = record->time,
        .claim = (enum step_claim)MIN(record->span.step_claim, CLAIM_NAMED_STEP),
        .place = (uint32_t)record->span.place,
        .window = thread->process->windows[record->span.group],
        .is_counted = record->span.group == GROUP_STARTS};

    if (!start.is_counted && thread->process->work->windows[GROUP_STARTS].state != WINDOW_OFF)
        return;
    for (size_t i = 1; i + 1 < record->string_count; i += 2) {
        if (g_str_equal(record->strings[i], STEP_KEYWORD)) {
            start.is_numbered = true;
            start.number = g_ascii_strtoll(record->strings[i + 1], NULL, 10);
        }
    }
    thread->dispatches |= start.is_numbered || start.claim > CLAIM_RANGE;
    EMIT(replay, annotation_start, &start);
}

/* A first call comes here again from Python. */
static void begin_dispatch(struct replay *replay, struct open_span *open,
                           const struct record *record)
{
    const struct open_span *outer = innermost(open->thread, SPAN_DISPATCH, GROUP_LAUNCH);

    open->is_eager = record->span.is_eager;
    open->callers = ids_stack(replay->timeline->ids, record->span.detail);
    open->function_id = outer ? outer->function_id : launches_identify_function(open);
    open->thread->dispatches |= !stack_has_mark(open->callers, MARK_CALLBACK);
}

static void begin_span(struct replay *replay, struct thread *thread, const struct record *record)
{
    struct open_span *open =
        NEW(struct open_span, .kind = (enum span_kind)record->span.kind,
            .group = (uint32_t)record->span.group, .thread = thread, .stack = record->span.stack,
            .key = record->span.key, .name = g_strdup(record_string(record, 0)));

    if (thread->work->open->len == MAX_OPEN_SPANS)
        close_span(replay, thread->work->open->pdata[0], record->time, true);
    if (open->kind == SPAN_ANNOTATION) {
        begin_annotation(replay, open, record);
    } else if (open->kind == SPAN_DISPATCH) {
        begin_dispatch(replay, open, record);
    } else if (open->kind == SPAN_EXECUTION) {
        open->device = record->span.detail;
        open->program = record->span.program;
        if (open->group == GROUP_GPU_LAUNCH)
            adopt_open_launch(replay, open);
        launches_execute(replay, open);
    } else if (open->kind == SPAN_LAUNCH) {
        launches_begin(replay, open, innermost(thread, SPAN_DISPATCH, GROUP_LAUNCH), record->time);
    } else if (open->kind == SPAN_COMPILE) {
        begin_compile(replay, open, record);
    }
    open->begin = next_time(thread, begin_of(open, record));
    open->halted_at_begin = waits_halted_ns(thread->process, open->begin);
    open->cpu_at_begin = sched_cpu_time(thread, open->begin);
    thread->work->kinds_begun |= 1U << open->kind;
    compilations_begin_span(replay, open);
    g_ptr_array_add(thread->work->open, open);
    thread_activity_note_span(replay, thread, open->begin);
    collectives_begin_span(replay, open, record);
    if (open->kind == SPAN_EXECUTION && open->group == GROUP_GPU_LAUNCH)
        gpu_queue_begin_execution(replay, open);
}

/* An end with no begin is of a span that was open when its probes went on. */
static void end_unnamed(struct replay *replay, struct thread *thread, const struct record *record)
{
    struct thread_work *work = thread->work;
    struct open_span open = {.kind = (enum span_kind)record->span.kind, .thread = thread};
    uint64_t opened_at = thread->process->work->windows[record->span.group].opened_at;

    if (open.kind == SPAN_EXECUTION && record->span.group == GROUP_LAUNCH)
        launches_complete(replay, thread->process, 0, NULL,
                          (struct stretch){record->time, record->time});

    /* These two have ways out that no begin belongs to, such as a run that fails early. */
    if ((open.kind == SPAN_EXECUTION || open.kind >= SPAN_NATIVE) &&
        (work->kinds_begun & 1U << open.kind))
        return;
    work->kinds_begun |= 1U << open.kind;
    if (!opened_at || thread->begin > opened_at)
        return;

    struct span span = {.end = next_time(thread, record->time), .truncated = true, .unnamed = true};
    span.begin = MIN(opened_at + UNNAMED_SPACING_NS, work->first_span_at - 1);
    if (span.begin < replay->timeline->begin)
        return;
    work->first_span_at = span.begin;
    if (work->open->len > 0)
        span.lane = 1 + take_lane(thread->work->lane_ends, span.begin, span.end);
    span_output(replay, &open, span);
}

static void end_annotation(struct replay *replay, struct thread *thread,
                           const struct record *record)
{
    GHashTable *annotations = thread->process->work->annotations;
    void *key = OBJECT_KEY(record->span.key);
    bool freed = record->span.detail == END_FREED;
    void *open = NULL;

    /* An object that is entered again records nothing more, as in jax.profiler. */
    if (!g_hash_table_lookup_extended(annotations, key, NULL, &open) && !freed) {
        g_hash_table_insert(annotations, key, NULL);
        end_unnamed(replay, thread, record);
    }
    if (open)
        close_span(replay, open, record->time, false);
    if (freed)
        g_hash_table_remove(annotations, key);
}

static void end_span(struct replay *replay, struct thread *thread, const struct record *record)
{
    uint64_t reason = record->span.detail;

    if (record->span.kind == SPAN_ANNOTATION) {
        end_annotation(replay, thread, record);
        return;
    }

    struct open_span *open = innermost(thread, record->span.kind, record->span.group);
    if (reason == END_CAUGHT ||
        (reason == END_IF_LEFT && (!open || open->stack != record->span.stack)))
        return;
    if (open)
        close_span(replay, open, record->time, reason != END_NORMAL);
    else
        end_unnamed(replay, thread, record);
}

void spans_take(struct replay *replay, const struct record *record)
{
    if (record->span.kind < SPAN_DISPATCH || record->span.kind == SPAN_TRACING ||
        record->span.kind >= SPAN_KIND_COUNT || record->span.group >= GROUP_COUNT)
        return;

    struct thread *thread = processes_find_thread(replay, record->span.pid, record->span.tid);
    struct process_work *work = thread->process->work;
    struct open_span *open;

    /* A hit can be under way as its window closes. */
    if (thread->end || work->windows[record->span.group].state != WINDOW_ON)
        return;
    if (record->type == RECORD_BEGIN && record->span.kind == SPAN_ANNOTATION)
        start_annotation(replay, thread, record);
    if (record->span.group == GROUP_STARTS)
        return;
    close_unwound(replay, thread, record);
    switch (record->type) {
    case RECORD_BEGIN:
        begin_span(replay, thread, record);
        break;
    case RECORD_END:
        end_span(replay, thread, record);
        break;
    case RECORD_ARGUMENTS:
        open = record->span.kind == SPAN_COMPILE
                   ? innermost(thread, SPAN_COMPILE, record->span.group)
                   : g_hash_table_lookup(work->annotations, OBJECT_KEY(record->span.key));
        if (open)
            add_keywords(open, record);
        break;
    case RECORD_RUN_ID:
        if ((open = innermost(thread, SPAN_LAUNCH, GROUP_LAUNCH)))
            launches_rekey(open, record->span.key);
        break;
    default:
        launches_fail(replay, thread->process, record);
    }
}

void spans_cut_thread(struct replay *replay, struct thread *thread, uint32_t group, uint64_t time)
{
    const GPtrArray *stack = thread->work->open;

    for (guint i = stack->len; i-- > 0;)
        if (group == ALL_GROUPS || ((struct open_span *)stack->pdata[i])->group == group)
            close_span(replay, stack->pdata[i], time, true);
}

void spans_cut_process(struct replay *replay, struct process *process, uint32_t group,
                       uint64_t time)
{
    struct process_work *work = process->work;

    EACH (struct thread, thread, work->threads)
        spans_cut_thread(replay, thread, group, time);
    if (group == ALL_GROUPS || group == GROUP_LAUNCH)
        launches_cut(replay, process, time);
    if (group == ALL_GROUPS || group == GROUP_GPU_LAUNCH)
        gpu_queue_forget(process);
    if (group == ALL_GROUPS || group == GROUP_ANNOTATION)
        g_hash_table_remove_all(work->annotations);
    for (size_t i = 0; i < GROUP_COUNT; i++) {
        process->windows[i] += group == ALL_GROUPS || group == i;
        work->windows[i].opened_at = group == ALL_GROUPS ? 0 : work->windows[i].opened_at;
    }
}
