/* The GPUs and their work. CUPTI hands its buffers over in any order, so the work is held back and
 * sorted. Only then can streams be drawn and idle time be found. */
#include <inttypes.h>
#include <string.h>

#include "replay/state.h"

#include "base/sorted.h"
#include "model/scopes.h"

#define HELD_BACK 100000
#define MAX_STREAMS 4096

struct device_work {
    struct idle_finder *idle;
    GHashTable *first_codes; /* by op: the kernel that its runs are counted by */
    GHashTable *lanes;       /* by process and stream: when each lane is free */
    GHashTable *canvases;    /* by process: its struct op_tracks */
};

void gpu_free_device(void *data)
{
    struct gpu_device *device = data;

    idle_finder_free(device->work->idle);
    g_hash_table_unref(device->work->first_codes);
    g_hash_table_unref(device->work->lanes);
    g_hash_table_unref(device->work->canvases);
    g_free(device->work);
    g_free(device->name);
    g_free(device->uuid);
    g_free(device);
}

static bool number_is_taken(const GPtrArray *devices, uint32_t number)
{
    for (size_t i = 0; i < devices->len; i++)
        if (((const struct gpu_device *)devices->pdata[i])->number == number)
            return true;
    return false;
}

/* Processes with different CUDA_VISIBLE_DEVICES each call their GPU 0, so the UUID decides. */
static struct gpu_device *find_device(struct replay *replay, uint64_t pid, uint64_t ordinal,
                                      const char *uuid)
{
    GPtrArray *devices = replay->timeline->gpus;
    void *key = GSIZE_TO_POINTER(pid << 32 | (uint32_t)ordinal);
    struct gpu_device *device = g_hash_table_lookup(replay->gpus_by_ordinal, key);

    if (device)
        return device;
    for (size_t i = 0; i < devices->len && !device; i++)
        if (strcmp(((const struct gpu_device *)devices->pdata[i])->uuid, uuid) == 0 ||
            i == MAX_GPUS - 1)
            device = devices->pdata[i];
    if (!device) {
        device = g_new(struct gpu_device, 1);
        *device = (struct gpu_device){.number = ordinal % MAX_GPUS,
                                      .name = g_strdup("GPU"),
                                      .uuid = g_strdup(uuid),
                                      .work = g_new0(struct device_work, 1)};
        device->work->idle = idle_finder_new(device);
        device->work->first_codes = g_hash_table_new(NULL, NULL);
        device->work->lanes =
            g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
        device->work->canvases =
            g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)op_tracks_free);
        while (number_is_taken(devices, device->number))
            device->number = (device->number + 1) % MAX_GPUS;
        g_ptr_array_add(devices, device);
    }
    if (g_hash_table_size(replay->gpus_by_ordinal) < MAX_STREAMS * MAX_GPUS)
        g_hash_table_insert(replay->gpus_by_ordinal, key, device);
    return device;
}

const struct gpu_device *gpu_device(struct replay *replay, uint64_t pid, uint64_t ordinal)
{
    const struct gpu_device *known = g_hash_table_lookup(
        replay->gpus_by_ordinal, GSIZE_TO_POINTER(pid << 32 | (uint32_t)ordinal));
    g_autofree char *uuid = known ? NULL : g_strdup_printf("%" PRIu64, ordinal);

    return known ? known : find_device(replay, pid, ordinal, uuid);
}

void gpu_take_device(struct replay *replay, const struct record *record)
{
    struct gpu_device *device =
        find_device(replay, record->device.pid, record->device.ordinal, record_string(record, 1));

    g_free(device->name);
    device->name = g_strdup(record_string(record, 0));
    device->clock_khz = record->device.clock_khz;
    device->cores = record->device.cores;
    device->bandwidth = record->device.bandwidth;
    device->memory = record->device.memory;
    device->major = record->device.major;
    device->minor = record->device.minor;
}

struct idle_finder *gpu_idle_finder(const struct gpu_device *device)
{
    return device->work->idle;
}

static size_t describe(const struct gpu_work *work, struct span_arg *args, char *details,
                       size_t size)
{
    const struct op *op = work->op;
    size_t count = 0;

    g_snprintf(details, size, "%s %s:%" PRIu64, work->code->file,
               work->kind == GPU_COPY ? "size" : "num_bytes", work->bytes);
    if (work->kind == GPU_KERNEL)
        args[count++] = (struct span_arg){"kernel_details", ARG_LABEL, .text = work->code->file};
    else
        args[count++] =
            (struct span_arg){work->kind == GPU_COPY ? "memcpy_details" : "memset_details",
                              ARG_TEXT, .text = details};
    if (work->correlation)
        args[count++] = (struct span_arg){"correlation_id", ARG_UINT, .natural = work->correlation};
    if (work->node)
        args[count++] = (struct span_arg){"cuda_graph_node_id", ARG_UINT, .natural = work->node};
    return count + (op ? op_describe(op, work->op_is_known, args + count) : 0);
}

