#include "import/xspace_host.h"

#include <string.h>

#include "import/own_xspace.h"
#include "import/python_names.h"
#include "import/xspace_ops.h"

#define MAX_PENDING 200000 /* runs, and ops whose end has not been seen */
#define DISPATCH_PREFIX "PjitFunction("
#define IGNORED UINT8_MAX

struct host {
    struct xspace *space;
    struct xplane *plane;
    GString *keywords;
    GHashTable *runs;   /* of struct trace_event, by run id and device */
    GHashTable *halves; /* the same, by the id that ties an op to its end */
    struct trace_thread *thread;
    uint64_t awaited_since; /* or 0 */
};

static bool is_listed(const char *name, const char *const *prefixes)
{
    while (*prefixes && !g_str_has_prefix(name, *prefixes))
        prefixes++;
    return *prefixes;
}

/* Nothing but its name tells an annotation of the runtime's from the user's. One that is not known
 * here is shown as the user's, unless it lies inside one that is. */
static bool is_runtimes(const char *name)
{
    static GRegex *names;

    if (g_once_init_enter(&names))
        g_once_init_leave(
            &names,
            g_regex_new(
                "^(Wait for (donation|usage) holds|DevicePut|batched_(device_put|copy)|BatchedCopy|"
                "Allocate[A-Z]|(Xla)?Linearize$|MapDmaBuffer|BlockHostUntil|(xla|tsl|tpu|ifrt|jax):"
                ":|"
                "\\w*(Pj[Rr]t|Tfrt|Tpu|Thunk|Executable|Py[A-Z])\\w*::)|::Await$",
                G_REGEX_RAW, 0, NULL));
    return g_regex_match(names, name, 0, NULL);
}

static uint8_t find_kind(const char *name)
{
    static const char *const compiles[] = {"backend_compile", "XLA compile", "XLA load from cache",
                                           "torch.compile", NULL};

    if (*name == '$')
        return EVENT_PYTHON;
    if (g_str_has_prefix(name, DISPATCH_PREFIX))
        return EVENT_DISPATCH;
    if (strstr(name, "GpuExecutable::ExecuteThunks"))
        return EVENT_EXECUTION;
    if (strstr(name, "Executable::Execute") && !strstr(name, "::ExecutePrepare"))
        return EVENT_LAUNCH;
    if (is_listed(name, compiles))
        return EVENT_COMPILE;
    if (g_str_equal(name, "MemoryAllocation") || g_str_equal(name, "MemoryDeallocation"))
        return EVENT_ALLOCATOR;
    if (g_str_has_prefix(name, "ThreadpoolListener::"))
        return IGNORED;
    return is_runtimes(name) ? EVENT_RUNTIME : EVENT_RANGE;
}

static void learn_type(struct trace *trace, struct xtype *type)
{
    static const char *const waits[] = {"np.asarray(jax.Array)", "ArrayImpl._value",
                                        "BlockHostUntil", NULL};
    const char *name = type->name;
    struct trace_event probe = {.is_wait =
                                    is_listed(name, waits) || g_str_has_suffix(name, "::Await"),
                                .wait = WAIT_RESULT};

    python_names_find_wait(name, &probe);
    type->is_known = true;
    type->kind = find_kind(name);
    type->is_wait = probe.is_wait;
    type->wait = probe.wait;
    type->short_name = name;
    if (type->kind == EVENT_DISPATCH) {
        name += strlen(DISPATCH_PREFIX);
        type->short_name = trace_sized_text(trace, name, MAX(strlen(name), 1) - 1);
    }
}

static void add_to_run(struct host *host, const struct trace_event *op)
{
    void *key = GSIZE_TO_POINTER(op->key << 32 | op->stream);
    struct trace_event *run = op->has_key ? VALUE_OF(struct trace_event, host->runs, key) : NULL;

    if (run)
        *run = (struct trace_event){.begin = run->end ? MIN(run->begin, op->begin) : op->begin,
                                    .end = MAX(run->end, op->end + 1),
                                    .process = op->process,
                                    .name = op->op->module,
                                    .key = op->key,
                                    .stream = op->stream,
                                    .kind = EVENT_EXECUTION,
                                    .has_key = true};
}

