/* Subscribing to the job's own CUPTI, and leaving it again. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "cupti_abi.h"
#include "helper.h"

#define BUFFER_SIZE (1U << 20)
#define MAX_BUFFERS 64

#define FINALIZE_PATIENCE (30000 * MILLISECOND) /* longer than most steps and checkpoints */

typedef void callback(void *context, uint32_t domain, uint32_t id, const void *data);
typedef void buffer_request(uint8_t **buffer, size_t *size, size_t *max_records);
typedef void buffer_return(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                           size_t used);

static struct {
    int (*GetVersion)(uint32_t *version);
    int (*Subscribe)(void **subscriber, callback *function, void *context);
    int (*Unsubscribe)(void *subscriber);
    int (*GetCallbackName)(uint32_t domain, uint32_t id, const char **name);
    int (*EnableCallback)(uint32_t enable, void *subscriber, uint32_t domain, uint32_t id);
    int (*GetGraphNodeId)(void *node, uint64_t *id);
    int (*GetDeviceId)(void *context, uint32_t *id);
    int (*SetThreadIdType)(uint32_t type);
    int (*ActivityRegisterCallbacks)(buffer_request *request, buffer_return *give_back);
    int (*ActivityEnable)(uint32_t kind);
    int (*ActivityDisable)(uint32_t kind);
    int (*ActivityFlushAll)(uint32_t flags);
    int (*ActivityGetNextRecord)(uint8_t *buffer, size_t used, void **record);
    int (*ActivityGetNumDroppedRecords)(void *context, uint32_t stream, size_t *dropped);
    int (*Finalize)(void);
} cupti;

enum phase {
    DETACHED,
    TRACING,
    STOPPED,
    FINALIZE_WANTED,
    FINALIZING
};

static const uint32_t kinds[] = {ABI_KIND_KERNEL, ABI_KIND_MEMCPY, ABI_KIND_PEER_COPY,
                                 ABI_KIND_MEMSET, ABI_KIND_MARKER};
static atomic_uint phase;
static atomic_uint buffers_out;
static atomic_bool cuda_is_up;
static atomic_bool is_last_flush;
static atomic_int captures; /* streams that are being captured into graphs */
static int8_t capture_changes[ABI_MAX_CALLBACK_ID];
static _Thread_local bool call_was_captured;
static bool devices_sent;
static uint32_t version;
static void *subscriber;

#define FIND(name) (*(void **)&cupti.name = dlsym(library, "cupti" #name))

static bool find_functions(void *library)
{
    return FIND(Subscribe) && FIND(Unsubscribe) && FIND(GetCallbackName) && FIND(EnableCallback) &&
           FIND(GetGraphNodeId) && FIND(GetDeviceId) && FIND(SetThreadIdType) &&
           FIND(ActivityRegisterCallbacks) && FIND(ActivityEnable) && FIND(ActivityDisable) &&
           FIND(ActivityFlushAll) && FIND(ActivityGetNextRecord) &&
           FIND(ActivityGetNumDroppedRecords) && FIND(Finalize);
}

/* A capture may have begun before the subscription, and then shows only by the nodes it makes. */
static void finalize_if_safe(void)
{
    unsigned wanted = FINALIZE_WANTED;

    if (captures > 0 || call_was_captured ||
        !atomic_compare_exchange_strong(&phase, &wanted, FINALIZING))
        return;
    if (captures > 0) { /* another thread has just begun one */
        phase = FINALIZE_WANTED;
        return;
    }
    cupti.Unsubscribe(subscriber);
    cupti.Finalize();
    phase = DETACHED;
}

