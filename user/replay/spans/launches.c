/* A launch and its executions, one for each device, carry the same run id. Only an execution knows
 * its module's name, so a launch is counted when that begins. */
#include "replay/spans/launches.h"

#include <string.h>

#include "base/bounded.h"
#include "model/frame_marks.h"
#include "replay/gpu/launch_lines.h"
#include "replay/notices.h"
#include "replay/processes.h"

/* XLA's CPU client queues at most 32 launches for a device. */
#define MAX_WAITING 1024
#define MAX_STARTED 64
#define MAX_FUNCTIONS 65536
#define MAX_FUNCTION_KEYS 8192
#define LONG_EXECUTION_NS 250000000

struct pending {
    struct launch launch;
    uint64_t run_id;
    uint64_t flow;
    uint64_t first_device;
    bool is_counted;
    char function[];
};

uint32_t launches_identify_function(const struct open_span *dispatch)
{
    struct process_work *work = dispatch->thread->process->work;
    const void *line = dispatch->callers ? dispatch->callers->source : NULL;
    g_autofree char *by_object =
        g_strdup_printf("object %" G_GUINT64_FORMAT " %s", dispatch->key, dispatch->name);
    void *id = g_hash_table_lookup(work->function_ids, by_object);

    if (id)
        return GPOINTER_TO_UINT(id);

    char *by_line = g_strdup_printf("line %p %s", line, dispatch->name);
    if (!(id = g_hash_table_lookup(work->function_ids, by_line)))
        id = GUINT_TO_POINTER(++work->last_function_id);
    insert_within(work->function_ids, MAX_FUNCTION_KEYS, g_steal_pointer(&by_object), id);
    g_hash_table_insert(work->function_ids, by_line, id);
    return GPOINTER_TO_UINT(id);
}

static char *guess_module(const struct process_work *work, const char *function)
{
    const char *known = g_hash_table_lookup(work->modules, function);

    if (known)
        return g_strdup(known);
    return *function ? g_strconcat("jit_", function, NULL) : g_strdup("(unknown module)");
}

/* With no `module`, it goes by its function. */
static void count(struct replay *replay, struct pending *pending, const char *module)
{
    const struct process_work *work = pending->launch.process->work;
    g_autofree char *guess = module ? NULL : guess_module(work, pending->function);
    struct launch launch = pending->launch;

    launch.module = module ? module : guess;
    launch.guessed = !module && !g_hash_table_contains(work->modules, pending->function);
    if (!pending->is_counted)
        EMIT(replay, launch, &launch);
    pending->is_counted = true;
}

/* Their executions will not be seen. */
void launches_pause(struct replay *replay, const struct process *process)
{
    for (GList *link = process->work->waiting.head; link; link = link->next)
        count(replay, link->data, NULL);
}

static void give_up_oldest(struct replay *replay, struct process_work *work)
{
    g_autofree struct pending *oldest = g_queue_pop_head(&work->waiting);

    count(replay, oldest, NULL);
    replay->unseen_executions += !work->had_executions; /* or else it was merely still queued */
}

void launches_begin(struct replay *replay, struct open_span *launch, struct open_span *dispatch,
                    uint64_t time)
{
    struct process_work *work = launch->thread->process->work;
    const char *function = dispatch ? dispatch->name : "";
    size_t size = strlen(function) + 1;
    struct pending *pending = g_malloc0(sizeof(*pending) + size);

    pending->launch =
        (struct launch){.process = launch->thread->process,
                        .time = dispatch && !dispatch->flow_out ? dispatch->begin : time,
                        .function = pending->function,
                        .callers = dispatch ? dispatch->callers : NULL,
                        .is_eager = dispatch && (dispatch->is_eager ||
                                                 stack_has_mark(dispatch->callers, MARK_PRIMITIVE)),
                        .tid = launch->thread->tid,
                        .function_id = dispatch ? dispatch->function_id : 0,
                        .window = launch->thread->process->windows[GROUP_LAUNCH]};
    work->launching_tid = launch->thread->tid;
    work->last_launch_at = pending->launch.time;
    pending->run_id = launch->key;
    pending->flow = launch->launch_id = ++replay->last_flow;
    memcpy(pending->function, function, size);
    /* A span can start only one arrow. */
    (dispatch && !dispatch->flow_out ? dispatch : launch)->flow_out = pending->flow;

    if (work->waiting.length == MAX_WAITING)
        give_up_oldest(replay, work);
    g_queue_push_tail(&work->waiting, pending);
}

