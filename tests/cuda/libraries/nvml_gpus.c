/* With nvml.c, an NVML that has GPUs. Each is a line of NAME=NUMBER words in the file that has the
 * library's path and ".txt", which is read at every call. README.md lists the names. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <dlfcn.h>
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UTILIZATION nvmlUtilization_t
#define GPU_USER nvmlProcessInfo_t
#define GPU_EVENT nvmlEventData_t
#include "capture_format.h"
#include "nvml/program/nvml_abi.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define MAX_GPUS_HERE 8
#define LINE_SIZE 512

#define SAME(ours, theirs) _Static_assert((long long)(ours) == (long long)(theirs), #ours)
#define SAME_FIELD(ours, field, theirs, their_field)                                               \
    SAME(offsetof(struct ours, field), offsetof(theirs, their_field));                             \
    SAME(sizeof(((struct ours *)0)->field), sizeof(((theirs *)0)->their_field));                   \
    SAME(sizeof(struct ours), sizeof(theirs))
#define SAME_TYPE(name, ...)                                                                       \
    _Static_assert(_Generic(name, nvmlReturn_t(*)(__VA_ARGS__) : 1, default : 0), #name);

NVML_FUNCTIONS(SAME_TYPE)
SAME(STATUS_GPU_IS_LOST, NVML_ERROR_GPU_IS_LOST);
SAME(STATUS_RESET_REQUIRED, NVML_ERROR_RESET_REQUIRED);
SAME(STATUS_TIMEOUT, NVML_ERROR_TIMEOUT);
SAME(STATUS_FUNCTION_NOT_FOUND, NVML_ERROR_FUNCTION_NOT_FOUND);
SAME(CLOCK_OF_CORES, NVML_CLOCK_SM);
SAME(SENSOR_OF_DIE, NVML_TEMPERATURE_GPU);
SAME(ERRORS_CORRECTED, NVML_MEMORY_ERROR_TYPE_CORRECTED);
SAME(ERRORS_UNCORRECTED, NVML_MEMORY_ERROR_TYPE_UNCORRECTED);
SAME(SINCE_DRIVER_LOAD, NVML_VOLATILE_ECC);
SAME(EVENT_XID, nvmlEventTypeXidCriticalError);
SAME(SLOWDOWN_POWER_CAP, nvmlClocksEventReasonSwPowerCap);
SAME(SLOWDOWN_HARDWARE, nvmlClocksThrottleReasonHwSlowdown);
SAME(SLOWDOWN_SOFTWARE_THERMAL, nvmlClocksEventReasonSwThermalSlowdown);
SAME(SLOWDOWN_HARDWARE_THERMAL, nvmlClocksThrottleReasonHwThermalSlowdown);
SAME(SLOWDOWN_POWER_BRAKE, nvmlClocksThrottleReasonHwPowerBrakeSlowdown);
SAME_FIELD(utilization, gpu, nvmlUtilization_t, gpu);
SAME_FIELD(gpu_user, pid, nvmlProcessInfo_t, pid);
SAME_FIELD(gpu_event, type, nvmlEventData_t, eventType);
SAME_FIELD(gpu_event, data, nvmlEventData_t, eventData);
SAME(offsetof(struct gpu_event, gpu), offsetof(nvmlEventData_t, device));

static struct nvmlDevice_st {
    _Atomic bool is_registered;
    unsigned long long reported_xid;
} gpus[MAX_GPUS_HERE];

/* The line begins with a space. */
static bool read_line(nvmlDevice_t gpu, char line[LINE_SIZE])
{
    char path[4096];
    Dl_info library;

    dladdr(gpus, &library);
    snprintf(path, sizeof(path), "%s.txt", library.dli_fname);

    FILE *file = fopen(path, "re");
    bool is_there = file;

    line[0] = ' ';
    for (long i = 0; is_there && i <= gpu - gpus; i++)
        is_there = fgets(line + 1, LINE_SIZE - 1, file);
    if (file)
        fclose(file);
    return is_there;
}

static unsigned long long setting(nvmlDevice_t gpu, const char *name, unsigned long long otherwise)
{
    char line[LINE_SIZE];
    char key[32];

    snprintf(key, sizeof(key), " %s=", name);

    const char *found = read_line(gpu, line) ? strstr(line, key) : NULL;
    return found ? strtoull(found + strlen(key), NULL, 0) : otherwise;
}

