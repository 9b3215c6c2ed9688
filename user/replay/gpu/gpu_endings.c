#include "replay/gpu/gpu_endings.h"

#include "base/containers.h"
#include "base/sorted.h"

#define MAX_EXECUTIONS 500000
#define CALL_SLOTS (1U << 18)

struct execution {
    uint64_t begin;
    uint64_t end; /* of queueing its work; 0 if that was not seen */
    uint64_t done_at;
};

struct call {
    uint32_t pid;
    uint32_t correlation;
    struct execution *execution; /* or NULL */
    bool has_nodes;
    bool has_other_work;
};

struct gpu_endings {
    GHashTable *threads; /* by tid: a GArray of its executions */
    size_t count;
    struct call *calls;
    uint64_t last_work_at;
    bool is_doubtful; /* records were lost, or tied to the wrong calls */
};

struct gpu_endings *gpu_endings_new(void)
{
    return NEW(struct gpu_endings,
               .threads = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref));
}

void gpu_endings_free(struct gpu_endings *endings)
{
    g_hash_table_unref(endings->threads);
    g_free(endings->calls);
    g_free(endings);
}

void gpu_endings_list_executions(struct gpu_endings *endings, const struct record *record)
{
    if ((record->type != RECORD_BEGIN && record->type != RECORD_END) ||
        record->span.kind != SPAN_EXECUTION || record->span.group != GROUP_GPU_LAUNCH ||
        endings->count == MAX_EXECUTIONS)
        return;

    void *key = GUINT_TO_POINTER((uint32_t)record->span.tid);
    GArray *own = g_hash_table_lookup(endings->threads, key);
    struct execution *last = own ? &g_array_index(own, struct execution, own->len - 1) : NULL;

    if (record->type == RECORD_END) {
        if (last && !last->end)
            last->end = record->time;
        return;
    }
    if (!own)
        g_hash_table_insert(endings->threads, key,
                            own = g_array_new(false, false, sizeof(struct execution)));
    g_array_append_vals(own, &(struct execution){record->time}, 1);
    endings->count++;
}

static struct execution *find(const struct gpu_endings *endings, uint64_t tid, uint64_t time)
{
    GArray *own = g_hash_table_lookup(endings->threads, GUINT_TO_POINTER((uint32_t)tid));
    size_t count = own ? count_up_to(own->data, own->len, sizeof(struct execution), time) : 0;
    struct execution *latest = count ? &g_array_index(own, struct execution, count - 1) : NULL;

    return latest && time <= latest->end ? latest : NULL;
}

static struct call *slot_of(struct gpu_endings *endings, uint64_t pid, uint64_t correlation)
{
    if (!endings->calls)
        endings->calls = g_new0(struct call, CALL_SLOTS);
    return &endings->calls[(pid * 40503 + correlation) % CALL_SLOTS];
}

/* One call queues a graph or something else, and never both. */
static void match(struct gpu_endings *endings, const struct record *record)
{
    struct call *call = slot_of(endings, record->work.pid, record->work.correlation);

    endings->last_work_at = MAX(endings->last_work_at, record->time);
    if (call->pid != record->work.pid || call->correlation != record->work.correlation) {
        endings->is_doubtful |= record->work.node != 0;
        return;
    }
    *(record->work.node ? &call->has_nodes : &call->has_other_work) = true;
    endings->is_doubtful |= call->has_nodes && call->has_other_work;
    if (call->execution)
        call->execution->done_at = MAX(call->execution->done_at, record->time);
}

void gpu_endings_match_work(struct gpu_endings *endings, const struct record *record)
{
    if (record->type == RECORD_GPU_CALL)
        *slot_of(endings, record->call.pid, record->call.correlation) =
            (struct call){(uint32_t)record->call.pid, (uint32_t)record->call.correlation,
                          find(endings, record->call.tid, record->time)};
    else if (record->type == RECORD_GPU_WORK)
        match(endings, record);
    else if (record->type == RECORD_GPU_LOSS ||
             (record->type == RECORD_GPU_TRACING && record->gpu_tracing.state != GPU_TRACING_CUT))
        endings->is_doubtful = true;
}

/* The recording may have stopped in the middle of the last one. */
uint64_t gpu_endings_find(const struct gpu_endings *endings, uint64_t tid, uint64_t time)
{
    const struct execution *execution = endings->is_doubtful ? NULL : find(endings, tid, time);

    return execution && execution->done_at < endings->last_work_at ? execution->done_at : 0;
}