void launches_rekey(struct open_span *launch, uint64_t key)
{
    for (GList *link = launch->thread->process->work->waiting.tail; link; link = link->prev) {
        struct pending *pending = link->data;

        if (pending->flow == launch->launch_id) {
            pending->run_id = launch->key = key;
            return;
        }
    }
}

static struct pending *take_waiting(struct process_work *work, uint64_t run_id)
{
    for (GList *link = work->waiting.head; link; link = link->next) {
        struct pending *pending = link->data;

        if (pending->run_id == run_id) {
            g_queue_delete_link(&work->waiting, link);
            return pending;
        }
    }
    return NULL;
}

static const struct pending *find_started(const struct process_work *work,
                                          const struct open_span *execution)
{
    for (GList *link = work->started.tail; link; link = link->prev) {
        const struct pending *pending = link->data;

        if (pending->run_id == execution->key && pending->first_device != execution->device)
            return pending;
    }
    return NULL;
}

const struct stack *launches_callers(const struct process *process, const char *module)
{
    return g_hash_table_lookup(process->work->callers, module);
}

char *launches_module_of(const struct thread *thread, const struct stack **callers)
{
    const struct pending *next = g_queue_peek_head(&thread->process->work->waiting);

    for (guint i = thread->work->open->len; i-- > 0;) {
        const struct open_span *open = thread->work->open->pdata[i];

        if (open->kind != SPAN_EXECUTION && open->kind != SPAN_DISPATCH)
            continue;
        *callers = open->callers;
        return open->kind == SPAN_EXECUTION ? g_strdup(open->name)
                                            : guess_module(thread->process->work, open->name);
    }
    /* XLA's own thread allocates for a launch just before it executes it. */
    if (!next || thread->runs_python)
        return NULL;
    *callers = next->launch.callers;
    return guess_module(thread->process->work, next->function);
}

/* In a loop that runs ahead, a window can have executions and none of their launches. */
static bool repeats_on_another_device(struct process_work *work, const struct open_span *execution)
{
    struct recent_execution *recent = &work->recent[execution->key % RECENT_EXECUTIONS];
    bool repeats = recent->run_id == execution->key + 1 && recent->device != execution->device;

    *recent = (struct recent_execution){execution->key + 1, execution->device};
    return repeats;
}

void launches_execute(struct replay *replay, struct open_span *execution)
{
    struct process_work *work = execution->thread->process->work;
    struct pending *first = take_waiting(work, execution->key);
    const struct pending *pending = first ? first : find_started(work, execution);

    if (!*execution->name) {
        g_free(execution->name);
        execution->name = g_strdup("(unknown module)");
        replay->unnamed_executions++;
    }
    execution->is_repeat = repeats_on_another_device(work, execution);
    work->had_executions = true;
    work->had_cpu_executions |= execution->group == GROUP_LAUNCH;
    execution->flow_in = pending ? pending->flow : 0;
    execution->callers = pending ? pending->launch.callers : NULL;
    execution->launched_at = pending ? pending->launch.time : 0;
    if (!first)
        return;
    count(replay, first, execution->name);
    if (*first->function)
        insert_within(work->modules, MAX_FUNCTIONS, g_strdup(first->function),
                      g_strdup(execution->name));
    insert_within(work->callers, MAX_FUNCTIONS, g_strdup(execution->name),
                  (void *)execution->callers);
    if (execution->group == GROUP_GPU_LAUNCH)
        launch_lines_learn(execution);
    first->first_device = execution->device;
    if (work->started.length == MAX_STARTED)
        g_free(g_queue_pop_head(&work->started));
    g_queue_push_tail(&work->started, first);
}

/* Work whose launch was not seen was queued before the probes went on, but not before work that is
 * done already. */
void launches_complete(struct replay *replay, const struct process *process, uint64_t launched_at,
                       const char *module, struct stretch work)
{
    const struct window *windows = process->work->windows; /* either of two may go on first */
    uint64_t probed_since = MAX(windows[GROUP_LAUNCH].since, windows[GROUP_GPU_LAUNCH].since);
    struct completion completion = {
        .process = process,
        .module = module,
        .launched_at = launched_at ? launched_at : MAX(probed_since, process->work->done_launch_at),
        .done_at = work.end,
        .busy_ns = elapsed(work.begin, work.end)};

    process->work->done_launch_at = MAX(process->work->done_launch_at, completion.launched_at);
    EMIT(replay, completion, &completion);
}

