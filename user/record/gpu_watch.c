#include "record/gpu_watch.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/text.h"
#include "nvml/reader.h"
#include "target/maps.h"
#include "target/namespaces.h"

#define DRIVER "libcuda.so*"
#define INTERVAL (500 * NS_PER_MS)
#define BACKGROUND_PACE 10
#define REST_FOR_WORK 100 /* times the reader's CPU time */
#define LONGEST_INTERVAL (30 * NS_PER_SECOND)
#define SILENT_AFTER (2 * NS_PER_SECOND)
#define MAX_MESSAGES 1024 /* in one round */

struct watched_gpu {
    struct nvml_message latest; /* reading; its type is 0 before the first */
    uint64_t owed_ns;           /* the rounds since a request that it has not answered */
    bool is_asked;
    bool is_unreachable;
};

/* One run of the reader. */
struct session {
    struct nvml_reader *reader;
    bool has_started;
    size_t gpu_count;
    struct watched_gpu gpus[NVML_MAX_GPUS];
    uint64_t age_ns; /* in rounds, so that it stands still while jitscope is stopped */
    uint64_t cpu_ns;
    bool has_matched; /* NVML has listed a target */
};

struct gpu_watch {
    struct drain *drain;
    bool is_background;
    bool has_host_pids;
    int wake_up;
    GThread *thread; /* from the first offer on */
    uint64_t round;

    GMutex lock;       /* for the rest */
    GHashTable *users; /* a target's pid to a bit for each GPU that it uses */
    pid_t reader_pid;
    bool is_finishing;
};

#define HOLD_LOCK(watch)                                                                           \
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&(watch)->lock)

static bool lists(const struct nvml_message *reading, pid_t pid)
{
    for (size_t i = 0; i < reading->user_count; i++)
        if (reading->users[i] == (uint32_t)pid)
            return true;
    return false;
}

/* A GPU that fails lists nobody, and then its users stay as they were. */
static void match_users(struct gpu_watch *watch, struct session *session,
                        const struct nvml_message *reading)
{
    HOLD_LOCK(watch);
    uint64_t bit = UINT64_C(1) << reading->index;
    void *pid;

    EACH_PAIR (&pid, uint64_t, gpus, watch->users) {
        if (lists(reading, GPOINTER_TO_INT(pid)))
            *gpus |= bit;
        else if (reading->lists_users && !(reading->faults & GPU_FAULT_LOST))
            *gpus &= ~bit;
        session->has_matched |= *gpus != 0;
    }
}

/* In a PID namespace, NVML may give the host's pids. The agent has several users' jobs, and shows
 * none of them a GPU that may be another's. */
static bool is_presumed(const struct gpu_watch *watch, const struct session *session, size_t index)
{
    const struct nvml_message *reading = &session->gpus[index].latest;

    return !watch->is_background && !session->has_matched && session->age_ns && reading->type &&
           (!reading->lists_users || (!watch->has_host_pids && reading->user_count));
}

/* Writes the record for each target that uses the GPU, or for the first if that is only presumed.
 */
static void write_for_users(struct gpu_watch *watch, size_t index, bool presumed,
                            struct record *record)
{
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(pid_t));
    pid_t first = G_MAXINT;
    void *pid;

    g_mutex_lock(&watch->lock);
    EACH_PAIR (&pid, const uint64_t, gpus, watch->users) {
        first = MIN(first, GPOINTER_TO_INT(pid));
        if (*gpus >> index & 1)
            g_array_append_vals(pids, &(pid_t){GPOINTER_TO_INT(pid)}, 1);
    }
    g_mutex_unlock(&watch->lock);
    if (presumed && first != G_MAXINT)
        g_array_append_val(pids, first);
    EACH_ITEM (const pid_t, user, pids) {
        record->fields[0] = (uint64_t)*user;
        drain_record(watch->drain, record);
    }
}

