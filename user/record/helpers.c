#include "record/helpers.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "helper/connection.h"
#include "helper/injector.h"
#include "record/helper_status.h"
#include "target/process.h"

#define TICK_US 10000
#define SEARCH_INTERVAL (100 * NS_PER_MS)
#define LOAD_PATIENCE (5 * NS_PER_SECOND)
#define START_PATIENCE (20 * NS_PER_SECOND) /* CUPTI can take 15 s on a busy GPU */
#define STOP_PATIENCE (5 * NS_PER_SECOND)
#define PLUGIN_STOP_PATIENCE (30 * NS_PER_SECOND) /* it has yet to put its last piece together */
#define BATCH_SIZE (1U << 20)

enum phase {
    WAITING,
    LOADING,
    CONNECTED,
    OVER
};

struct link {
    /* Under the lock. */
    struct loader_target target;
    struct connection_request offered;
    struct process_counts *counts;
    bool withdrawn;
    atomic_bool ready;

    struct connection_request request; /* as offered at the last tick */
    enum phase phase;
    uint64_t phase_since;
    uint64_t searched_at;
    struct connection *connection;
    unsigned modules_asked_for;
    bool plugin_asked_for;
    bool plugin_was_refused;
    bool told_of_nvtx_tool;
    enum helper_status status;
    uint64_t dropped;
};

struct helpers {
    struct helper_options options;
    struct drain *drain;
    GThread *thread;
    atomic_bool stopping;
    GMutex lock;
    GPtrArray *links; /* only the thread removes any */
    uint8_t *batch;
    bool device_seen;
};

static void enter(struct link *link, enum phase phase)
{
    link->phase = phase;
    link->phase_since = clock_now();
}

static void give_up(struct helpers *helpers, struct link *link, const char *cause)
{
    drain_notice(helpers->drain, "helper_failed what pid - cause", "the %s of process %d %s: %s",
                 helpers->options.gpu ? "GPU activity and HLO" : "HLO", link->target.pid,
                 link->phase == CONNECTED ? "stopped being recorded" : "cannot be recorded", cause);
    enter(link, OVER);
}

static bool was_asked_for(const struct helpers *helpers, pid_t pid)
{
    for (size_t i = 0; helpers->options.pids && i < helpers->options.pids->len; i++)
        if (g_array_index(helpers->options.pids, pid_t, i) == pid)
            return true;
    return false;
}

static struct connection_request make_request(const struct helpers *helpers,
                                              const struct facts *facts)
{
    struct connection_request request = {.wants_gpu = helpers->options.gpu &&
                                                      !helpers->options.prefers_plugin,
                                         .keeps_cupti = helpers->options.keeps_cupti};

    EACH_FRAMEWORK (id, code)
        frameworks[id]->code->ask_for_modules(facts, &request);
    EACH_FRAMEWORK (id, devices)
        frameworks[id]->devices->ask_for_work(facts, &request);
    if (helpers->options.keeps_graphs)
        request.plugin.evict_graphs = 0;
    if (helpers->options.prefers_plugin) /* its profiler hands over the modules too */
        request.xla[HELPER_GPU_XLA] = (struct helper_xla){0};
    return request;
}

/* A child that is about to exec, as for ptxas, still has its parent's descriptors. A command's
 * parent is jitscope, which has just opened this one. */
static bool is_inherited(pid_t pid, int fd)
{
    struct process_status status;
    struct stat own;
    struct stat parents;
    auto_close int other = process_read_status(pid, &status) && status.parent != getpid()
                               ? process_open_memfd(status.parent, HELPER_CHANNEL_NAME, O_RDONLY)
                               : -1;

    return other >= 0 && fstat(fd, &own) == 0 && fstat(other, &parents) == 0 &&
           own.st_ino == parents.st_ino;
}

/* Returns whether the process has a helper, ready or not. */
static bool look_for_helper(struct helpers *helpers, struct link *link)
{
    int fd = process_open_memfd(link->target.pid, HELPER_CHANNEL_NAME, O_RDWR);
    g_autoptr(GError) error = NULL;

    link->searched_at = clock_now();
    if (fd >= 0 && (is_inherited(link->target.pid, fd) || process_has_exited(link->target.pid)))
        close(fd);
    else if (fd >= 0 && (link->connection = connection_open(fd, &link->request, &error)))
        enter(link, CONNECTED);
    else if (error)
        give_up(helpers, link, error->message);
    return fd >= 0;
}