static void hand_over(struct replay *replay, struct gpu_work *work)
{
    struct device_work *device = work->device->work;
    void *stream = GSIZE_TO_POINTER((uint64_t)work->process->index << 32 | work->stream);
    GArray *lanes = g_hash_table_lookup(device->lanes, stream);
    struct op_tracks *canvas = g_hash_table_lookup(device->canvases, work->process);
    struct span_arg args[MAX_SPAN_ARGS];
    char details[256];

    if (!lanes && g_hash_table_size(device->lanes) == MAX_STREAMS) {
        replay->timeline->quality.lost_gpu_records++;
        return;
    }
    if (!lanes)
        g_hash_table_insert(device->lanes, stream,
                            lanes = g_array_new(false, true, sizeof(uint64_t)));
    if (!canvas)
        g_hash_table_insert(device->canvases, (void *)work->process,
                            canvas = op_tracks_new(work->device));
    if (work->op && !g_hash_table_contains(device->first_codes, work->op))
        g_hash_table_insert(device->first_codes, (void *)work->op, (void *)work->code);
    work->begins_run =
        work->op_is_known && g_hash_table_lookup(device->first_codes, work->op) == work->code;
    idle_take_work(replay, device->idle, work);
    work->lane =
        take_lane(lanes, work->begin + 1, work->end); /* a graph's branches share a stream */
    work->args = args;
    work->arg_count = describe(work, args, details, sizeof(details));
    EMIT(replay, gpu_work, work);
    if (work->op)
        op_tracks_add_gpu_work(replay, canvas, work);
}

static void release(struct replay *replay, guint count)
{
    g_array_sort(replay->held_work, compare_first_words);
    for (guint i = 0; i < count; i++)
        hand_over(replay, &g_array_index(replay->held_work, struct gpu_work, i));
    g_array_remove_range(replay->held_work, 0, count);
}

static enum gpu_purpose purpose_of(const struct gpu_work *work)
{
    if ((work->op && work->op->is_collective) || g_str_has_prefix(work->code->name, "nccl"))
        return FOR_COLLECTIVE;
    return work->kind == GPU_COPY && !g_str_equal(work->code->name, "MemcpyD2D") ? FOR_TRANSFER
                                                                                 : FOR_COMPUTING;
}

/* A transfer outside any module has no op to miss. */
static void count_work(struct replay *replay, const struct gpu_work *work)
{
    const struct op *op = work->op;
    uint64_t length = work->end - work->begin;

    replay->timeline->quality.gpu_records++;
    replay->timeline->quality.gpu_ns += length;
    if (!op)
        replay->gpu_ns_without_module += work->kind == GPU_KERNEL ? length : 0;
    else if (!work->op_is_known)
        replay->gpu_ns_without_op += length;
    else if (g_str_equal(op->scope->frame->name, NO_SCOPE) || !(op->sources->len || work->source))
        replay->gpu_ns_without_line += length;
}

void gpu_take_work(struct replay *replay, const struct record *record)
{
    struct timeline *timeline = replay->timeline;
    struct gpu_work work = {.begin = replay_begin_of(replay, record, MAX(record->work.duration, 1)),
                            .end = record->time,
                            .stream = (uint32_t)record->work.stream,
                            .kind = (enum gpu_work_kind)record->work.kind,
                            .code = catalog_find_frame(timeline->catalog, record->work.frame),
                            .node = record->work.node,
                            .bytes = record->work.bytes};

    if ((uint32_t)record->work.pid == 0 || work.begin == work.end || !work.code ||
        record->work.kind < GPU_KERNEL || record->work.kind > GPU_MEMSET)
        return;

    struct process *process = tasks_process(replay, record->work.pid);
    work.process = process;
    work.device = gpu_device(replay, process->pid, record->work.device);
    gpu_find_origin(replay, process, record->work.correlation, &work);
    work.purpose = purpose_of(&work);
    count_work(replay, &work);
    if (g_array_append_val(replay->held_work, work)->len == 2 * HELD_BACK)
        release(replay, HELD_BACK);
}

void gpu_finish(struct replay *replay)
{
    GHashTableIter iterator;
    void *process;
    void *canvas;

    release(replay, replay->held_work->len);
    for (size_t i = 0; i < replay->timeline->gpus->len; i++) {
        const struct gpu_device *device = replay->timeline->gpus->pdata[i];

        idle_finish(replay, device->work->idle);
        g_hash_table_iter_init(&iterator, device->work->canvases);
        while (g_hash_table_iter_next(&iterator, &process, &canvas))
            op_tracks_close(replay, process, canvas, NULL);
    }
}