static void write_state(struct gpu_watch *watch, const struct session *session, size_t index)
{
    const struct watched_gpu *gpu = &session->gpus[index];
    const char *strings[] = {gpu->latest.name, gpu->latest.uuid};
    struct record record = {.type = RECORD_GPU_STATE,
                            .gpu_state = {.index = index,
                                          .round = watch->round,
                                          .is_presumed = is_presumed(watch, session, index),
                                          .silent_ns = gpu->owed_ns,
                                          .faults = gpu->latest.faults},
                            .strings = strings,
                            .string_count = G_N_ELEMENTS(strings)};

    if (!gpu->owed_ns)
        memcpy(record.gpu_state.gauges, gpu->latest.gauges, sizeof(gpu->latest.gauges));
    write_for_users(watch, index, record.gpu_state.is_presumed, &record);
}

static void take_message(struct gpu_watch *watch, struct session *session,
                         const struct nvml_message *message)
{
    struct watched_gpu *gpu = &session->gpus[message->index];

    if (message->type == NVML_SAYS_STARTED) {
        session->has_started = true;
        session->gpu_count = MIN(message->code, NVML_MAX_GPUS);
    } else if (message->type == NVML_SAYS_UNREACHABLE) {
        gpu->is_unreachable = true;
        drain_notice(watch->drain, "gpu_unreachable gpu cause",
                     "NVML cannot reach GPU %u, so its health and its users are not known: %s",
                     message->index, message->name);
    } else if (message->type == NVML_SAYS_READING && gpu->is_asked) {
        *gpu = (struct watched_gpu){.latest = *message};
        match_users(watch, session, message);
        write_state(watch, session, message->index);
    } else if (message->type == NVML_SAYS_XID) {
        write_for_users(
            watch, message->index, is_presumed(watch, session, message->index),
            &(struct record){.type = RECORD_GPU_XID,
                             .gpu_xid = {.index = message->index, .code = message->code}});
    }
}

static void report_silence(struct gpu_watch *watch, const struct session *session)
{
    if (!session->has_started && session->age_ns >= SILENT_AFTER)
        drain_notice(watch->drain, "nvml_slow_start",
                     "NVML has not started after %s, so the GPUs' health is not recorded until it "
                     "does. If `nvidia-smi` hangs too, a GPU or the driver is stuck",
                     DURATION(SILENT_AFTER));
    for (unsigned i = 0; i < session->gpu_count; i++) {
        const struct watched_gpu *gpu = &session->gpus[i];

        if (gpu->is_unreachable || gpu->owed_ns < SILENT_AFTER)
            continue;
        write_state(watch, session, i);
        drain_notice(watch->drain, "nvml_silent gpu",
                     "NVML did not answer about GPU %u for %s or more, so its readings have a gap",
                     i, DURATION(SILENT_AFTER));
    }
}

/* Starting NVML is paid for once, and does not slow the rounds. */
static uint64_t choose_interval(const struct gpu_watch *watch, struct session *session)
{
    uint64_t cpu_ns = nvml_reader_cpu_ns(session->reader);
    uint64_t work_ns = session->cpu_ns ? elapsed(session->cpu_ns, cpu_ns) : 0;
    uint64_t pace = watch->is_background && session->has_started ? BACKGROUND_PACE : 1;

    for (size_t i = 0; i < session->gpu_count; i++)
        session->cpu_ns = session->gpus[i].latest.type ? cpu_ns : session->cpu_ns;
    return MIN(MAX(INTERVAL, work_ns * REST_FOR_WORK) * pace, LONGEST_INTERVAL);
}

/* `socket` may be -1, and so may the time. Returns false once the watch is finishing. */
static bool await(struct gpu_watch *watch, int socket, int milliseconds)
{
    struct pollfd files[] = {{.fd = watch->wake_up, .events = POLLIN},
                             {.fd = socket, .events = POLLIN}};

    poll(files, G_N_ELEMENTS(files), milliseconds);

    HOLD_LOCK(watch);
    if (files[0].revents && !watch->is_finishing) /* that wake-up is for each wait to come */
        eventfd_read(watch->wake_up, &(eventfd_t){0});
    return !watch->is_finishing;
}

