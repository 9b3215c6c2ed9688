/* Device memory is the host's. Copies are done at once, and only their time is queued. */
#include <pthread.h>
#include <string.h>

#include <sys/mman.h>

#include "driver.h"

#define DEVICE_BYTES (UINT64_C(4) << 30)
#define GRANULE (2U << 20)
#define GLOBAL_BYTES (1U << 30)
#define MAX_REGIONS 16384

struct region {
    CUdeviceptr begin;
    size_t size;
    int device; /* -1 for the host's */
    bool is_counted;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct region regions[MAX_REGIONS];
static size_t region_count;

static struct region find(CUdeviceptr address, bool removes)
{
    struct region found = {0};

    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < region_count && !found.size; i++) {
        if (address - regions[i].begin < regions[i].size) {
            found = regions[i];
            regions[i].size = removes ? 0 : found.size;
        }
    }
    pthread_mutex_unlock(&lock);
    return found;
}

static size_t bytes_free(int device)
{
    size_t left = DEVICE_BYTES;

    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < region_count; i++)
        left -= regions[i].device == device && regions[i].is_counted ? regions[i].size : 0;
    pthread_mutex_unlock(&lock);
    return left;
}

static CUresult allocate(CUdeviceptr *address, size_t size, int device, bool is_counted)
{
    size_t place = 0;

    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    pthread_mutex_lock(&lock);
    while (regions[place].size)
        REQUIRE(++place < MAX_REGIONS, "the stand-in has room for 16,384 allocations");
    region_count += place == region_count;
    regions[place] = (struct region){ *address = (CUdeviceptr)memory, size, device, is_counted};
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    *bytes = DEVICE_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *left, size_t *total)
{
    *left = bytes_free(current_context()->device);
    return cuDeviceTotalMem(total, 0);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    int device = current_context()->device;

    return size > bytes_free(device) ? CUDA_ERROR_OUT_OF_MEMORY
                                     : allocate(address, size, device, true);
}

CUresult cuMemFree(CUdeviceptr address)
{
    struct region region = find(address, true);

    return munmap((void *)region.begin, region.size) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

/* The size of a module's constant is not known here, so each gets more room than it can need. */
CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name)
{
    return allocate(address, *size = GLOBAL_BYTES, current_context()->device, false);
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags)
{
    return allocate((CUdeviceptr *)address, size, -1, false);
}

CUresult cuMemFreeHost(void *address)
{
    return cuMemFree((CUdeviceptr)address);
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option)
{
    *granularity = GRANULE;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    return allocate(address, size, current_context()->device, false);
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size)
{
    return cuMemFree(address);
}

/* The handle only takes up the device's room. Reserved addresses are usable already. */
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    return cuMemAlloc((CUdeviceptr *)handle, size);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    cuMemFree(handle);
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *begin, size_t *size, CUdeviceptr address)
{
    struct region region = find(address, false);

    *begin = region.begin;
    *size = region.size;
    return region.size ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    struct region region = find(address, false);
    int device = region.device < 0 ? 0 : region.device;

    if (region.size && attribute == CU_POINTER_ATTRIBUTE_CONTEXT)
        return cuDevicePrimaryCtxRetain(value, device);
    if (region.size && attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
        *(int *)value = device;
    else if (region.size && attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
        *(CUdeviceptr *)value = address;
    else if (region.size && attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        *(unsigned *)value = region.device < 0 ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr address)
{
    for (unsigned i = 0; i < count; i++)
        cuPointerGetAttribute(values[i], attributes[i], address);
    return CUDA_SUCCESS;
}

static CUresult copy(void *to, const void *from, size_t bytes, CUpti_ActivityMemcpyKind direction,
                     CUstream stream, const struct call *call)
{
    CUpti_ActivityKind kind = direction == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP
                                  ? CUPTI_ACTIVITY_KIND_MEMCPY2
                                  : CUPTI_ACTIVITY_KIND_MEMCPY;
    struct standin_work work = transfer_work(kind, direction, bytes);
    const void *host = direction == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD   ? from
                       : direction == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH ? to
                                                                      : NULL;

    if (to && from && !stream_is_capturing(stream))
        memmove(to, from, bytes);
    work.is_pageable = host && !find((CUdeviceptr)host, false).size;
    return stream_queue(stream, work, call);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    CALL(cuMemcpyHtoDAsync_v2, NULL, to, from, bytes, stream);
    return copy((void *)to, from, bytes, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, stream, &call);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    CALL(cuMemcpyDtoHAsync_v2, NULL, to, from, bytes, stream);
    return copy(to, (void *)from, bytes, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, stream, &call);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    CALL(cuMemcpyDtoDAsync_v2, NULL, to, from, bytes, stream);
    return copy((void *)to, (void *)from, bytes, CUPTI_ACTIVITY_MEMCPY_KIND_DTOD, stream, &call);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream stream)
{
    CALL(cuMemcpyPeerAsync, NULL, to, to_context, from, from_context, bytes, stream);
    return copy((void *)to, (void *)from, bytes, CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, stream, &call);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes)
{
    cuMemcpyHtoDAsync(to, from, bytes, NULL);
    return cuStreamSynchronize(NULL);
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes)
{
    cuMemcpyDtoHAsync(to, from, bytes, NULL);
    return cuStreamSynchronize(NULL);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream)
{
    CALL(cuMemsetD8Async, NULL, to, value, count, stream);
    return stream_queue(stream, transfer_work(CUPTI_ACTIVITY_KIND_MEMSET, 0, count), &call);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream)
{
    CALL(cuMemsetD32Async, NULL, to, value, count, stream);
    return stream_queue(stream, transfer_work(CUPTI_ACTIVITY_KIND_MEMSET, 0, 4 * count), &call);
}
