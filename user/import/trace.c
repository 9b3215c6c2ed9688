#include "import/trace.h"

#include <string.h>

#define SPOOL_MEMORY (32U << 20)
#define MAX_TEXT_BYTES (48U << 20)
#define TEXT_OVERHEAD 32
#define MAX_THREADS 4096 /* these three are of one process */
#define MAX_DEVICES 1024
#define MAX_OPS 300000
#define MAX_DISTANCE (86400 * NS_PER_SECOND) /* between two events of one file */
#define MAX_TIME (UINT64_MAX / 4)

/* A device's clock may be this far ahead of the host's. */
#define WORK_DELAY (10 * NS_PER_MS)

enum {
    UNTIMED_LINE,
    TIMED_LINE
};

static void free_device(void *data)
{
    struct trace_device *device = data;

    g_clear_pointer(&device->open, g_array_unref);
    g_free(device);
}

static void free_process(void *data)
{
    struct trace_process *process = data;

    g_hash_table_unref(process->threads);
    g_hash_table_unref(process->devices);
    g_hash_table_unref(process->ops);
    g_hash_table_unref(process->modules);
    g_free(process);
}

struct trace *trace_new(void)
{
    return NEW(struct trace, .processes = g_ptr_array_new_with_free_func(free_process),
               .warnings = g_ptr_array_new(), .texts = g_string_chunk_new(1U << 16),
               .known_texts = g_hash_table_new(g_str_hash, g_str_equal));
}

void trace_free(struct trace *trace)
{
    g_clear_pointer(&trace->spool, spool_free);
    g_ptr_array_unref(trace->processes);
    g_ptr_array_unref(trace->warnings);
    g_hash_table_unref(trace->known_texts);
    g_string_chunk_free(trace->texts);
    g_free(trace);
}

void trace_begin(struct trace *trace, int scratch)
{
    g_clear_pointer(&trace->spool, spool_free);
    trace->spool = spool_new(scratch, SPOOL_MEMORY);
}

static const char *keep_text(struct trace *trace, const char *text)
{
    char *known = g_hash_table_lookup(trace->known_texts, text);

    if (known)
        return known;
    if (trace->text_bytes > MAX_TEXT_BYTES) {
        trace->is_full = true;
        return *text ? "(too many names)" : "";
    }
    known = g_string_chunk_insert(trace->texts, text);
    g_hash_table_add(trace->known_texts, known);
    trace->text_bytes += strlen(text) + TEXT_OVERHEAD;
    return known;
}

const char *trace_sized_text(struct trace *trace, const char *text, size_t size)
{
    char copy[RECORD_MAX_STRING_SIZE + 1];

    *(char *)mempcpy(copy, text, MIN(size, RECORD_MAX_STRING_SIZE)) = '\0';
    return keep_text(trace, copy);
}

const char *trace_text(struct trace *trace, const char *text)
{
    return strlen(text) > RECORD_MAX_STRING_SIZE
               ? trace_sized_text(trace, text, RECORD_MAX_STRING_SIZE)
               : keep_text(trace, text);
}

static guint hash_op(const void *data)
{
    const struct trace_op *op = data;

    return g_direct_hash(op->name) * 31 + g_direct_hash(op->module) + (guint)op->program;
}

static gboolean ops_equal(const void *left, const void *right)
{
    const struct trace_op *a = left;
    const struct trace_op *b = right;

    return a->name == b->name && a->module == b->module && a->program == b->program;
}

struct trace_process *trace_add_process(struct trace *trace, const char *file)
{
    struct trace_process *process =
        NEW(struct trace_process, .file = trace_text(trace, file), .host = "",
            .threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
            .devices = g_hash_table_new_full(NULL, NULL, NULL, free_device),
            .modules = g_hash_table_new(NULL, NULL),
            .ops = g_hash_table_new_full(hash_op, ops_equal, g_free, NULL));

    g_ptr_array_add(trace->processes, process);
    return process;
}

void trace_end_file(struct trace *trace, struct trace_process *process)
{
    process->epoch = process->epoch < MAX_TIME ? process->epoch : 0;
    spool_end_batch(trace->spool, process->epoch);
    if (process->stopped_at > process->begin && process->stopped_at < process->end)
        process->end = MAX(process->stopped_at, process->work_end);
    process->begin += process->epoch;
    process->end += process->epoch;
    EACH_VALUE (struct trace_thread, thread, process->threads) {
        thread->begin += process->epoch;
        thread->end = MAX(MIN(thread->end + process->epoch, process->end), thread->begin);
    }
}

static bool has_room(struct trace *trace, GHashTable *table, guint limit)
{
    trace->is_full |= g_hash_table_size(table) >= limit;
    return g_hash_table_size(table) < limit;
}