/* A forked data loader has jaxlib and CUDA mapped too, but never launches anything. */
static void wait_for_need(struct helpers *helpers, struct link *link)
{
    bool has_use =
        link->request.has_modules || (link->request.has_driver && link->request.wants_gpu);
    bool is_wanted =
        link->request.plugin_is_in_use ||
        (has_use && (link->counts->launches > 0 || was_asked_for(helpers, link->target.pid)));
    g_autoptr(GError) error = NULL;

    if (!is_wanted &&
        (!link->request.has_driver || clock_now() < link->searched_at + SEARCH_INTERVAL))
        return;
    if (look_for_helper(helpers, link) || !is_wanted)
        return;
    if (inject_helper(link->target.pid, &error))
        enter(link, LOADING);
    else
        give_up(helpers, link,
                process_has_exited(link->target.pid) ? "it exited first" : error->message);
}

static void await_loading(struct helpers *helpers, struct link *link)
{
    g_autofree char *refusal =
        look_for_helper(helpers, link) ? NULL : inject_read_refusal(link->target.pid);
    g_autofree char *cause =
        refusal ? g_strconcat("its loader refused the helper: ", refusal, NULL) : NULL;

    if (link->phase != LOADING)
        return;
    if (process_has_exited(link->target.pid))
        give_up(helpers, link, "it exited while the helper was being loaded");
    else if (cause)
        give_up(helpers, link, cause);
    else if (clock_now() > link->phase_since + LOAD_PATIENCE)
        give_up(helpers, link,
                "the helper did not start in time (its loader may be busy, or it may not start "
                "threads)");
}

static void report_status(struct helpers *helpers, struct link *link)
{
    const struct helper_channel *channel = link->connection->channel;
    enum helper_status status = (enum helper_status)channel->status;

    if (status == link->status || status == HELPER_STARTING || status == HELPER_NO_CUDA)
        return;
    link->status = status;
    helpers->device_seen = true;
    link->counts->cupti_is_on =
        status == HELPER_TRACING || (status == HELPER_PLUGIN_TRACING && link->request.has_driver);
    helper_status_tell(helpers->drain, link->target.pid, status, channel,
                       helpers->options.keeps_cupti);
}

/* While the drain's queue is full, the helper drops and counts. */
static void pass_on(struct helpers *helpers, struct link *link, bool is_last)
{
    ssize_t size = 1;

    for (size_t passed = 0;
         size > 0 && passed < HELPER_RING_SIZE && (is_last || drain_has_room(helpers->drain));
         passed += (size_t)size) {
        size = connection_read(link->connection, helpers->batch, BATCH_SIZE);
        if (size > 0)
            drain_helper(helpers->drain, link->target.pid, helpers->batch, (size_t)size);
    }
    if (size < 0) {
        give_up(helpers, link, "its helper's shared memory is corrupt");
        return;
    }

    uint64_t dropped =
        connection_has_begun(link->connection) ? link->connection->channel->dropped : 0;
    if (dropped > link->dropped)
        drain_record(
            helpers->drain,
            &(struct record){RECORD_GPU_LOSS, .loss = {MIN(dropped - link->dropped, UINT32_MAX)}});
    link->dropped = dropped;
}

static void ask_for_modules(const struct helpers *helpers, struct link *link)
{
    unsigned modules = link->counts->modules + 1 + (link->request.xla[HELPER_GPU_XLA].manager != 0);

    /* The helper makes a last fetch unasked, and would not answer after it. */
    if (modules != link->modules_asked_for && !link->connection->channel->stopping &&
        !connection_has_ended(link->connection))
        connection_ask_for_hlo(link->connection, &link->request);
    link->modules_asked_for = modules;
}

static const char *explain_unused_plugin(const struct link *link)
{
    if (!link->connection->channel->knows_pjrt)
        return "it has the helper of an older jitscope, which stays until the job restarts";
    return link->status != HELPER_NO_CUDA && link->status < HELPER_PLUGIN_TRACING
               ? "it started CUDA before its plugin, so only CUPTI is used (give --plugin-profiler)"
               : NULL;
}