static void on_call(const struct abi_call *call)
{
    static _Thread_local uint32_t tid;

    if (call->site == ABI_API_ENTER) {
        plugin_await();
        call_was_captured = false;
        *call->note = boot_time();
    } else if (phase != TRACING) {
        finalize_if_safe();
    } else if (*call->note && (!call_was_captured || strstr(call->function, "Graph"))) {
        tid = tid ? tid : own_thread_id();

        struct helper_call message = {.name = channel_name(call->function),
                                      .begin = *call->note,
                                      .end = boot_time(),
                                      .tid = tid,
                                      .correlation = call->correlation,
                                      .annotation = plugin_annotation()};
        cupti.GetDeviceId(call->context, &message.device);
        channel_send(HELPER_CALL, &message, sizeof(message));
        atomic_store_explicit(&cuda_is_up, true, memory_order_relaxed);
    }
}

static void on_capture(int change, const struct abi_call *call)
{
    if (change > 0 && call->site == ABI_API_ENTER)
        captures++;
    if (change < 0 && call->site != ABI_API_ENTER && captures-- <= 0)
        captures++; /* it began before we listened */
}

static void on_node(uint32_t id, const struct abi_graph *graph)
{
    struct helper_node message = {
        .time = boot_time(), .tid = own_thread_id(), .annotation = plugin_annotation()};

    if (cupti.GetGraphNodeId(graph->node, &message.node) == ABI_SUCCESS &&
        (id == ABI_NODE_CREATED ||
         cupti.GetGraphNodeId(graph->original_node, &message.original) == ABI_SUCCESS))
        channel_send(HELPER_NODE, &message, sizeof(message));
}

static void on_callback(void *context, uint32_t domain, uint32_t id, const void *data)
{
    if (domain == ABI_DOMAIN_DRIVER && capture_changes[id % ABI_MAX_CALLBACK_ID]) {
        on_capture(capture_changes[id % ABI_MAX_CALLBACK_ID], data);
    } else if (domain == ABI_DOMAIN_DRIVER) {
        on_call(data);
    } else if (domain == ABI_DOMAIN_RESOURCE && (id == ABI_NODE_CREATED || id == ABI_NODE_CLONED)) {
        call_was_captured = true;
        if (phase == TRACING)
            on_node(id, ((const struct abi_resource *)data)->graph);
    }
}

/* Without a buffer, CUPTI drops records and counts them. */
static void on_buffer_request(uint8_t **buffer, size_t *size, size_t *max_records)
{
    *buffer = buffers_out < MAX_BUFFERS ? malloc(BUFFER_SIZE) : NULL;
    *size = *buffer ? BUFFER_SIZE : 0;
    *max_records = 0;
    buffers_out += *buffer != NULL;
}

static void count_dropped(void *context, uint32_t stream)
{
    size_t dropped = 0;

    if (cupti.ActivityGetNumDroppedRecords(context, stream, &dropped) == ABI_SUCCESS && channel)
        channel->dropped += dropped;
}

static void on_buffer_return(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                             size_t used)
{
    if (phase == TRACING) {
        int result = ABI_NO_MORE_RECORDS;

        activity_read_clock();
        for (void *record = NULL; used > 0 && (result = cupti.ActivityGetNextRecord(
                                                   buffer, used, &record)) == ABI_SUCCESS;)
            activity_send(record, is_last_flush);
        /* An incomplete one hides those after it. */
        if (result != ABI_NO_MORE_RECORDS && channel && !is_last_flush)
            channel->dropped++;
        count_dropped(context, stream);
    }
    buffers_out -= buffer != NULL;
    free(buffer);
}

static bool has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The runtime's calls lead to the driver's, and XLA launches its graphs through the driver alone.
 */
static bool queues_work(const char *function)
{
    return (has_prefix(function, "cuLaunch") && !has_prefix(function, "cuLaunchHostFunc")) ||
           has_prefix(function, "cuGraphLaunch") || has_prefix(function, "cuMemcpy") ||
           has_prefix(function, "cuMemset");
}

static int enable_calls(void)
{
    int result = ABI_SUCCESS;
    const char *name;

    for (uint32_t id = 1; id < ABI_MAX_CALLBACK_ID && !result; id++) {
        if (cupti.GetCallbackName(ABI_DOMAIN_DRIVER, id, &name) != ABI_SUCCESS || !name)
            continue;
        capture_changes[id] = (int8_t)(has_prefix(name, "cuStreamBeginCapture") -
                                       has_prefix(name, "cuStreamEndCapture"));
        if (capture_changes[id] || queues_work(name))
            result = cupti.EnableCallback(1, subscriber, ABI_DOMAIN_DRIVER, id);
    }
    return result;
}

