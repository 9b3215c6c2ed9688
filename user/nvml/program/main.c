/* The program that reads NVML for jitscope. Its argument is the library.
 *
 * Any call of NVML may hang. So each GPU has a thread of its own, and the main thread makes no such
 * call: it passes on requests, and ends the program when jitscope has gone. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/capability.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "nvml_abi.h"
#include "nvml_protocol.h"

#define EVENT_WAIT_MS 5000
#define EVENT_REST_US 20000 /* bounds a storm of events */

#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
#define LOOK_UP(name, ...) *(void **)&nvml.name = dlsym(library, #name);
#define CALL(name, ...) (nvml.name ? nvml.name(__VA_ARGS__) : STATUS_FUNCTION_NOT_FOUND)

static struct {
    NVML_FUNCTIONS(DECLARE)
} nvml;

static const char *(*describe_status)(int status);

static struct gpu {
    gpu_handle handle;
    sem_t request;
} gpus[NVML_MAX_GPUS];

static void tell(const struct nvml_message *message)
{
    if (TEMP_FAILURE_RETRY(send(NVML_SOCKET, message, sizeof(*message), MSG_NOSIGNAL)) < 0)
        _exit(0);
}

static void tell_cause(enum nvml_message_type type, uint32_t index, const char *cause)
{
    struct nvml_message message = {.type = type, .index = index};

    snprintf(message.name, sizeof(message.name), "%s", cause);
    tell(&message);
}

static _Noreturn void give_up(const char *cause)
{
    tell_cause(NVML_SAYS_FAILED, 0, cause);
    _exit(1);
}

static bool succeeds(struct nvml_message *message, int status)
{
    message->faults |= status == STATUS_GPU_IS_LOST      ? GPU_FAULT_LOST
                       : status == STATUS_RESET_REQUIRED ? GPU_FAULT_NEEDS_RESET
                                                         : 0;
    return status == 0;
}

#define READ(gauge, value, ...)                                                                    \
    (message->gauges[gauge] = succeeds(message, CALL(__VA_ARGS__)) ? (uint64_t)(value) + 1 : 0)

static void read_gauges(gpu_handle gpu, struct nvml_message *message)
{
    struct utilization use = {0};
    unsigned long long wide = 0;
    unsigned value = 0;

    READ(GAUGE_USE, use.gpu, nvmlDeviceGetUtilizationRates, gpu, &use);
    READ(GAUGE_CLOCK, value, nvmlDeviceGetClockInfo, gpu, CLOCK_OF_CORES, &value);
    READ(GAUGE_SLOWDOWNS, wide, nvmlDeviceGetCurrentClocksEventReasons, gpu, &wide);
    if (!message->gauges[GAUGE_SLOWDOWNS]) /* its name in older drivers */
        READ(GAUGE_SLOWDOWNS, wide, nvmlDeviceGetCurrentClocksThrottleReasons, gpu, &wide);
    READ(GAUGE_MAX_CLOCK, value, nvmlDeviceGetMaxClockInfo, gpu, CLOCK_OF_CORES, &value);
    READ(GAUGE_POWER, value, nvmlDeviceGetPowerUsage, gpu, &value);
    READ(GAUGE_POWER_LIMIT, value, nvmlDeviceGetEnforcedPowerLimit, gpu, &value);
    READ(GAUGE_DEFAULT_POWER_LIMIT, value, nvmlDeviceGetPowerManagementDefaultLimit, gpu, &value);
    READ(GAUGE_TEMPERATURE, value, nvmlDeviceGetTemperature, gpu, SENSOR_OF_DIE, &value);
    READ(GAUGE_CORRECTED, wide, nvmlDeviceGetTotalEccErrors, gpu, ERRORS_CORRECTED,
         SINCE_DRIVER_LOAD, &wide);
    READ(GAUGE_UNCORRECTED, wide, nvmlDeviceGetTotalEccErrors, gpu, ERRORS_UNCORRECTED,
         SINCE_DRIVER_LOAD, &wide);
}

static void read_remapping(gpu_handle gpu, struct nvml_message *message)
{
    unsigned corrected, uncorrected, is_pending, has_failed = 0;
    int status =
        CALL(nvmlDeviceGetRemappedRows, gpu, &corrected, &uncorrected, &is_pending, &has_failed);

    if (succeeds(message, status) && has_failed)
        message->faults |= GPU_FAULT_REMAPPING;
}

