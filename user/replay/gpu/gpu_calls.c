/* Ties a GPU's work to the driver call that queued it, and so to an op and a module. */
#include "replay/gpu/gpu_calls.h"

#include <string.h>

#include "base/bounded.h"
#include "base/clock.h"
#include "model/program_ops.h"
#include "model/scopes.h"
#include "replay/gpu/eager_kernels.h"
#include "replay/gpu/gpu_collectives.h"
#include "replay/gpu/gpu_devices.h"
#include "replay/gpu/gpu_idle.h"
#include "replay/gpu/launch_lines.h"
#include "replay/processes.h"
#include "replay/spans/launches.h"
#include "replay/threads/thread_activity.h"

/* Correlation ids count up, so the latest calls can be kept by their low bits. */
#define FIRST_CALL_SLOTS 1024
#define MAX_CALL_SLOTS (1U << 18)
#define MAX_NODES 1000000
#define CLOCK_ERROR NS_PER_MS /* CUPTI interpolates the times of a GPU's work */
#define GRAPH_OP "command_buffer"
#define UNKNOWN_OP "(unknown op)"

struct call {
    uint32_t correlation;
    bool has_work;
    uint64_t flow; /* 0 if the slot is empty */
    uint64_t begin;
    bool launches_graph;
    struct launcher launcher;
    struct collective_call collective;
};

struct gpu_calls {
    GArray *calls;
    uint64_t call_count;
    GHashTable *nodes; /* a graph node's id to the struct launcher that made it */
    bool has_wrong_correlations;
    struct completion latest; /* has yet to be handed over */
    uint64_t first_call_at;
    uint64_t last_launch_at;
    uint64_t last_done_launch_at; /* of those whose work has come */
    GHashTable *plain_ops;        /* those that no fetched module describes */

    /* The last answer, since one launch has many kernels. */
    struct launcher asked;
    struct program *program;
};

static struct gpu_calls *calls_of(struct process *process)
{
    if (!process->work->gpu_calls)
        process->work->gpu_calls =
            NEW(struct gpu_calls,
                .calls = g_array_set_size(g_array_new(false, true, sizeof(struct call)),
                                          FIRST_CALL_SLOTS),
                .nodes = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                .plain_ops = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL));
    return process->work->gpu_calls;
}

void gpu_calls_free(struct gpu_calls *calls)
{
    if (!calls)
        return;
    g_array_unref(calls->calls);
    g_hash_table_unref(calls->nodes);
    g_hash_table_unref(calls->plain_ops);
    g_free(calls);
}

static struct call *slot_of(const struct gpu_calls *calls, uint64_t correlation)
{
    return &g_array_index(calls->calls, struct call, correlation % calls->calls->len);
}

static void keep_call(struct gpu_calls *calls, const struct call *call)
{
    guint size = calls->calls->len;

    if (++calls->call_count > size / 64 && slot_of(calls, call->correlation)->flow &&
        size < MAX_CALL_SLOTS) {
        g_array_set_size(calls->calls, 2 * size);
        memcpy(&g_array_index(calls->calls, struct call, size), calls->calls->data,
               size * sizeof(*call));
    }
    *slot_of(calls, call->correlation) = *call;
}

/* A late span goes among the thread's others if it fits, where xprof can find its step. */
static void draw_late(struct replay *replay, struct thread *thread, struct span span, bool nests)
{
    bool fits = nests && span.begin >= thread->work->called_at &&
                !thread_activity_has_edge(thread, span.begin, span.end);

    span.thread = thread;
    span.lane = fits ? 0 : 1 + take_lane(thread->work->lane_ends, span.begin, span.end);
    EMIT(replay, span, &span);
}

/* XLA's own word for the call, where the helper has it, and otherwise what the probes saw. */
static struct launcher find_launcher(const struct replay *replay, const struct thread *thread,
                                     uint64_t origin, uint64_t time)
{
    const struct frame *frame = ids_frame(replay->timeline->ids, origin);
    struct launcher probed = thread_activity_at(thread, time).launcher;

    if (!frame || !*frame->file)
        return probed;

    return (struct launcher){
        .module = frame->file,
        .op = *frame->name ? frame->name : NULL,
        .program = frame->line,
        .source = probed.source ? probed.source
                                : launch_lines_deal(thread->process, frame->file, frame->line)};
}

/* XLA has threads of its own for transfers and for each of several devices, and PyTorch for the
 * backward pass. */
static const struct thread *python_thread_behind(struct replay *replay, const struct thread *thread)
{
    const struct thread *latest = g_hash_table_lookup(
        replay->threads, GUINT_TO_POINTER(thread->process->work->launching_tid));

    return thread->dispatches || thread->runs_python || !latest ||
                   latest->process != thread->process
               ? thread
               : latest;
}

/* What XLA's own thread copies may be for any Python thread, such as one that prefetches. */
static const struct source *line_of_transfer(const struct thread *caller,
                                             const struct thread *python, uint64_t time)
{
    struct activity activity = thread_activity_at(python, time).activity;
    bool is_its_own =
        caller == python || activity.cause == IDLE_TRANSFER ||
        (activity.cause == IDLE_DISPATCH && python->process->work->python_threads <= 1);

    return is_its_own && !activity.is_estimate ? activity.source : NULL;
}

