/* The streams and events of libcudart, which PyTorch needs for its collectives. */
#include "../standin.h"

#include <cuda_runtime_api.h>

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority)
{
    return (cudaError_t)cuStreamCreateWithPriority(stream, flags, priority);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    return (cudaError_t)cuStreamWaitEvent(stream, event, flags);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    return (cudaError_t)cuEventCreate(event, flags);
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    return (cudaError_t)cuEventDestroy(event);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    return (cudaError_t)cuEventRecord(event, stream);
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags)
{
    return cudaEventRecord(event, stream);
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    return (cudaError_t)cuEventQuery(event);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    return (cudaError_t)cuEventSynchronize(event);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode)
{
    return cudaSuccess;
}