static bool run_round(struct gpu_watch *watch, struct session *session, GError **error)
{
    uint64_t interval = choose_interval(watch, session);
    uint64_t end = clock_now() + interval;
    struct nvml_message message;

    watch->round++;
    for (size_t i = 0; i < NVML_MAX_GPUS; i++)
        session->gpus[i].is_asked = true;
    nvml_reader_ask(session->reader);
    for (size_t count = 0; clock_now() < end;) {
        int socket = count < MAX_MESSAGES ? nvml_reader_socket(session->reader) : -1;
        bool goes_on = await(watch, socket, (int)(elapsed(clock_now(), end) / NS_PER_MS) + 1);

        for (; count < MAX_MESSAGES && nvml_reader_receive(session->reader, &message, error);
             count++)
            take_message(watch, session, &message);
        if (!goes_on || *error)
            return false;
    }
    session->age_ns += interval;
    for (size_t i = 0; i < session->gpu_count; i++)
        session->gpus[i].owed_ns += session->gpus[i].is_asked ? interval : 0;
    report_silence(watch, session);
    return true;
}

static bool has_users(struct gpu_watch *watch)
{
    HOLD_LOCK(watch);
    return !watch->is_finishing && g_hash_table_size(watch->users) > 0;
}

static void set_reader_pid(struct gpu_watch *watch, pid_t pid)
{
    HOLD_LOCK(watch);
    watch->reader_pid = pid;
}

/* The reader keeps the GPUs open, which would stop anyone from resetting them between jobs. */
static void run_session(struct gpu_watch *watch)
{
    g_autofree struct session *session = g_new0(struct session, 1);
    g_autoptr(GError) error = NULL;

    if ((session->reader = nvml_reader_start(&error))) {
        set_reader_pid(watch, nvml_reader_pid(session->reader));
        while (has_users(watch) && run_round(watch, session, &error))
            continue;
        nvml_reader_stop(session->reader);
        set_reader_pid(watch, 0);
    }
    if (!error)
        return;
    drain_notice(watch->drain, "no_nvml - cause",
                 "the GPUs' use, clocks and errors are %s recorded: %s (JITSCOPE_NVML may name "
                 "NVML's library)",
                 session->has_started ? "no longer" : "not", error->message);
    while (has_users(watch))
        await(watch, -1, -1);
}

static void *run(void *context)
{
    struct gpu_watch *watch = context;

    while (await(watch, -1, -1))
        while (has_users(watch))
            run_session(watch);
    return NULL;
}

struct gpu_watch *gpu_watch_new(struct drain *drain, bool is_background)
{
    int wake_up = nvml_is_wanted() ? eventfd(0, EFD_CLOEXEC) : -1;

    if (wake_up < 0)
        return NULL;

    struct gpu_watch *watch =
        NEW(struct gpu_watch, .drain = drain, .is_background = is_background, .wake_up = wake_up,
            .has_host_pids = namespace_of(getpid(), NAMESPACE_PID) == NAMESPACE_INITIAL,
            .users = g_hash_table_new_full(NULL, NULL, NULL, g_free));
    g_mutex_init(&watch->lock);
    return watch;
}

void gpu_watch_free(struct gpu_watch *watch)
{
    if (!watch)
        return;
    g_mutex_lock(&watch->lock);
    watch->is_finishing = true;
    g_mutex_unlock(&watch->lock);
    eventfd_write(watch->wake_up, 1);
    g_clear_pointer(&watch->thread, g_thread_join);
    close(watch->wake_up);
    g_hash_table_unref(watch->users);
    g_mutex_clear(&watch->lock);
    g_free(watch);
}

void gpu_watch_offer(struct gpu_watch *watch, pid_t pid, const GPtrArray *mappings)
{
    if (!watch || !maps_find(mappings, DRIVER))
        return;

    HOLD_LOCK(watch);
    if (pid == watch->reader_pid) /* NVML may map the driver too */
        return;
    value_or_zeros(watch->users, GINT_TO_POINTER(pid), sizeof(uint64_t));
    if (!watch->thread)
        watch->thread = g_thread_new("gpus", run, watch);
    eventfd_write(watch->wake_up, 1);
}

void gpu_watch_withdraw(struct gpu_watch *watch, pid_t pid)
{
    if (!watch)
        return;

    HOLD_LOCK(watch);
    if (g_hash_table_remove(watch->users, GINT_TO_POINTER(pid)))
        eventfd_write(watch->wake_up, 1);
}