static void ask_for_plugin(const struct helpers *helpers, struct link *link)
{
    if (!link->request.plugin_is_in_use || link->plugin_was_refused)
        return;

    const char *cause = explain_unused_plugin(link);
    if (cause)
        helper_status_tell_plugin_failure(helpers->drain, link->target.pid, cause);
    else if (!link->plugin_asked_for)
        connection_ask_for_plugin(link->connection, &link->request);
    link->plugin_was_refused = cause;
    link->plugin_asked_for = !cause;
}

static void report_nvtx_tool(const struct helpers *helpers, struct link *link)
{
    if (link->told_of_nvtx_tool || link->status != HELPER_TRACING ||
        !link->connection->channel->xla_has_nvtx_tool)
        return;
    link->told_of_nvtx_tool = true;
    drain_notice(helpers->drain, "nvtx_tool pid",
                 "process %d has NVTX_INJECTION64_PATH set, so XLA names its ops to that tool and "
                 "not to the helper. Only kernels whose launches were probed have a module and an "
                 "op (unset it, or give --exact)",
                 link->target.pid);
}

static void serve(struct helpers *helpers, struct link *link)
{
    ask_for_plugin(helpers, link);
    ask_for_modules(helpers, link);
    if (connection_has_begun(link->connection))
        report_status(helpers, link);
    else if (clock_now() > link->phase_since + START_PATIENCE)
        give_up(helpers, link, "its helper does not answer (the job may be stopped)");
    report_nvtx_tool(helpers, link);
    if (link->phase == CONNECTED)
        pass_on(helpers, link, false);
}

static bool is_ready(struct link *link)
{
    bool expects_status =
        (link->request.wants_gpu && link->request.has_driver) || link->plugin_asked_for;

    if (link->phase != CONNECTED || clock_now() > link->phase_since + START_PATIENCE)
        return link->phase != LOADING;
    return connection_has_begun(link->connection) &&
           (!link->counts->cupti_is_on || link->counts->driver_is_unprobed) &&
           (!expects_status || link->status != HELPER_NO_CUDA);
}

static void free_link(void *data)
{
    struct link *link = data;

    connection_close(link->connection);
    process_counts_release(link->counts);
    g_free(link);
}

static void close_link(struct helpers *helpers, struct link *link)
{
    if (link->phase == LOADING)
        give_up(helpers, link, "it or the recording ended while the helper was being loaded");
    if (link->phase == CONNECTED && connection_has_begun(link->connection))
        report_status(helpers, link);
    if (link->phase == CONNECTED && link->status == HELPER_TRACING &&
        link->connection->channel->graphs == HELPER_GRAPHS_HAVE_COLLECTIVES)
        drain_notice(helpers->drain, "graphs_kept pid",
                     "process %d's CUDA graphs were not built again, because its XLA_FLAGS put "
                     "collectives into them, or name a file",
                     link->target.pid);
    if (link->phase == CONNECTED)
        pass_on(helpers, link, true);
    if (link->phase == CONNECTED && link->status == HELPER_TRACING &&
        !connection_has_ended(link->connection))
        drain_record(helpers->drain,
                     &(struct record){.type = RECORD_GPU_TRACING,
                                      .gpu_tracing = {.pid = (uint64_t)link->target.pid,
                                                      .state = GPU_TRACING_CUT}});
    if (link->phase == CONNECTED &&
        link->connection->channel->hlo_request != link->connection->channel->hlo_answered)
        drain_notice(helpers->drain, "hlo_not_fetched pid",
                     "the HLO of process %d's latest modules was not fetched: it exited first, or "
                     "is running jax.profiler",
                     link->target.pid);
    drain_helper(helpers->drain, link->target.pid, NULL, 0);
}

/* Returns whether the link is done with. */
static bool advance(struct helpers *helpers, struct link *link, uint64_t stopped_at)
{
    g_mutex_lock(&helpers->lock);
    link->request = link->offered;
    bool done = link->withdrawn;
    g_mutex_unlock(&helpers->lock);

    link->request.plugin_is_in_use |=
        link->request.pjrt.get_table && link->counts->plugin_is_in_use;
    helpers->device_seen |=
        (link->request.has_driver && link->request.wants_gpu) || link->request.plugin_is_in_use;
    if (link->phase == WAITING && !done && !stopped_at)
        wait_for_need(helpers, link);
    else if (link->phase == LOADING)
        await_loading(helpers, link);
    if (link->phase == CONNECTED && !done)
        serve(helpers, link);
    if (link->phase == OVER)
        g_clear_pointer(&link->connection, connection_close);
    link->ready = is_ready(link);
    if (stopped_at && link->phase == CONNECTED && !connection_has_ended(link->connection) &&
        !process_has_exited(link->target.pid)) {
        connection_ask_to_stop(link->connection);
        if (clock_now() <
            stopped_at + (link->plugin_asked_for ? PLUGIN_STOP_PATIENCE : STOP_PATIENCE))
            return false;
        give_up(helpers, link, "its helper did not hand over the last of it in time");
    }
    if (done || stopped_at)
        close_link(helpers, link);
    return done || stopped_at;
}

