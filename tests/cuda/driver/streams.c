/* A stream is a timeline: work begins when the work before it ends, and its times are known as it
 * is queued. A caller that waits for it spins until then, as under CU_CTX_SCHED_AUTO.
 * Host functions take none of its time. */
#include <pthread.h>

#include <sys/prctl.h>

#include "driver.h"

#define LATENCY_NS 3000
#define QUEUE_LENGTH 1024
#define MAX_STREAMS 1024

struct host_function {
    struct host_function *next;
    uint64_t due;
    CUhostFn function;
    void *data;
};

struct CUstream_st {
    uint32_t device;
    CUgraph capture;
    uint64_t busy_until;
    uint64_t launches;
    uint64_t ends[QUEUE_LENGTH]; /* of what came before each of the latest launches */
    struct host_function *first;
    struct host_function *last;
    uint64_t functions_queued;
    uint64_t functions_done;
    pthread_cond_t changed;
};

struct CUevent_st {
    _Atomic uint64_t time;
};

/* The truth, for a job to report. */
struct standin_totals {
    uint64_t kernels;
    uint64_t kernel_ns;
};
struct standin_totals standin_totals[MAX_DEVICES];

atomic_int standin_captures;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUstream_st streams[MAX_STREAMS]; /* the first are the devices' default ones */
static atomic_uint stream_count = MAX_DEVICES;

static uint64_t now(void)
{
    return standin_clock(CLOCK_BOOTTIME);
}

static void sleep_until(uint64_t time)
{
    struct timespec until = {(time_t)(time / 1000000000), (long)(time % 1000000000)};

    while (now() < time)
        clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME, &until, NULL);
}

static CUresult spin_until(uint64_t time)
{
    while (now() < time)
        continue;
    return CUDA_SUCCESS;
}

static CUstream resolve(CUstream stream)
{
    uint32_t device = (uint32_t)current_context()->device;

    if ((uintptr_t)stream > (uintptr_t)CU_STREAM_PER_THREAD)
        return stream;
    streams[device].device = device;
    return &streams[device];
}

uint32_t standin_stream_id(CUstream stream)
{
    return (uint32_t)(resolve(stream) - streams);
}

bool stream_is_capturing(CUstream stream)
{
    return resolve(stream)->capture;
}

void stream_wait_for_room(CUstream stream)
{
    stream = resolve(stream);
    pthread_mutex_lock(&lock);

    uint64_t *slot = &stream->ends[stream->launches++ % QUEUE_LENGTH];
    uint64_t oldest = *slot;
    *slot = stream->busy_until;
    pthread_mutex_unlock(&lock);
    spin_until(oldest);
}

static _Thread_local struct {
    uint64_t (*hold)(void *context, uint64_t time);
    void *context;
} next_work;

void standin_hold_next(uint64_t (*hold)(void *context, uint64_t time), void *context)
{
    next_work.hold = hold;
    next_work.context = context;
}

CUresult stream_queue(CUstream stream, struct standin_work work, const struct call *call)
{
    const struct standin_hooks *hooks = standin_hooks;
    uint64_t earliest = now() + LATENCY_NS;

    stream = resolve(stream);
    if (stream->capture) {
        graph_capture(stream->capture, work);
        return CUDA_SUCCESS;
    }
    work.device = stream->device;
    work.stream = standin_stream_id(stream);
    work.correlation = call->data.correlationId;
    pthread_mutex_lock(&lock);
    work.begin = earliest > stream->busy_until ? earliest : stream->busy_until;
    if (next_work.hold) {
        pthread_mutex_unlock(&lock);
        work.duration += next_work.hold(next_work.context, work.begin) - work.begin;
        next_work.hold = NULL;
        pthread_mutex_lock(&lock);
    }
    work.end = stream->busy_until = work.begin + work.duration;
    if (work.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
        standin_totals[work.device].kernels++;
        standin_totals[work.device].kernel_ns += work.duration;
    }
    pthread_mutex_unlock(&lock);
    if (hooks)
        hooks->work(&work);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    unsigned index = stream_count++;

    REQUIRE(index < MAX_STREAMS, "the stand-in has room for 1,024 streams");
    streams[index].device = (uint32_t)current_context()->device;
    *stream = &streams[index];
    return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    return cuStreamCreate(stream, flags);
}

static void *run_host_functions(void *data)
{
    CUstream stream = data;

    prctl(PR_SET_NAME, "cuda-EvtHandlr");
    prctl(PR_SET_TIMERSLACK, 1);
    pthread_mutex_lock(&lock);
    for (;;) {
        while (!stream->first)
            pthread_cond_wait(&stream->changed, &lock);

        struct host_function *next = stream->first;
        stream->first = next->next;
        pthread_mutex_unlock(&lock);
        sleep_until(next->due);
        next->function(next->data);
        free(next);
        pthread_mutex_lock(&lock);
        stream->functions_done++;
        pthread_cond_broadcast(&stream->changed);
    }
    return NULL;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data)
{
    CALL(cuLaunchHostFunc, NULL, stream, function, data);
    struct host_function *added = malloc(sizeof(*added));
    pthread_t thread;

    stream = resolve(stream);
    pthread_mutex_lock(&lock);
    *added = (struct host_function){NULL, stream->busy_until, function, data};
    *(stream->first ? &stream->last->next : &stream->first) = added;
    stream->last = added;
    if (stream->functions_queued++ == 0)
        pthread_create(&thread, NULL, run_host_functions, stream);
    pthread_cond_broadcast(&stream->changed);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc_v2(CUstream stream, CUhostFn function, void *data, unsigned mode)
{
    return cuLaunchHostFunc(stream, function, data);
}

CUresult cuStreamSynchronize(CUstream stream)
{
    CALL(cuStreamSynchronize, NULL, stream);
    stream = resolve(stream);
    pthread_mutex_lock(&lock);

    uint64_t end = stream->busy_until;
    for (uint64_t queued = stream->functions_queued; stream->functions_done < queued;)
        pthread_cond_wait(&stream->changed, &lock);
    pthread_mutex_unlock(&lock);
    return spin_until(end);
}

CUresult cuCtxSynchronize(void)
{
    for (unsigned i = 0; i < stream_count; i++)
        if (streams[i].device == (uint32_t)current_context()->device)
            cuStreamSynchronize(&streams[i]);
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream)
{
    stream = resolve(stream);
    pthread_mutex_lock(&lock);

    bool is_done =
        stream->busy_until <= now() && stream->functions_done == stream->functions_queued;
    pthread_mutex_unlock(&lock);
    return is_done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    *event = calloc(1, sizeof(**event));
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    free(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    uint64_t time = now();

    stream = resolve(stream);
    pthread_mutex_lock(&lock);
    event->time = stream->busy_until > time ? stream->busy_until : time;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    return event->time <= now() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event)
{
    return spin_until(event->time);
}

CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent begin, CUevent end)
{
    *milliseconds = (float)(end->time - begin->time) / 1e6F;
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    stream = resolve(stream);
    pthread_mutex_lock(&lock);
    if (!stream->capture && event->time > stream->busy_until)
        stream->busy_until = event->time;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode *after,
                                     const CUgraphEdgeData *edges, size_t count,
                                     CUstreamCaptureMode mode)
{
    CALL(cuStreamBeginCaptureToGraph, NULL, stream, graph, after, edges, count, mode);
    resolve(stream)->capture = graph;
    standin_captures++;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    CALL(cuStreamEndCapture, NULL, stream, graph);
    *graph = resolve(stream)->capture;
    resolve(stream)->capture = NULL;
    standin_captures--;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    *status = stream_is_capturing(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                          : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}