/* A copy that takes long holds its thread, so a sample is likely to show whose it is. */
static void take_sample_of_copy(const struct thread *thread, const struct span *call,
                                struct launcher *launcher)
{
    struct moment sampled = thread_activity_sample_within(thread, call->begin, call->end);

    launcher->source = sampled.activity.source ? sampled.activity.source : launcher->source;
    launcher->eager_op = sampled.launcher.eager_op;
}

static void note_time(struct gpu_calls *calls, const struct span *call)
{
    calls->first_call_at = calls->first_call_at ? calls->first_call_at : call->begin;
    if (strstr(call->name, "Launch"))
        calls->last_launch_at = MAX(calls->last_launch_at, call->begin);
}

void gpu_take_call(struct replay *replay, const struct record *record)
{
    const struct frame *frame = ids_frame(replay->timeline->ids, record->call.frame);
    struct span span = {.kind = SPAN_RANGE,
                        .group = GROUP_NONE,
                        .name = frame ? frame->label : "[unknown]",
                        .begin = replay_begin_of(replay, record, record->call.duration),
                        .end = record->time};

    if (span.begin == span.end)
        return;

    struct thread *thread = processes_find_thread(replay, record->call.pid, record->call.tid);
    if (record->type == RECORD_NVTX_RANGE) {
        draw_late(replay, thread, span, false);
        return;
    }

    const struct thread *python = python_thread_behind(replay, thread);
    const struct gpu_device *device = gpu_device(replay, thread->process->pid, record->call.device);
    struct call call = {.correlation = (uint32_t)record->call.correlation,
                        .flow = ++replay->last_flow,
                        .begin = span.begin,
                        .launches_graph = strstr(span.name, "Graph"),
                        .launcher = find_launcher(replay, thread, record->call.origin, span.begin)};
    const struct span_arg args[] = {{"correlation_id", ARG_UINT, .natural = call.flow},
                                    {"device_id", ARG_UINT, .natural = device->number}};

    call.launcher.eager_op = eager_kernels_op_of_call(thread, &span);
    if (!call.launcher.module)
        call.launcher.source = line_of_transfer(thread, python, span.begin);
    if (!call.launcher.module && strstr(span.name, "Memcpy"))
        take_sample_of_copy(thread, &span, &call.launcher);
    call.collective = gpu_collectives_of_launch(thread, &span);
    note_time(calls_of(thread->process), &span);
    idle_take_call(replay, device->work->idle, python, (struct stretch){span.begin, span.end},
                   call.launcher.source);
    replay->gpu_calls++;
    keep_call(calls_of(thread->process), &call);
    span.kind = SPAN_DRIVER;
    span.flow_out = call.flow;
    span.args = args;
    span.arg_count = G_N_ELEMENTS(args);
    draw_late(replay, thread, span, true);
    thread->work->called_at = MAX(thread->work->called_at, span.end);
}

/* A copy of a node is announced as created, and then as cloned. */
void gpu_take_node(struct replay *replay, const struct record *record)
{
    struct thread *thread = processes_find_thread(replay, record->node.pid, record->node.tid);
    GHashTable *nodes = calls_of(thread->process)->nodes;
    const struct launcher *original =
        g_hash_table_lookup(nodes, GSIZE_TO_POINTER(record->node.original));
    struct launcher maker = original ? *original
                            : record->node.original
                                ? (struct launcher){0}
                                : find_launcher(replay, thread, record->node.origin, record->time);

    if (maker.op && record->node.id)
        insert_within(nodes, MAX_NODES, GSIZE_TO_POINTER(record->node.id),
                      g_memdup2(&maker, sizeof(maker)));
    else
        g_hash_table_remove(nodes, GSIZE_TO_POINTER(record->node.id));
}

static const struct op *plain_op(struct replay *replay, struct gpu_calls *calls,
                                 const struct launcher *launcher, const char *name)
{
    struct catalog *catalog = replay->timeline->catalog;
    g_autofree char *key = g_strdup_printf("%p %p %p", (const void *)launcher->module,
                                           (const void *)name, (void *)calls->program);
    struct op *op = g_hash_table_lookup(calls->plain_ops, key);

    if (!op && !catalog_is_full(catalog)) {
        op = catalog_new_op(catalog, launcher->module, name, "", "");
        op->program = calls->program;
        scopes_finish_op(catalog, op);
        g_hash_table_insert(calls->plain_ops, g_steal_pointer(&key), op);
    }
    return op;
}

/* One call launches a whole graph, so there the node has to say which op, or else the kernel's
 * name. */