static void *run(void *data)
{
    struct helpers *helpers = data;

    for (uint64_t stopped_at = 0;; g_usleep(TICK_US)) {
        if (helpers->stopping && !stopped_at)
            stopped_at = clock_now();
        g_mutex_lock(&helpers->lock);
        for (guint i = 0; i < helpers->links->len;) {
            struct link *link = helpers->links->pdata[i];

            g_mutex_unlock(&helpers->lock);
            bool done = advance(helpers, link, stopped_at);
            g_mutex_lock(&helpers->lock);
            if (done)
                g_ptr_array_remove_index(helpers->links, i);
            else
                i++;
        }

        bool is_empty = helpers->links->len == 0;
        g_mutex_unlock(&helpers->lock);
        if (stopped_at && is_empty)
            return NULL;
    }
}

struct helpers *helpers_new(const struct helper_options *options, struct drain *drain)
{
    if (!options->hlo)
        return NULL;

    struct helpers *helpers = g_new0(struct helpers, 1);
    helpers->options = *options;
    helpers->drain = drain;
    helpers->links = g_ptr_array_new_with_free_func(free_link);
    helpers->batch = g_malloc(BATCH_SIZE);
    g_mutex_init(&helpers->lock);
    helpers->thread = g_thread_new("helpers", run, helpers);
    return helpers;
}

static struct link *find_link(const struct helpers *helpers, const struct loader_target *target)
{
    for (size_t i = 0; i < helpers->links->len; i++) {
        struct link *link = helpers->links->pdata[i];

        if (link->target.pid == target->pid && link->target.program == target->program)
            return link;
    }
    return NULL;
}

void helpers_offer(struct helpers *helpers, const struct loader_target *target,
                   const struct facts *facts)
{
    struct connection_request request =
        helpers ? make_request(helpers, facts) : (struct connection_request){0};

    if (!helpers || (!request.has_modules && !request.has_driver && !request.pjrt.get_table))
        return;
    g_mutex_lock(&helpers->lock);

    struct link *link = find_link(helpers, target);
    if (!link) {
        link = g_new0(struct link, 1);
        link->target = *target;
        link->counts = g_atomic_rc_box_acquire(facts->counts);
        g_ptr_array_add(helpers->links, link);
    }
    link->offered = request;
    g_mutex_unlock(&helpers->lock);
}

void helpers_withdraw(struct helpers *helpers, const struct loader_target *target)
{
    if (!helpers)
        return;
    g_mutex_lock(&helpers->lock);

    struct link *link = find_link(helpers, target);
    if (link)
        link->withdrawn = true;
    g_mutex_unlock(&helpers->lock);
}

bool helpers_are_ready(struct helpers *helpers)
{
    bool ready = true;

    if (!helpers)
        return true;
    g_mutex_lock(&helpers->lock);
    for (size_t i = 0; i < helpers->links->len; i++)
        ready &= ((struct link *)helpers->links->pdata[i])->ready;
    g_mutex_unlock(&helpers->lock);
    return ready;
}

void helpers_finish(struct helpers *helpers)
{
    if (!helpers)
        return;
    helpers->stopping = true;
    g_thread_join(helpers->thread);
    if (helpers->options.gpu && !helpers->device_seen)
        drain_notice(helpers->drain, "no_cuda", "there is no GPU activity, because no target %s",
                     helpers->options.prefers_plugin
                         ? "ran JAX on a PJRT plugin, which --plugin-profiler needs"
                         : "loaded CUDA, or ran JAX on a TPU or another PJRT plugin");
    g_ptr_array_unref(helpers->links);
    g_mutex_clear(&helpers->lock);
    g_free(helpers->batch);
    g_free(helpers);
}