/* In this order, all the work that is recorded has its call, and its graph's nodes. */
static int enable_all(void)
{
    int result = cupti.ActivityRegisterCallbacks(on_buffer_request, on_buffer_return);

    cupti.SetThreadIdType(ABI_THREAD_ID_SYSTEM); /* only NVTX's ranges need this */
    for (uint32_t i = 0; i < 2 && !result; i++)
        result = cupti.EnableCallback(1, subscriber, ABI_DOMAIN_RESOURCE,
                                      i ? ABI_NODE_CLONED : ABI_NODE_CREATED);
    if (!result)
        plugin_start();
    result = result ? result : enable_calls();
    for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds) && !result; i++)
        result = cupti.ActivityEnable(kinds[i]);
    return result;
}

enum helper_status cupti_start(void)
{
    void *library = open_cupti();

    if (!library)
        return HELPER_NO_CUPTI;
    version = 0;
    channel->status_detail = FIND(GetVersion) ? (unsigned)cupti.GetVersion(&version) : 0;
    if (channel->status_detail != 0)
        return HELPER_CUPTI_FAILED;
    channel->status_detail = channel->cupti_version = version;
    if (!cupti_is_known(version) || !find_functions(library))
        return HELPER_UNKNOWN_CUPTI;

    int result = cupti.Subscribe(&subscriber, on_callback, NULL);
    if (result == ABI_MULTIPLE_SUBSCRIBERS)
        return HELPER_CUPTI_BUSY;
    if (result == ABI_SUCCESS) {
        activity_begin();
        captures = 0;
        is_last_flush = false;
        cuda_is_up = false;
        devices_sent = false;
        phase = TRACING;
        result = enable_all();
    }
    channel->status_detail = (unsigned)result;
    if (result == ABI_SUCCESS)
        return HELPER_TRACING;
    cupti_stop();
    plugin_stop();
    if (phase == STOPPED)
        cupti.Unsubscribe(subscriber);
    phase = DETACHED;
    return HELPER_CUPTI_FAILED;
}

/* A flush before CUDA has started would deadlock. */
void cupti_flush(bool forced)
{
    if (phase != TRACING || !cuda_is_up)
        return;
    if (!devices_sent)
        devices_send(open_loaded_driver());
    devices_sent = true;
    cupti.ActivityFlushAll(forced ? ABI_FLUSH_FORCED : 0);
    count_dropped(NULL, 0);
}

void cupti_stop(void)
{
    if (phase != TRACING)
        return;
    for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
        cupti.ActivityDisable(kinds[i]);
    is_last_flush = true;
    cupti_flush(true);
    phase = STOPPED;
}

/* Only cuptiFinalize() takes CUPTI's hooks out of the driver, and it is safe only as one of the
 * job's own calls returns. An idle job makes none, and should not be kept from its other profilers.
 */
void cupti_detach(bool may_finalize, unsigned session)
{
    unsigned wanted = FINALIZE_WANTED;

    if (phase != STOPPED)
        return;
    if (may_finalize && version >= CUPTI_FIRST_TO_FINALIZE) {
        phase = FINALIZE_WANTED;
        for (uint64_t end = boot_time() + FINALIZE_PATIENCE;
             phase == FINALIZE_WANTED && channel->session == session && boot_time() < end;)
            nap();
        while (!atomic_compare_exchange_strong(&phase, &wanted, STOPPED) && wanted == FINALIZING) {
            wanted = FINALIZE_WANTED;
            nap();
        }
    }
    if (phase == STOPPED)
        cupti.Unsubscribe(subscriber);
    phase = DETACHED;
}

void cupti_forget(void)
{
    phase = DETACHED;
}
