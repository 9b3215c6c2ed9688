/* Modules and their kernels. A kernel computes nothing: it has a name, and takes a known time. */
#include <fnmatch.h>
#include <string.h>

#include "driver.h"

#define DEFAULT_KERNEL_US 20

/* STANDIN_KERNELS is PATTERN=MICROSECONDS,... and the first match counts. */
static uint64_t duration_of(const char *name)
{
    const char *rules = getenv("STANDIN_KERNELS");
    const char *usual = getenv("STANDIN_KERNEL_US");
    char pattern[256];

    for (int length = 0; rules && sscanf(rules, "%255[^=]=%n", pattern, &length) == 1 && length;) {
        char *end;
        double us = strtod(rules + length, &end);

        if (fnmatch(pattern, name, 0) == 0)
            return (uint64_t)(1000 * us);
        rules = *end ? end + 1 : NULL;
    }
    return (uint64_t)(1000 * (usual ? strtod(usual, NULL) : DEFAULT_KERNEL_US));
}

CUfunction standin_function(const char *name)
{
    CUfunction function = malloc(sizeof(*function));

    *function = (struct CUfunc_st){strdup(name), duration_of(name)};
    return function;
}

CUresult cuModuleLoadFatBinary(CUmodule *module, const void *image)
{
    static atomic_uintptr_t last;

    *module = (CUmodule)++last;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    return cuModuleLoadFatBinary(module, image);
}

CUresult cuModuleLoad(CUmodule *module, const char *path)
{
    return cuModuleLoadFatBinary(module, path);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values)
{
    for (unsigned i = 0; i < count; i++)
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES ||
            options[i] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES)
            values[i] = NULL;
    return cuModuleLoadFatBinary(module, image);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    *function = standin_function(name);
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function)
{
    *value = attribute == CU_FUNC_ATTRIBUTE_NUM_REGS                ? 32
             : attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024
                                                                    : 0;
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, CUfunction function,
                                                              int threads, size_t shared,
                                                              unsigned flags)
{
    *blocks = 2;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void **parameters, void **extra)
{
    CALL(cuLaunchKernel, function->name, function, grid_x, grid_y, grid_z, block_x, block_y,
         block_z, shared, stream, parameters, extra);
    stream_wait_for_room(stream);
    return stream_queue(stream, kernel_work(function), &call);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra)
{
    CALL(cuLaunchKernelEx, function->name, config, function, parameters, extra);
    stream_wait_for_room(config->hStream);
    return stream_queue(config->hStream, kernel_work(function), &call);
}