struct trace_thread *trace_thread(struct trace *trace, struct trace_process *process, uint64_t id)
{
    struct trace_thread *thread = g_hash_table_lookup(process->threads, GSIZE_TO_POINTER(id));

    if (!thread && has_room(trace, process->threads, MAX_THREADS))
        g_hash_table_insert(
            process->threads, GSIZE_TO_POINTER(id),
            thread = NEW(struct trace_thread, .process = process, .name = "", .own_id = id));
    return thread;
}

struct trace_device *trace_device(struct trace *trace, struct trace_process *process,
                                  uint64_t ordinal)
{
    struct trace_device *device = g_hash_table_lookup(process->devices, GSIZE_TO_POINTER(ordinal));

    if (!device && has_room(trace, process->devices, MAX_DEVICES))
        g_hash_table_insert(
            process->devices, GSIZE_TO_POINTER(ordinal),
            device = NEW(struct trace_device, .process = process, .name = "", .vendor = "",
                         .record = {.type = RECORD_GPU_DEVICE, .device.ordinal = ordinal}));
    return device;
}

struct trace_op *trace_op(struct trace *trace, struct trace_process *process, const char *module,
                          const char *name, uint64_t program)
{
    struct trace_op key = {.module = module,
                           .name = name,
                           .program = program,
                           .op_name = "",
                           .sources = "",
                           .shape = "",
                           .operands = ""};
    struct trace_op *op = g_hash_table_lookup(process->ops, &key);

    if (!op && has_room(trace, process->ops, MAX_OPS))
        g_hash_table_add(process->ops, op = g_memdup2(&key, sizeof(key)));
    return op;
}

static bool can_be(const struct trace_event *event)
{
    const struct trace_process *process = event->process;

    if ((event->kind <= EVENT_CALL && !event->thread) ||
        (event->kind == EVENT_WORK && !event->device) || event->end < event->begin ||
        event->end >= MAX_TIME)
        return false;
    return (process->end ? MAX(process->end, event->end) - MIN(process->begin, event->begin)
                         : event->end - event->begin) < MAX_DISTANCE;
}

static void widen(uint64_t *begin, uint64_t *end, const struct trace_event *event)
{
    *begin = *end ? MIN(*begin, event->begin) : event->begin;
    *end = MAX(*end, event->end + 1);
}

/* The times are in the key, and not again in the data. */
#define UNSTORED offsetof(struct trace_event, process)
#define STORED (sizeof(struct trace_event) - UNSTORED)

static uint64_t delay_of(enum event_kind kind)
{
    return kind == EVENT_WORK ? WORK_DELAY : 0;
}

void trace_add(struct trace *trace, const struct trace_event *event, const void *extra,
               size_t extra_size)
{
    struct trace_process *process = event->process;
    bool is_timed = event->kind != EVENT_HLO && event->kind != EVENT_COUNT;
    uint8_t data[STORED + TRACE_MAX_EXTRA];
    struct spool_key key = {.begin =
                                is_timed ? event->begin + delay_of(event->kind) : trace->serial++,
                            .length = event->end - event->begin,
                            .line = is_timed ? TIMED_LINE : UNTIMED_LINE,
                            .size = (uint32_t)(STORED + MIN(extra_size, TRACE_MAX_EXTRA))};

    if (is_timed && !can_be(event)) {
        process->skipped++;
        return;
    }
    if (is_timed)
        widen(&process->begin, &process->end, event);
    if (is_timed && event->kind != EVENT_PYTHON)
        process->work_end = MAX(process->work_end, event->end + 1);
    if (event->thread) {
        widen(&event->thread->begin, &event->thread->end, event);
        event->thread->events++;
        event->thread->runs_ops |= event->kind >= EVENT_EAGER_OP && event->kind <= EVENT_DISPATCH;
    }
    if (event->kind == EVENT_WORK)
        event->device->has_work = true;
    process->kinds |= UINT64_C(1) << event->kind;
    memcpy(data, (const char *)event + UNSTORED, STORED);
    if (extra_size)
        memcpy(data + STORED, extra, key.size - STORED);
    spool_add(trace->spool, &key, data);
}

bool trace_next(struct trace *trace, struct sorted_event *next)
{
    struct spool_key key;
    const char *data = spool_next(trace->spool, &key);

    if (!data)
        return false;
    memcpy((char *)&next->event + UNSTORED, data, STORED);
    next->turn = key.line == TIMED_LINE ? key.begin : 0;
    next->event.begin = next->turn - delay_of(next->event.kind);
    next->event.end = MIN(next->event.begin + MAX(key.length, 1), next->event.process->end);
    next->extra = data + STORED;
    next->extra_size = key.size - STORED;
    return true;
}