static void add_op(struct host *host, const struct trace_event *op)
{
    trace_add(host->space->trace, op, NULL, 0);
    add_to_run(host, op);
}

static void flush(struct host *host, GHashTable *pending)
{
    EACH_VALUE (const struct trace_event, event, pending) {
        if (event->op)
            add_op(host, event);
        else if (event->kind == EVENT_EXECUTION)
            trace_add(host->space->trace, event, NULL, 0);
    }
    g_hash_table_remove_all(pending);
}

/* An op that hands its work to a pool ends at a second event, which may be on any thread. */
static void join_halves(struct host *host, uint64_t id, const struct trace_event *half)
{
    const struct trace_event *other = g_hash_table_lookup(host->halves, GSIZE_TO_POINTER(id));
    struct trace_event op = half->op || !other ? *half : *other;

    if (!other) {
        g_hash_table_insert(host->halves, GSIZE_TO_POINTER(id), g_memdup2(half, sizeof(*half)));
        return;
    }
    op.end = MAX(op.end, (half->op ? other : half)->begin);
    if (op.op)
        add_op(host, &op);
    g_hash_table_remove(host->halves, GSIZE_TO_POINTER(id));
}

/* Where jitscope's own probes had gaps, the ops that it drew are estimates, and have no tf_op. */
static void take_op(struct host *host, const struct xevent *own, struct trace_event *event)
{
    event->kind = EVENT_XLA_OP;
    event->op = xspace_op_of_event(host->space, own);
    if (!event->op || (host->space->is_own && !xstats_has(&own->stats, STAT_tf_op)))
        return;
    if (xstats_has(&own->stats, STAT__p))
        join_halves(host, xstats_number(&own->stats, STAT__p), event);
    else
        add_op(host, event);
    if (g_hash_table_size(host->halves) >= MAX_PENDING)
        flush(host, host->halves);
    if (g_hash_table_size(host->runs) >= MAX_PENDING)
        flush(host, host->runs);
}

/* A wait may be two short events, at its begin and at its end. */
static bool take_await(struct host *host, const struct xstats *stats, struct trace_event *event)
{
    if (xstats_has(stats, STAT__p)) {
        host->awaited_since = event->begin;
        return false;
    }
    if (xstats_has(stats, STAT__c) && host->awaited_since)
        event->begin = MIN(host->awaited_since, event->begin);
    host->awaited_since = 0;
    return true;
}

/* Returns whether it is of use. */
static bool fill_in(struct host *host, const struct xevent *own, struct trace_event *event)
{
    const struct xstats *stats = &own->stats;
    struct trace *trace = host->space->trace;

    switch (event->kind) {
    case EVENT_PYTHON:
        event->thread->has_python = event->thread->runs_python = true;
        if (event->name[1] == 'p' && g_str_has_suffix(event->name, " stop_trace"))
            event->process->stopped_at = event->begin;
        return true;
    case EVENT_DISPATCH:
        return event->thread->runs_python = true;
    case EVENT_LAUNCH:
        event->detail = trace_text(trace, xstats_text(stats, STAT_name));
        return true;
    case EVENT_EXECUTION:
        event->name = trace_text(trace, xstats_text(stats, STAT_module_name));
        event->stream = (uint32_t)event->thread->own_id;
        return true;
    case EVENT_ALLOCATOR:
        event->name = trace_text(trace, xstats_text(stats, STAT_allocator_name));
        event->bytes = xstats_number(stats, STAT_bytes_allocated);
        event->key = event->bytes + xstats_number(stats, STAT_bytes_available);
        event->thread = NULL;
        return *event->name;
    case EVENT_RUNTIME:
        return !event->is_wait || take_await(host, stats, event);
    case EVENT_RANGE:
        event->bytes = xevent_list_keywords(host->plane, host->keywords);
        return true;
    default:
        return event->kind != IGNORED;
    }
}

