/* The parts of NVIDIA's nvml.h that are used. tests/cuda/libraries/nvml_gpus.c checks them against
 * that header. Each function returns a status. */
#pragma once

#define STATUS_GPU_IS_LOST 15
#define STATUS_RESET_REQUIRED 16
#define STATUS_TIMEOUT 10
#define STATUS_FUNCTION_NOT_FOUND 13

#define CLOCK_OF_CORES 1
#define SENSOR_OF_DIE 0
#define ERRORS_CORRECTED 0
#define ERRORS_UNCORRECTED 1
#define SINCE_DRIVER_LOAD 0
#define EVENT_XID 8ULL

typedef struct nvmlDevice_st *gpu_handle;
typedef struct nvmlEventSet_st *event_set;

struct utilization {
    unsigned gpu;
    unsigned memory;
};

struct gpu_user {
    unsigned pid;
    unsigned long long bytes;
    unsigned instances[2];
};

struct gpu_event {
    gpu_handle gpu;
    unsigned long long type;
    unsigned long long data;
    unsigned instances[2];
};

/* A name, and its parameters. */
#define NVML_FUNCTIONS(ROW)                                                                        \
    ROW(nvmlInit_v2, void)                                                                         \
    ROW(nvmlDeviceGetCount_v2, unsigned *)                                                         \
    ROW(nvmlDeviceGetHandleByIndex_v2, unsigned, gpu_handle *)                                     \
    ROW(nvmlDeviceGetName, gpu_handle, char *, unsigned)                                           \
    ROW(nvmlDeviceGetUUID, gpu_handle, char *, unsigned)                                           \
    ROW(nvmlDeviceGetUtilizationRates, gpu_handle, UTILIZATION *)                                  \
    ROW(nvmlDeviceGetClockInfo, gpu_handle, unsigned, unsigned *)                                  \
    ROW(nvmlDeviceGetMaxClockInfo, gpu_handle, unsigned, unsigned *)                               \
    ROW(nvmlDeviceGetPowerUsage, gpu_handle, unsigned *)                                           \
    ROW(nvmlDeviceGetEnforcedPowerLimit, gpu_handle, unsigned *)                                   \
    ROW(nvmlDeviceGetPowerManagementDefaultLimit, gpu_handle, unsigned *)                          \
    ROW(nvmlDeviceGetTemperature, gpu_handle, unsigned, unsigned *)                                \
    ROW(nvmlDeviceGetCurrentClocksEventReasons, gpu_handle, unsigned long long *)                  \
    ROW(nvmlDeviceGetCurrentClocksThrottleReasons, gpu_handle, unsigned long long *)               \
    ROW(nvmlDeviceGetTotalEccErrors, gpu_handle, unsigned, unsigned, unsigned long long *)         \
    ROW(nvmlDeviceGetRemappedRows, gpu_handle, unsigned *, unsigned *, unsigned *, unsigned *)     \
    ROW(nvmlDeviceGetComputeRunningProcesses_v3, gpu_handle, unsigned *, GPU_USER *)               \
    ROW(nvmlEventSetCreate, event_set *)                                                           \
    ROW(nvmlDeviceRegisterEvents, gpu_handle, unsigned long long, event_set)                       \
    ROW(nvmlEventSetWait_v2, event_set, GPU_EVENT *, unsigned)

/* The check has NVIDIA's own structs in their place. */
#ifndef UTILIZATION
#define UTILIZATION struct utilization
#define GPU_USER struct gpu_user
#define GPU_EVENT struct gpu_event
#endif
