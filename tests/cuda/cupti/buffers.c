/* Activity records, and the buffers that they go into. */
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include <sys/queue.h>

#include "buffers.h"

#define FIRST_TO_ALLOW_REFUSAL 27 /* CUDA 12.9 */

struct buffer {
    TAILQ_ENTRY(buffer) link;
    uint8_t *bytes;
    size_t size;
    size_t used;
    size_t records;
    size_t max_records; /* or 0 */
    uint64_t complete_at;
};

TAILQ_HEAD(buffer_list, buffer);

union record {
    CUpti_Activity any;
    KernelRecord kernel;
    CopyRecord copy;
    PeerRecord peer;
    MemsetRecord memset;
    CUpti_ActivityMarker2 marker;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t delivery_lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc give_back;
static bool kinds[CUPTI_ACTIVITY_KIND_COUNT];
static bool system_thread_ids;
static struct buffer_list buffers = TAILQ_HEAD_INITIALIZER(buffers);
static size_t buffer_count;
static size_t records;
static size_t dropped;
static uint64_t records_per_buffer;
static uint64_t drop_every;
static uint64_t spoil_every;
static uint64_t early_every;
static uint64_t early_ns;
static bool has_wrong_correlations;
static bool has_wrong_ops;
static _Thread_local bool in_buffer_callback;

static size_t size_of(CUpti_ActivityKind kind)
{
    switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        return sizeof(KernelRecord);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        return sizeof(CopyRecord);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        return sizeof(PeerRecord);
    case CUPTI_ACTIVITY_KIND_MEMSET:
        return sizeof(MemsetRecord);
    default:
        return sizeof(CUpti_ActivityMarker2);
    }
}

#define COMMON                                                                                     \
    .kind = work->kind, .start = work->begin, .end = work->end, .deviceId = work->device,          \
    .contextId = work->device + 1, .streamId = work->stream, .correlationId = work->correlation,   \
    .graphNodeId = work->node, .graphId = (uint32_t)(work->node >> 32)

static uint8_t memory_kind(const struct standin_work *work, CUpti_ActivityMemcpyKind if_host)
{
    return work->direction != if_host ? CUPTI_ACTIVITY_MEMORY_KIND_DEVICE
           : work->is_pageable        ? CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE
                                      : CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
}