/* Where no execution was ever seen, the launches' own times are all that there is. */
void launches_cut(struct replay *replay, const struct process *process, uint64_t time)
{
    struct process_work *work = process->work;
    struct completion rest = {.process = process,
                              .launched_at =
                                  MAX(work->done_launch_at + 1, work->windows[GROUP_LAUNCH].since),
                              .done_at = time,
                              .is_unseen = true};

    if (work->had_executions && work->last_launch_at > work->done_launch_at)
        EMIT(replay, completion, &rest);
    work->done_launch_at = work->last_launch_at;
}

/* One that is soon over is of no interest. */
void launches_notice_running(struct replay *replay, const struct process *process,
                             const char *module)
{
    struct process_work *work = process->work;
    uint64_t now = replay->timeline->end;

    if (work->had_executions || work->has_early_notice || !work->windows[GROUP_LAUNCH].opened_at)
        return;
    work->early_op_at = work->early_op_at ? work->early_op_at : now;
    work->has_early_notice = now > work->early_op_at + LONG_EXECUTION_NS;
    if (work->has_early_notice)
        replay_notice(replay, now, "execution_begun_before module",
                      "an execution of %s was begun before the recording: its ops are sampled, but "
                      "it is in no count or step",
                      module);
}

/* A launch whose input failed never starts. */
void launches_fail(struct replay *replay, struct process *process, const struct record *record)
{
    g_autofree struct pending *pending = take_waiting(process->work, record->span.key);

    if (!pending)
        return;
    launches_complete(replay, process, pending->launch.time, NULL,
                      (struct stretch){record->time, record->time});
    count(replay, pending, NULL);
    replay_mark(replay, process, "Process", "a launch failed before it ran", record->time,
                record->time);
}

/* What comes before the first reading was counted from some time before the capture began. */
void launches_take_counted(struct replay *replay, const struct record *record)
{
    struct process *process = processes_find(replay, record->launches.pid);
    uint64_t gap_ns =
        elapsed(process->work->gap_at_reading, windows_gap_ns(process, GROUP_LAUNCH, record->time));
    struct counted_launches counted = {.process = process,
                                       .modules = record->strings,
                                       .module_count = record->string_count,
                                       .count = MIN(record->launches.count, UINT32_MAX),
                                       .program = record->launches.program,
                                       .is_partial = record->launches.is_partial,
                                       .time = record->time,
                                       .length_ns = elapsed(process->read_at, record->time),
                                       .gap_ns = gap_ns};

    if (process->readings == 0 || process->work->has_lost_readings)
        return;
    if (counted.module_count == 0)
        process->nameless_launches += gap_ns ? counted.count : 0;
    else
        EMIT(replay, counted, &counted);
}

void launches_take_reading(struct replay *replay, const struct record *record)
{
    struct process *process = processes_find(replay, record->reading.pid);
    struct process_work *work = process->work;

    uint64_t gap_ns = windows_gap_ns(process, GROUP_LAUNCH, record->time);
    if (process->readings++ == 0 || work->has_lost_readings) {
        work->gap_at_first_reading += elapsed(work->gap_at_reading, gap_ns);
        process->counted_since = record->time;
    }
    work->gap_at_reading = gap_ns;
    process->has_missed_readings |= work->has_lost_readings;
    work->has_lost_readings = false;
    process->read_at = record->time;
    process->is_fully_counted = record->reading.is_last;
}

void launches_flush(struct replay *replay, struct process *process)
{
    struct process_work *work = process->work;
    uint64_t gap_ns = windows_gap_ns(process, GROUP_LAUNCH, replay->timeline->end);

    while (work->waiting.length > 0)
        give_up_oldest(replay, work);
    g_queue_clear_full(&work->started, g_free);

    process->uncounted_gap_ns =
        work->gap_at_first_reading +
        (process->is_fully_counted ? 0 : elapsed(work->gap_at_reading, gap_ns));
    if (process->nameless_launches)
        replay_notice(replay, replay->timeline->end, "unnamed_launches count pid",
                      "%" G_GUINT64_FORMAT
                      " of process %u's launches were of executables that it freed "
                      "before their names could be read, and may be in no count",
                      process->nameless_launches, process->pid);
}