static void take_event(struct host *host, const struct xline *line, const struct xevent *own)
{
    struct xspace *space = host->space;
    const struct xstats *stats = &own->stats;
    struct trace_event event = xevent_times(space, line, own);

    if (!own->type->is_known)
        learn_type(space->trace, own->type);
    event.thread = host->thread;
    event.name = own->type->short_name;
    event.kind = own->type->kind;
    event.is_wait = own->type->is_wait;
    event.wait = own->type->wait;
    event.has_key = xstats_has(stats, STAT_run_id);
    event.key = (uint32_t)xstats_number(stats, STAT_run_id);
    event.stream = (uint32_t)xstats_number(stats, STAT_device_ordinal);
    g_string_truncate(host->keywords, 0);
    if (space->only_devices && !xstats_has(stats, STAT_correlation_id))
        return;
    if (xstats_has(stats, STAT_correlation_id)) {
        event.kind = EVENT_CALL;
        event.key = xstats_number(stats, STAT_correlation_id);
    } else if (xstats_has(stats, STAT_hlo_op)) {
        take_op(host, own, &event);
        return;
    } else if (g_str_has_prefix(event.name, "end: ") && xstats_has(stats, STAT__c)) {
        join_halves(host, xstats_number(stats, STAT__c), &event);
        return;
    } else if (space->is_own && event.kind == EVENT_RANGE &&
               (xstats_has(stats, STAT_device_ordinal) || xstats_has(stats, STAT_queued_for_gpu))) {
        event.kind = EVENT_EXECUTION;
        event.stream = event.has_key ? event.stream : (uint32_t)line->id;
        event.thread = event.has_key ? NULL : event.thread;
    } else if (!fill_in(host, own, &event)) {
        return;
    }
    event.has_key &= event.kind != EVENT_RANGE;
    trace_add(space->trace, &event, host->keywords->str, host->keywords->len);
}

/* "NAME/ID", and in jitscope's own export of several processes "[PID] NAME/ID". */
static void name_thread(struct trace *trace, struct trace_thread *thread, const char *name)
{
    const char *slash = strrchr(name, '/');

    thread->name = slash ? trace_sized_text(trace, name, (size_t)(slash - name)) : name;
    thread->runs_python |= g_str_has_prefix(name, "python") || g_str_has_prefix(name, "main/");
}

void xspace_read_host(struct xspace *space, struct xplane *plane)
{
    g_autoptr(GString) keywords = g_string_new(NULL);
    g_autoptr(GHashTable) runs = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) halves = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct host host = {
        .space = space, .plane = plane, .keywords = keywords, .runs = runs, .halves = halves};
    struct xline line;

    for (struct xbytes rest = xplane_bytes(plane); xline_next(plane, &rest, &line);) {
        if (!(host.thread = trace_thread(space->trace, space->process, line.id)))
            continue;
        name_thread(space->trace, host.thread, line.name);
        host.awaited_since = 0;
        for (struct xevent event; xevent_next(plane, &line, &event);)
            take_event(&host, &line, &event);
    }
    flush(&host, halves);
    flush(&host, runs);
}

void xspace_read_gaps(struct xspace *space, struct xplane *plane)
{
    struct xline line;

    for (struct xbytes rest = xplane_bytes(plane); xline_next(plane, &rest, &line);) {
        bool is_count = g_str_has_suffix(line.name, LAUNCH_TOTALS_LINE);
        bool of_launches = g_str_has_suffix(line.name, "Gaps in launches");

        if (!is_count && !of_launches && !g_str_has_suffix(line.name, "Gaps in annotations"))
            continue;
        for (struct xevent own; xevent_next(plane, &line, &own);) {
            struct trace_event event = xevent_times(space, &line, &own);

            event.kind = is_count ? EVENT_COUNT : EVENT_GAP;
            event.name = own.type->name;
            event.key = is_count      ? xstats_number(&own.stats, STAT_launches)
                        : of_launches ? GROUP_LAUNCH
                                      : GROUP_ANNOTATION;
            trace_add(space->trace, &event, NULL, 0);
        }
    }
}
