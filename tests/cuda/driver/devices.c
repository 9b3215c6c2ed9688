/* The driver's start, its devices and their contexts. Each device says that it is an H100. */
#include <dlfcn.h>
#include <string.h>

#include "driver.h"

#define MAX_PUSHED 16

const struct standin_hooks *_Atomic standin_hooks;
atomic_bool standin_cuda_is_up;

static struct CUctx_st contexts[MAX_DEVICES] = {{0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}};
static _Thread_local CUcontext pushed[MAX_PUSHED];
static _Thread_local size_t depth;
static atomic_uint last_correlation;

CUcontext current_context(void)
{
    return pushed[depth] ? pushed[depth] : contexts;
}

void tell_cupti(CUpti_CallbackDomain domain, CUpti_CallbackId id, void *data)
{
    const struct standin_hooks *hooks = standin_hooks;

    if (hooks)
        hooks->call(domain, id, data);
}

void call_begin(struct call *call, CUpti_CallbackId id, const char *function, const char *symbol,
                const void *arguments)
{
    *call = (struct call){id,
                          {.callbackSite = CUPTI_API_ENTER,
                           .functionName = function,
                           .functionParams = arguments,
                           .functionReturnValue = &call->result,
                           .symbolName = symbol,
                           .context = current_context(),
                           .correlationData = &call->note,
                           .correlationId = ++last_correlation}};
    tell_cupti(CUPTI_CB_DOMAIN_DRIVER_API, id, &call->data);
}

void call_end(struct call *call)
{
    call->data.callbackSite = CUPTI_API_EXIT;
    tell_cupti(CUPTI_CB_DOMAIN_DRIVER_API, call->id, &call->data);
}

CUresult cuInit(unsigned flags)
{
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *library = path && !standin_cuda_is_up ? dlopen(path, RTLD_NOW) : NULL;

    if (library)
        ((int (*)(void))dlsym(library, "InitializeInjection"))();
    standin_cuda_is_up = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = CUDA_VERSION / 1000 * 1000;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    *name = error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "a stand-in's error";
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    return cuGetErrorName(error, text);
}

CUresult cuDeviceGetCount(int *count)
{
    *count = (int)standin_setting("STANDIN_DEVICES", 1);
    REQUIRE(*count >= 1 && *count <= MAX_DEVICES, "STANDIN_DEVICES is from 1 to 8");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    int count;

    cuDeviceGetCount(&count);
    *device = ordinal;
    return standin_cuda_is_up && ordinal < count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    snprintf(name, (size_t)size, "Stand-in H100");
    return CUDA_SUCCESS;
}

/* CUDA_VISIBLE_DEVICES is taken as the number of the first. */
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    memset(uuid, 1 + device + (int)standin_setting("CUDA_VISIBLE_DEVICES", 0), sizeof(*uuid));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device)
{
    snprintf(id, (size_t)size, "ffff:%02x:00.0", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
#define HAS(name) [CU_DEVICE_ATTRIBUTE_##name]
    static const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        HAS(COMPUTE_CAPABILITY_MAJOR) = 9,
        HAS(CLOCK_RATE) = 1980000,
        HAS(MULTIPROCESSOR_COUNT) = 132,
        HAS(MEMORY_CLOCK_RATE) = 2619000,
        HAS(GLOBAL_MEMORY_BUS_WIDTH) = 5120,
        HAS(L2_CACHE_SIZE) = 50 << 20,
        HAS(WARP_SIZE) = 32,
        HAS(MAX_THREADS_PER_BLOCK) = 1024,
        HAS(MAX_THREADS_PER_MULTIPROCESSOR) = 2048,
        HAS(MAX_BLOCKS_PER_MULTIPROCESSOR) = 32,
        HAS(MAX_BLOCK_DIM_X) = 1024,
        HAS(MAX_BLOCK_DIM_Y) = 1024,
        HAS(MAX_BLOCK_DIM_Z) = 64,
        HAS(MAX_GRID_DIM_X) = INT32_MAX,
        HAS(MAX_GRID_DIM_Y) = 65535,
        HAS(MAX_GRID_DIM_Z) = 65535,
        HAS(MAX_REGISTERS_PER_BLOCK) = 65536,
        HAS(MAX_REGISTERS_PER_MULTIPROCESSOR) = 65536,
        HAS(MAX_SHARED_MEMORY_PER_BLOCK) = 48 << 10,
        HAS(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) = 227 << 10,
        HAS(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) = 228 << 10,
        HAS(UNIFIED_ADDRESSING) = 1,
        HAS(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) = 1,
    };

    *value = attribute < CU_DEVICE_ATTRIBUTE_MAX ? values[attribute] : 0;
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
    *can = 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    *flags = 0;
    *active = 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    *context = &contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    *context = pushed[depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    pushed[depth] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    REQUIRE(++depth < MAX_PUSHED, "contexts are popped again");
    return cuCtxSetCurrent(context);
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    if (context)
        *context = pushed[depth];
    depth -= depth > 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    *least = 0;
    *greatest = -5;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetLimit(size_t *value, CUlimit limit)
{
    *value = 1 << 20;
    return CUDA_SUCCESS;
}