static void fill(union record *record, const struct standin_work *work)
{
    if (work->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        record->kernel = (KernelRecord){COMMON,
                                        .name = work->name,
                                        .registersPerThread = 32,
                                        .gridX = 8,
                                        .gridY = 2,
                                        .gridZ = 1,
                                        .blockX = 128,
                                        .blockY = 1,
                                        .blockZ = 1,
                                        .staticSharedMemory = 512};
    else if (work->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
        record->copy = (CopyRecord){COMMON,
                                    .bytes = work->bytes,
                                    .copyKind = (uint8_t)work->direction,
                                    .srcKind = memory_kind(work, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD),
                                    .dstKind = memory_kind(work, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH),
                                    .flags = CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC};
    else if (work->kind == CUPTI_ACTIVITY_KIND_MEMCPY2)
        record->peer =
            (PeerRecord){COMMON, .bytes = work->bytes, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP};
    else if (work->kind == CUPTI_ACTIVITY_KIND_MEMSET)
        record->memset = (MemsetRecord){COMMON, .bytes = work->bytes,
                                        .memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE};
    else
        record->marker = (CUpti_ActivityMarker2){
            .kind = work->kind,
            .flags = work->name ? CUPTI_ACTIVITY_FLAG_MARKER_START : CUPTI_ACTIVITY_FLAG_MARKER_END,
            .timestamp = work->begin,
            .id = work->correlation,
            .name = work->name,
            .objectId.pt.threadId =
                system_thread_ids ? (uint32_t)gettid() : (uint32_t)pthread_self()};
}

/* Unfinished work has no times. */
static void convert_times(const struct buffer *buffer)
{
    static atomic_uint_fast64_t converted;
    uint64_t now = standin_clock(CLOCK_BOOTTIME);

    for (size_t at = 0; at < buffer->used;) {
        union record *record = (void *)(buffer->bytes + at);
        uint64_t *times = record->any.kind == CUPTI_ACTIVITY_KIND_MARKER
                              ? NULL
                              : (uint64_t *)(buffer->bytes + at + offsetof(CopyRecord, start));

        if (times) {
            times[0] = times[1] > now ? 0 : clock_from_boot_time(times[0]);
            times[1] = times[1] > now ? 0 : clock_from_boot_time(times[1]);
            if (spoil_every && ++converted % spoil_every == 0)
                times[converted / spoil_every % 2] = 12345;
        } else {
            record->marker.timestamp = clock_from_boot_time(record->marker.timestamp);
        }
        at += size_of(record->any.kind);
    }
}

enum delivery {
    FULL_ONES, /* unasked, as by CUPTI's own thread */
    COMPLETE_ONES,
    ALL
};

static void take_buffers(enum delivery delivery, struct buffer_list *taken)
{
    uint64_t now = standin_clock(CLOCK_BOOTTIME);

    pthread_mutex_lock(&lock);
    for (struct buffer *buffer = TAILQ_FIRST(&buffers), *next; buffer; buffer = next) {
        next = TAILQ_NEXT(buffer, link);
        if (delivery == FULL_ONES && (!next || buffer->complete_at > now))
            break;
        if (delivery != ALL && buffer->complete_at > now)
            continue;
        TAILQ_REMOVE(&buffers, buffer, link);
        buffer_count--;
        if (records_per_buffer)
            TAILQ_INSERT_HEAD(taken, buffer, link);
        else
            TAILQ_INSERT_TAIL(taken, buffer, link);
    }
    pthread_mutex_unlock(&lock);
}

/* A buffer goes to the callback that is registered now, whoever gave it. */
static void deliver(enum delivery delivery)
{
    struct buffer_list taken = TAILQ_HEAD_INITIALIZER(taken);

    if ((delivery == FULL_ONES ? pthread_mutex_trylock : pthread_mutex_lock)(&delivery_lock) != 0)
        return;
    take_buffers(delivery, &taken);
    for (struct buffer *buffer = TAILQ_FIRST(&taken), *next; buffer; buffer = next) {
        next = TAILQ_NEXT(buffer, link);
        convert_times(buffer);
        in_buffer_callback = true;
        give_back(NULL, 0, buffer->bytes, buffer->size, buffer->used);
        in_buffer_callback = false;
        free(buffer);
    }
    pthread_mutex_unlock(&delivery_lock);
}

static struct buffer *find_room(size_t size, bool *is_new)
{
    struct buffer *last = TAILQ_LAST(&buffers, buffer_list);
    struct buffer fresh = {0};

    if (last && last->used + size <= last->size &&
        (!last->max_records || last->records < last->max_records) &&
        (!records_per_buffer || last->records < records_per_buffer))
        return last;
    request(&fresh.bytes, &fresh.size, &fresh.max_records);
    REQUIRE((uintptr_t)fresh.bytes % 8 == 0, "a buffer is aligned to 8 bytes");
    REQUIRE(fresh.bytes ||
                standin_setting("STANDIN_VERSION", CUPTI_API_VERSION) >= FIRST_TO_ALLOW_REFUSAL,
            "refusing a buffer can crash CUPTI before CUDA 12.9");
    if (!fresh.bytes || fresh.size < size)
        return NULL;
    *is_new = true;
    last = malloc(sizeof(*last));
    *last = fresh;
    TAILQ_INSERT_TAIL(&buffers, last, link);
    buffer_count++;
    return last;
}

/* CUPTI interpolates a GPU's times, so work can seem to precede its launch. The wrong correlations
 * are CUDA 13.0's. The wrong ops are made up, to show that a check can fail. */
static struct standin_work with_faults(struct standin_work work)
{
    static uint64_t count;
    bool is_wrong = has_wrong_ops && work.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;

    if (early_every && ++count % early_every == 0) {
        work.begin -= early_ns;
        work.end -= early_ns;
    }
    if (has_wrong_correlations && work.node)
        work.correlation -= 1 + work.correlation % 7;
    if (is_wrong && work.node)
        work.node ^= 1;
    else if (is_wrong)
        work.correlation--;
    return work;
}

void buffers_add(const struct standin_work *work)
{
    bool is_new = false;
    union record record;

    pthread_mutex_lock(&lock);
    if (kinds[work->kind]) {
        struct buffer *buffer = drop_every && ++records % drop_every == 0
                                    ? NULL
                                    : find_room(size_of(work->kind), &is_new);

        dropped += !buffer;
        if (buffer) {
            struct standin_work told = with_faults(*work);

            fill(&record, &told);
            memcpy(buffer->bytes + buffer->used, &record, size_of(work->kind));
            buffer->used += size_of(work->kind);
            buffer->records++;
            buffer->complete_at = work->end > buffer->complete_at ? work->end : buffer->complete_at;
        }
    }
    is_new &= !records_per_buffer || buffer_count > 8;
    pthread_mutex_unlock(&lock);
    if (is_new)
        deliver(FULL_ONES);
}

void buffers_reset(void)
{
    deliver(ALL);
    memset(kinds, 0, sizeof(kinds));
    request = NULL;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type)
{
    system_thread_ids = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetThreadIdType(CUpti_ActivityThreadIdType *type)
{
    *type = system_thread_ids ? CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM
                              : CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
    return CUPTI_SUCCESS;
}

#if CUPTI_API_VERSION >= 130200
CUptiResult cuptiActivityGetEnabledKinds(CUpti_SubscriberHandle handle, CUpti_ActivityKind *list,
                                         uint32_t *size, uint32_t *count)
{
    REQUIRE(!handle && !list, "the stand-in only counts the kinds of all subscribers");
    *count = 0;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < CUPTI_ACTIVITY_KIND_COUNT; i++)
        *count += kinds[i];
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}
#endif

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc requested,
                                           CUpti_BuffersCallbackCompleteFunc completed)
{
    records_per_buffer = standin_setting("STANDIN_BUFFER_RECORDS", 0);
    drop_every = standin_setting("STANDIN_DROP_EVERY", 0);
    spoil_every = standin_setting("STANDIN_SPOIL_EVERY", 0);
    early_every = standin_setting("STANDIN_EARLY_EVERY", 0);
    early_ns = 1000 * standin_setting("STANDIN_EARLY_US", 0);
    has_wrong_correlations = standin_setting("STANDIN_WRONG_CORRELATIONS", 0) && session > 1;
    has_wrong_ops = standin_setting("STANDIN_WRONG_OPS", 0) && !subscriber_is_xla;
    clock_calibrate();
    request = requested;
    give_back = completed;
    return CUPTI_SUCCESS;
}

static CUptiResult set_kind(CUpti_ActivityKind kind, bool on)
{
    pthread_mutex_lock(&lock);
    kinds[kind] = on;
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    REQUIRE(request, "buffers are offered before a kind is enabled");
    REQUIRE(kind != CUPTI_ACTIVITY_KIND_KERNEL, "this kind serialises the job's kernels");
    hook_into_driver();
    return set_kind(kind, true);
}

CUptiResult
cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig *config,
                                           uint32_t count)
{
    return CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    return set_kind(kind, false);
}

CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
    REQUIRE(standin_cuda_is_up, "a flush before CUDA has started deadlocks");
    REQUIRE(!in_buffer_callback, "no flush from a buffer's callback");
    if (!request)
        return CUPTI_ERROR_INVALID_OPERATION;
    deliver(flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED ? ALL : COMPLETE_ONES);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record)
{
    uint8_t *next = *record ? (uint8_t *)*record + size_of((*record)->kind) : buffer;

    if (next >= buffer + used)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)next;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count)
{
    pthread_mutex_lock(&lock);
    *count = dropped;
    dropped = 0;
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}