static void find_op(struct replay *replay, struct gpu_calls *calls, struct launcher launcher,
                    const struct launcher *maker, struct gpu_work *work)
{
    struct catalog *catalog = replay->timeline->catalog;

    if (maker && !launcher.module)
        launcher = *maker;
    work->source = launcher.source;
    replay->has_rebuilt_collectives |= maker && g_str_has_prefix(work->code->name, "nccl");
    if (!launcher.module)
        return;
    if (launcher.module != calls->asked.module || launcher.program != calls->asked.program)
        calls->program = programs_find(replay->timeline->programs, work->process->pid, true,
                                       launcher.module, launcher.program);
    calls->asked = launcher;

    const char *name = maker ? maker->op : work->node ? NULL : launcher.op;
    if (name && g_str_has_prefix(name, GRAPH_OP))
        name = NULL;
    if (calls->program)
        work->op = name ? program_op(calls->program, catalog, name)
                        : program_op_of_kernel(calls->program, catalog, work->code->name);
    work->op_is_known = work->op || (name && *name);
    if (!work->op)
        work->op = plain_op(replay, calls, &launcher, work->op_is_known ? name : UNKNOWN_OP);
}

/* On CUDA 13.0, a second session can give a graph's kernels the ids of other calls. */
static bool fits(const struct call *call, const struct launcher *maker)
{
    return call->launches_graph && (!maker || !maker->module || !call->launcher.module ||
                                    maker->module == call->launcher.module);
}

/* A trace has told the work's op, or only its module. */
static void take_own_op(struct replay *replay, struct gpu_calls *calls, struct launcher launcher,
                        struct gpu_work *work)
{
    const struct op *op = work->op;

    work->op_is_known = true;
    if (op->eager)
        return;

    const struct stack *callers =
        launcher.source || op->sources->len ? NULL : launches_callers(work->process, op->module);
    work->source = callers ? callers->source : launcher.source;
    if (*op->name && !g_str_has_prefix(op->name, GRAPH_OP))
        return;
    work->op = NULL;
    find_op(
        replay, calls,
        (struct launcher){.module = op->module, .program = op->program_id, .source = work->source},
        NULL, work);
}

static void hand_over_latest(struct replay *replay, const struct gpu_calls *calls)
{
    if (calls->latest.done_at)
        EMIT(replay, completion, &calls->latest);
}

/* Nothing is known of the work that was queued before CUPTI started, or was unfinished when it
 * stopped, and so of the lengths of the steps that wait for that. */
void gpu_calls_finish(struct replay *replay, struct gpu_calls *calls)
{
    const struct process *process = calls ? calls->latest.process : NULL;

    if (!process)
        return;
    hand_over_latest(replay, calls);
    if (process->is_imported)
        return;
    EMIT(replay, completion,
         (&(struct completion){
             .process = process, .done_at = calls->first_call_at, .is_unseen = true}));
    if (calls->last_launch_at > calls->last_done_launch_at)
        EMIT(replay, completion,
             (&(struct completion){.process = process,
                                   .launched_at = calls->last_done_launch_at + 1,
                                   .done_at = UINT64_MAX,
                                   .is_unseen = true}));
}

/* A step lasts until the work that it launched is done. One launch's work mostly comes together. */
static void complete(struct replay *replay, struct gpu_calls *calls, const struct gpu_work *work,
                     uint64_t launched_at)
{
    if (launched_at != calls->latest.launched_at || !calls->latest.process) {
        hand_over_latest(replay, calls);
        calls->latest = (struct completion){.process = work->process, .launched_at = launched_at};
    }
    calls->latest.done_at = MAX(calls->latest.done_at, work->end);
    calls->last_done_launch_at = MAX(calls->last_done_launch_at, launched_at);
}

struct collective_call gpu_find_origin(struct replay *replay, struct process *process,
                                       uint64_t correlation, struct gpu_work *work)
{
    struct gpu_calls *calls = calls_of(process);
    struct call *call = slot_of(calls, correlation);
    const struct launcher *maker =
        work->node ? g_hash_table_lookup(calls->nodes, GSIZE_TO_POINTER(work->node)) : NULL;
    bool found = call->flow && call->correlation == (uint32_t)correlation;

    if (work->node && found && !fits(call, maker))
        calls->has_wrong_correlations = true;

    /* Its time may be what is wrong, so this says nothing of other work. */
    bool is_too_early = found && work->end + CLOCK_ERROR < call->begin;
    if (work->node && (calls->has_wrong_correlations || is_too_early || (!found && maker))) {
        replay->wrong_correlations++;
        found = false;
    }
    if (found) {
        work->correlation = call->flow;
        work->is_first = !call->has_work;
        call->has_work = true;
    }

    struct launcher launcher = found ? call->launcher : (struct launcher){0};
    if (work->op)
        take_own_op(replay, calls, launcher, work);
    else if (work->kind == GPU_COPY && launcher.eager_op)
        work->op_is_known = (work->op = launcher.eager_op);
    else if (launcher.module || !eager_kernels_give_op(replay, process, launcher.eager_op, work))
        find_op(replay, calls, launcher, maker, work);
    process->queues_eager_ops |= work->op && work->op->eager;
    if (process->is_imported ? (found ? work->op != NULL : calls->call_count == 0)
                             : found && !launcher.module && process->queues_eager_ops)
        complete(replay, calls, work, found ? call->begin : 0);
    return found ? call->collective : (struct collective_call){0};
}