static void read_users(gpu_handle gpu, struct nvml_message *message)
{
    struct gpu_user users[NVML_MAX_USERS] = {0};
    unsigned count = NVML_MAX_USERS;

    message->lists_users =
        succeeds(message, CALL(nvmlDeviceGetComputeRunningProcesses_v3, gpu, &count, users)) &&
        count <= NVML_MAX_USERS;
    for (; message->lists_users && message->user_count < count; message->user_count++)
        message->users[message->user_count] = users[message->user_count].pid;
}

static void *read_gpu(void *context)
{
    struct gpu *gpu = context;
    struct nvml_message blank = {.type = NVML_SAYS_READING, .index = (uint32_t)(gpu - gpus)};

    CALL(nvmlDeviceGetName, gpu->handle, blank.name, NVML_TEXT_SIZE);
    CALL(nvmlDeviceGetUUID, gpu->handle, blank.uuid, NVML_TEXT_SIZE);
    while (TEMP_FAILURE_RETRY(sem_wait(&gpu->request)) == 0) {
        struct nvml_message message = blank;

        read_users(gpu->handle, &message);
        read_gauges(gpu->handle, &message);
        read_remapping(gpu->handle, &message);
        while (sem_trywait(&gpu->request) == 0) /* this answers those that came meanwhile */
            continue;
        tell(&message);
    }
    return NULL;
}

static void pass_on_events(event_set events)
{
    for (;; usleep(EVENT_REST_US)) {
        struct gpu_event event = {0};
        int status = CALL(nvmlEventSetWait_v2, events, &event, EVENT_WAIT_MS);

        if (status != 0 && status != STATUS_TIMEOUT)
            sleep(1);
        for (uint32_t i = 0; status == 0 && event.type == EVENT_XID && i < NVML_MAX_GPUS; i++)
            if (event.gpu && gpus[i].handle == event.gpu)
                tell(&(struct nvml_message){.type = NVML_SAYS_XID, .index = i, .code = event.data});
    }
}

static unsigned start_nvml(const char *path)
{
    void *library = dlopen(path, RTLD_LAZY);
    unsigned count = 0;

    if (!library)
        give_up(dlerror());
    NVML_FUNCTIONS(LOOK_UP)
    *(void **)&describe_status = dlsym(library, "nvmlErrorString");
    if (!describe_status || !nvml.nvmlInit_v2)
        give_up("the library is not NVML");

    int status = nvml.nvmlInit_v2();
    if (status != 0 || (status = CALL(nvmlDeviceGetCount_v2, &count)) != 0)
        give_up(describe_status(status));
    return count < NVML_MAX_GPUS ? count : NVML_MAX_GPUS;
}

static void *run(void *path)
{
    unsigned count = start_nvml(path);
    event_set events = NULL;
    bool has_events = CALL(nvmlEventSetCreate, &events) == 0;
    pthread_t thread;

    tell(&(struct nvml_message){.type = NVML_SAYS_STARTED, .code = count});
    for (unsigned i = 0; i < count; i++) {
        int status = CALL(nvmlDeviceGetHandleByIndex_v2, i, &gpus[i].handle);

        if (status != 0)
            tell_cause(NVML_SAYS_UNREACHABLE, i, describe_status(status));
        else if (pthread_create(&thread, NULL, read_gpu, &gpus[i]) != 0)
            give_up("no thread could be started");
        else if (has_events)
            CALL(nvmlDeviceRegisterEvents, gpus[i].handle, EVENT_XID, events);
    }
    if (has_events)
        pass_on_events(events);
    return NULL;
}

static bool drop_privileges(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[2] = {0};

    if (getpriority(PRIO_PROCESS, 0) < 0)
        setpriority(PRIO_PROCESS, 0, 0);
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && syscall(SYS_capset, &header, none) == 0;
}

int main(int count, char **words)
{
    pthread_t thread;
    char request;

    prctl(PR_SET_NAME, NVML_READER_NAME);
    if (count != 2 || !drop_privileges())
        give_up("its reader could not drop its privileges");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (size_t i = 0; i < NVML_MAX_GPUS; i++)
        sem_init(&gpus[i].request, 0, 0);
    if (pthread_create(&thread, NULL, run, words[1]) != 0)
        give_up("no thread could be started");
    while (TEMP_FAILURE_RETRY(read(NVML_SOCKET, &request, 1)) > 0)
        for (size_t i = 0; i < NVML_MAX_GPUS; i++)
            sem_post(&gpus[i].request);
    _exit(0);
}
