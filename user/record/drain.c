#include "record/drain.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "capture/notice.h"

#define MAX_QUEUED_BYTES (48U << 20)
#define BATCH_SIZE (1U << 20)

/* What jitscope's own death can cost. */
#define FLUSH_INTERVAL (250 * NS_PER_MS)

enum item_type {
    ITEM_EVENTS,
    ITEM_RECORD,
    ITEM_FACTS,
    ITEM_HELPER,
    ITEM_QUIT
};

struct item {
    enum item_type type;
    uint8_t *events; /* each after a uint64_t with its size, and padded to 8 */
    size_t size;
    struct record record; /* FACTS and HELPER use its time and its process's pid */
    struct facts facts;
};

struct drain {
    struct resolver *resolver;
    struct record_output *output;
    GAsyncQueue *queue;
    GAsyncQueue *spare_batches; /* reused, since touching new memory costs more than the copy */
    GThread *thread;
    atomic_size_t queued_bytes;
    atomic_int write_error;

    GMutex lock; /* for the rest */
    struct ring *ring;
    struct item *batch;
    struct drain_totals totals;
    uint64_t losses; /* those that have been queued */
    uint64_t last_time;
};

static void resolve_events(struct drain *drain, struct item *item)
{
    for (size_t at = 0; at < item->size;) {
        uint64_t size = *(const uint64_t *)(item->events + at);

        resolver_event(drain->resolver, (const void *)(item->events + at + 8), size);
        at += 8 + (size + 7) / 8 * 8;
    }
    drain->queued_bytes -= BATCH_SIZE;
    if (g_async_queue_length(drain->spare_batches) < 2)
        g_async_queue_push(drain->spare_batches, item->events);
    else
        g_free(item->events);
}

static void *resolve_queue(void *context)
{
    struct drain *drain = context;
    uint64_t flushed_at = 0;

    for (;;) {
        g_autofree struct item *item =
            g_async_queue_timeout_pop(drain->queue, FLUSH_INTERVAL / 1000);

        if (item && item->type == ITEM_QUIT)
            return NULL;
        if (item && item->type == ITEM_EVENTS) {
            resolve_events(drain, item);
        } else if (item && item->type == ITEM_RECORD) {
            resolver_record(drain->resolver, &item->record);
            g_strfreev((char **)item->record.strings);
        } else if (item && item->type == ITEM_HELPER) {
            resolver_helper(drain->resolver, (pid_t)item->record.process.pid, item->record.time,
                            item->events, item->size);
            drain->queued_bytes -= item->size;
            g_free(item->events);
        } else if (item) {
            resolver_learn(drain->resolver, (pid_t)item->record.process.pid, item->record.time,
                           &item->facts);
            process_counts_release(item->facts.counts);
        }
        if (clock_now() - flushed_at >= FLUSH_INTERVAL ||
            (item && item->record.type == RECORD_TICK)) {
            drain->write_error = drain->output->flush(drain->output);
            flushed_at = clock_now();
        }
    }
}

static void send_batch(struct drain *drain)
{
    if (drain->batch)
        g_async_queue_push(drain->queue, g_steal_pointer(&drain->batch));
}

static void send_item(struct drain *drain, const struct item *item)
{
    send_batch(drain);
    g_async_queue_push(drain->queue, g_memdup2(item, sizeof(*item)));
}

/* `counter` is the low half of BPF's count. Events from two CPUs may carry it out of order. */
static void note_losses(struct drain *drain, uint32_t counter)
{
    int32_t missing = (int32_t)(counter - (uint32_t)drain->losses);

    if (missing <= 0)
        return;
    drain->losses += (uint64_t)missing;
    send_item(drain, &(struct item){ITEM_RECORD, .record = {RECORD_LOSS, drain->last_time,
                                                            .loss = {(uint64_t)missing}}});
}

static int take_event(void *context, void *data, size_t size)
{
    struct drain *drain = context;
    const struct event_header *event = data;

    drain->totals.events++;
    drain->totals.bytes += size;
    if (event->type == EVENT_SAMPLE || event->type == EVENT_TASK || event->type == EVENT_WAIT)
        size = ((const struct stack_event *)data)->stack_offset +
               ((const struct stack_event *)data)->stack_size;

    note_losses(drain, event->losses);
    if (drain->batch && drain->batch->size + 16 + size > BATCH_SIZE)
        send_batch(drain);
    if (!drain->batch) {
        uint8_t *spare = g_async_queue_try_pop(drain->spare_batches);

        drain->batch = g_new0(struct item, 1);
        drain->batch->events = spare ? spare : g_malloc(BATCH_SIZE);
        drain->queued_bytes += BATCH_SIZE;
    }

    uint8_t *at = drain->batch->events + drain->batch->size;
    *(uint64_t *)at = size;
    memcpy(at + 8, data, size);
    drain->batch->size += 8 + (size + 7) / 8 * 8;
    drain->last_time = MAX(drain->last_time, event->time);

    return drain->queued_bytes < MAX_QUEUED_BYTES ? 0 : -EAGAIN;
}

