/* The helper's ways in, and its main thread, which sleeps until a recorder asks for a session. */
#include <pthread.h>
#include <stdlib.h>

#include "helper.h"

#define EXPORTED __attribute__((visibility("default")))
#define WORK_INTERVAL (100 * MILLISECOND)
#define WAIT_INTERVAL (500 * MILLISECOND)    /* for another profiler to finish */
#define RETRY_INTERVAL (30000 * MILLISECOND) /* the agent has one session for good */
#define EXIT_PATIENCE_SECONDS 5

EXPORTED void jitscope_helper_start(void);
EXPORTED int InitializeInjection(void);

/* Held while the helper works, and for good once the process exits. */
static pthread_mutex_t work_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool started;
static bool in_session;
static bool uses_plugin; /* its profiler, in place of CUPTI */
static bool exiting;
static unsigned session;
static uint64_t next_hlo_at;
static uint64_t tried_at; /* to start CUPTI */

/* The last fetch needs no request: the recorder may not have come to a new module yet. */
static void send_hlo(bool is_last)
{
    unsigned request = channel->hlo_request;
    uint64_t began = boot_time();

    if (!is_last && ((request == channel->hlo_answered && !hlo_may_be_new) || began < next_hlo_at))
        return;
    if (hlo_send_new())
        channel->hlo_answered = request;
    /* XLA can only hand over all its modules at once, so this takes at most 2% of a core. */
    next_hlo_at = began + 50 * (boot_time() - began);
}

static void end_session(void)
{
    cupti_stop();
    pieces_end();
    if (channel_has_recorder())
        send_hlo(true);
    channel_end();
    in_session = false;
    channel->session_ended = session;
}

/* Destructors must not run under the helper's feet, and the last kernels should not be lost. */
static void at_exit(void)
{
    struct timespec limit;

    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += EXIT_PATIENCE_SECONDS;
    if (!channel || exiting || pthread_mutex_timedlock(&work_lock, &limit) != 0)
        return;
    exiting = true;
    if (in_session)
        end_session();
}

static void start_cupti(bool is_inside_cuda_start)
{
    static bool registered;
    enum helper_status status = (enum helper_status)channel->status;
    uint64_t since = boot_time() - tried_at;
    bool is_due = status == HELPER_NO_CUDA ||
                  (helper_is_waiting(status) && since >= WAIT_INTERVAL) ||
                  (status == HELPER_CUPTI_FAILED && since >= RETRY_INTERVAL);

    cupti_keep_annotations_on();
    if (!channel->wants_gpu || !is_due || !open_loaded_driver())
        return;
    if (status == HELPER_NO_CUDA)
        channel->status = HELPER_STARTING;
    cupti_start(is_inside_cuda_start);
    tried_at = boot_time();
    if (!registered) /* again, so that it runs before CUPTI's own */
        registered = atexit(at_exit) == 0;
}

static void run_plugin_profiler(void)
{
    static bool registered;

    pieces_advance();
    if (!registered &&
        channel->status == HELPER_PLUGIN_TRACING) /* to run before the tracer's own */
        registered = atexit(at_exit) == 0;
}

static void trace(bool is_inside_cuda_start)
{
    uint64_t get_table = __atomic_load_n(&channel->pjrt.get_table, __ATOMIC_ACQUIRE);

    if (!uses_plugin && get_table && channel->status == HELPER_NO_CUDA && !is_inside_cuda_start) {
        uses_plugin = true;
        pieces_begin(get_table);
    }
    if (uses_plugin)
        run_plugin_profiler();
    else
        start_cupti(is_inside_cuda_start);
}

static void work(bool is_inside_cuda_start)
{
    if (in_session &&
        (channel->stopping || channel->session != session || !channel_has_recorder())) {
        bool may_finalize = !channel->keeps_cupti;

        if (channel->session == session) { /* an older jitscope would not overwrite them */
            channel->plugin = (struct helper_plugin){0};
            channel->pjrt = (struct helper_pjrt){0};
            channel->keeps_cupti = false;
        }
        end_session();
        pthread_mutex_unlock(&work_lock);
        cupti_detach(may_finalize, session);
        pthread_mutex_lock(&work_lock);
    }
    if (!in_session && channel->session != session && channel_has_recorder()) {
        session = channel->session;
        in_session = true;
        uses_plugin = false;
        next_hlo_at = 0;
        channel->status = HELPER_NO_CUDA;
        channel->graphs = HELPER_GRAPHS_KEPT;
        channel_begin();
        hlo_begin();
        channel->session_begun = session;
    }
    if (in_session)
        trace(is_inside_cuda_start);
}

static void serve(void)
{
    for (;;) {
        unsigned bell = channel->bell;

        pthread_mutex_lock(&work_lock);
        work(false);
        if (in_session)
            send_hlo(false);

        uint64_t interval = in_session ? WORK_INTERVAL : 0;
        pthread_mutex_unlock(&work_lock);
        channel_wait(bell, interval);
    }
}

/* A forked child has none of the parent's threads, and must not write into its channel. */
static void in_child(void)
{
    channel_forget();
    cupti_forget();
    plugin_forget();
    pieces_forget();
    work_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    started = false;
    in_session = false;
    session = 0;
}

static bool open_once(void)
{
    static bool registered;

    if (atomic_exchange(&started, true) || !channel_open())
        return false;
    if (!registered)
        registered = pthread_atfork(NULL, NULL, in_child) == 0 && atexit(at_exit) == 0;
    return true;
}

void jitscope_helper_start(void)
{
    if (open_once())
        start_thread(serve);
}

/* CUDA calls this from inside its own start, if CUDA_INJECTION64_PATH names this library. Another
 * thread that called CUPTI now would wait for this one. */
int InitializeInjection(void)
{
    if (!open_once())
        return 1;
    for (uint64_t end = boot_time() + RECORDER_PATIENCE;
         getenv(HELPER_WAIT_VARIABLE) && !channel->session && boot_time() < end;)
        nap();
    pthread_mutex_lock(&work_lock);
    work(true);
    pthread_mutex_unlock(&work_lock);
    start_thread(serve);
    return 1;
}