static nvmlReturn_t answer(nvmlDevice_t gpu)
{
    while (setting(gpu, "hangs", 0))
        usleep(50000);
    if (setting(gpu, "crashes", 0))
        _exit(1);
    return (nvmlReturn_t)setting(gpu, "status", NVML_SUCCESS);
}

/* The value is written even if the call fails, so that a caller who ignores that is caught. */
#define GIVE(place, name, otherwise) (*(place) = setting(gpu, name, otherwise), answer(gpu))

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count)
{
    char line[LINE_SIZE];

    for (*count = 0; *count < MAX_GPUS_HERE && read_line(&gpus[*count], line);)
        ++*count;
    while (setting(gpus, "starts_late", 0))
        usleep(50000);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *gpu)
{
    *gpu = &gpus[index];
    return (nvmlReturn_t)setting(*gpu, "status", NVML_SUCCESS);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t gpu, char *name, unsigned size)
{
    if (setting(gpu, "bad_name", 0))
        memset(name, '\x1b', size);
    else
        snprintf(name, size, "Stand-in H100");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t gpu, char *uuid, unsigned size)
{
    snprintf(uuid, size, "GPU-standin-%d", (int)(gpu - gpus));
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t gpu, nvmlUtilization_t *use)
{
    use->memory = 7;
    return GIVE(&use->gpu, "use", 97);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t gpu, nvmlClockType_t type, unsigned *clock)
{
    return type == NVML_CLOCK_SM ? GIVE(clock, "clock", 1980) : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t gpu, nvmlClockType_t type, unsigned *clock)
{
    return type == NVML_CLOCK_SM ? GIVE(clock, "max_clock", 1980) : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t gpu, unsigned *power)
{
    return GIVE(power, "power", 450000);
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t gpu, unsigned *limit)
{
    return GIVE(limit, "limit", 700000);
}

nvmlReturn_t nvmlDeviceGetPowerManagementDefaultLimit(nvmlDevice_t gpu, unsigned *limit)
{
    return GIVE(limit, "default_limit", 700000);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t gpu, nvmlTemperatureSensors_t sensor,
                                      unsigned *temperature)
{
    return GIVE(temperature, "temperature", 60);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t gpu,
                                                       unsigned long long *reasons)
{
    return GIVE(reasons, "reasons", 0);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t gpu, unsigned long long *reasons)
{
    return setting(gpu, "is_old", 0) ? NVML_ERROR_FUNCTION_NOT_FOUND : GIVE(reasons, "reasons", 0);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t gpu, nvmlMemoryErrorType_t type,
                                         nvmlEccCounterType_t counter, unsigned long long *count)
{
    return GIVE(count, type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? "corrected" : "uncorrected", 0);
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t gpu, unsigned *corrected, unsigned *uncorrected,
                                       unsigned *is_pending, unsigned *has_failed)
{
    *corrected = *uncorrected = *is_pending = setting(gpu, "remapping_waits", 0);
    return GIVE(has_failed, "remapping_failed", 0);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t gpu, unsigned *count,
                                                     nvmlProcessInfo_t *users)
{
    unsigned pids[] = {setting(gpu, "pid", 0), setting(gpu, "other_pid", 0)};

    if (setting(gpu, "hides_users", 0))
        return NVML_ERROR_NO_PERMISSION;
    if (*count < 2)
        return NVML_ERROR_INSUFFICIENT_SIZE;
    for (*count = 0; *count < 2 && pids[*count]; ++*count)
        users[*count] = (nvmlProcessInfo_t){.pid = pids[*count]};
    return answer(gpu);
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set)
{
    *set = (nvmlEventSet_t)gpus;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t gpu, unsigned long long types,
                                      nvmlEventSet_t set)
{
    gpu->is_registered = types & nvmlEventTypeXidCriticalError;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event, unsigned timeout_ms)
{
    for (unsigned waited = 0; waited < timeout_ms; waited += 100, usleep(100000)) {
        for (nvmlDevice_t gpu = gpus; gpu < gpus + MAX_GPUS_HERE; gpu++) {
            unsigned long long xid = gpu->is_registered ? setting(gpu, "xid", 0) : 0;

            if (!xid || xid == gpu->reported_xid)
                continue;
            gpu->reported_xid = xid;
            *event = (nvmlEventData_t){
                .device = gpu, .eventType = nvmlEventTypeXidCriticalError, .eventData = xid};
            return NVML_SUCCESS;
        }
    }
    return NVML_ERROR_TIMEOUT;
}