/* Returns whether it got to the end of the ring. */
static bool read_ring(struct drain *drain)
{
    if (!drain->ring)
        return true;
    /* Losses that no later event has told of lie after everything that is in the ring now. */
    uint64_t losses = drain->ring->count_losses(drain->ring);
    bool emptied =
        drain->queued_bytes < MAX_QUEUED_BYTES && drain->ring->read(drain->ring, take_event, drain);

    if (emptied)
        note_losses(drain, (uint32_t)losses);
    send_batch(drain);
    return emptied;
}

struct drain *drain_new(struct ring *ring, struct resolver *resolver, struct record_output *output)
{
    struct drain *drain = g_new0(struct drain, 1);

    g_mutex_init(&drain->lock);
    drain->ring = ring;
    drain->resolver = resolver;
    drain->output = output;
    drain->queue = g_async_queue_new();
    drain->spare_batches = g_async_queue_new_full(g_free);
    drain->thread = g_thread_new("resolver", resolve_queue, drain);
    return drain;
}

void drain_free(struct drain *drain)
{
    if (!drain)
        return;
    send_item(drain, &(struct item){.type = ITEM_QUIT});
    g_thread_join(drain->thread);
    g_async_queue_unref(drain->queue);
    g_async_queue_unref(drain->spare_batches);
    g_mutex_clear(&drain->lock);
    g_free(drain);
}

struct drain_totals drain_events(struct drain *drain)
{
    g_mutex_lock(&drain->lock);
    read_ring(drain);
    struct drain_totals totals = drain->totals;
    g_mutex_unlock(&drain->lock);
    return totals;
}

static void send_in_order(struct drain *drain, struct item *item)
{
    g_mutex_lock(&drain->lock);
    item->record.time = clock_now();
    while (!read_ring(drain) && drain->last_time < item->record.time)
        g_usleep(1000);
    drain->last_time = MAX(drain->last_time, item->record.time);
    send_item(drain, item);
    g_mutex_unlock(&drain->lock);
}

void drain_stack(struct drain *drain, const struct stack_event *event)
{
    size_t size = event->stack_offset + event->stack_size;
    g_autofree struct stack_event *copy = g_memdup2(event, size);

    g_mutex_lock(&drain->lock);
    while (!read_ring(drain))
        g_usleep(1000);
    copy->header.time = clock_now();
    copy->header.losses = (uint32_t)drain->losses;
    take_event(drain, copy, size);
    send_batch(drain);
    g_mutex_unlock(&drain->lock);
}

void drain_record(struct drain *drain, const struct record *record)
{
    struct item item = {ITEM_RECORD, .record = *record};
    char **strings = g_new0(char *, record->string_count + 1);

    for (size_t i = 0; i < record->string_count; i++)
        strings[i] = g_strdup(record->strings[i]);
    item.record.strings = (const char *const *)strings;
    send_in_order(drain, &item);
}

void drain_facts(struct drain *drain, pid_t pid, const struct facts *facts)
{
    struct item item = {ITEM_FACTS, .record.process.pid = (uint64_t)pid, .facts = *facts};

    item.facts.counts = g_atomic_rc_box_acquire(facts->counts);
    send_in_order(drain, &item);
}

void drain_helper(struct drain *drain, pid_t pid, const uint8_t *messages, size_t size)
{
    drain->queued_bytes += size;
    send_in_order(drain, &(struct item){ITEM_HELPER, g_memdup2(messages, size), size,
                                        .record.process.pid = (uint64_t)pid});
}

/* The rest of the queue is left to BPF's events. */
bool drain_has_room(const struct drain *drain)
{
    return drain->queued_bytes < MAX_QUEUED_BYTES / 2;
}

void drain_notice(struct drain *drain, const char *shape, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree struct record *notice = notice_new_valist(shape, format, args);
    va_end(args);
    drain_record(drain, notice);
}

int drain_write_error(const struct drain *drain)
{
    return drain->write_error;
}
