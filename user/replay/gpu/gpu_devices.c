#include "replay/gpu/gpu_devices.h"

#include <inttypes.h>
#include <string.h>

#include "replay/gpu/gpu_idle.h"
#include "replay/op_tracks.h"

#define NVIDIA "Nvidia" /* as xprof has it */
#define MAX_ORDINALS (4096 * MAX_GPUS)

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
    g_free(device->vendor);
    g_free(device);
}

static bool number_is_taken(const GPtrArray *devices, uint32_t number)
{
    EACH (const struct gpu_device, device, devices)
        if (device->number == number)
            return true;
    return false;
}

/* Processes with different CUDA_VISIBLE_DEVICES each call their GPU 0, so the UUID decides.
 * Where that is NULL, the ordinal stands for it. */
static struct gpu_device *find_device(struct replay *replay, uint64_t pid, uint64_t ordinal,
                                      const char *uuid)
{
    GPtrArray *devices = replay->timeline->gpus;
    void *key = GSIZE_TO_POINTER(pid << 32 | (uint32_t)ordinal);
    struct gpu_device *device = g_hash_table_lookup(replay->gpus_by_ordinal, key);

    if (device)
        return device;

    g_autofree char *id = uuid ? g_strdup(uuid) : g_strdup_printf("%" PRIu64, ordinal);
    for (size_t i = 0; i < devices->len && !device; i++)
        if (strcmp(((const struct gpu_device *)devices->pdata[i])->uuid, id) == 0 ||
            i == MAX_GPUS - 1)
            device = devices->pdata[i];
    if (!device) {
        device = NEW(struct gpu_device, .number = ordinal % MAX_GPUS, .name = g_strdup("GPU"),
                     .vendor = g_strdup(NVIDIA), .uuid = g_steal_pointer(&id),
                     .work = g_new0(struct device_work, 1));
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
    if (g_hash_table_size(replay->gpus_by_ordinal) < MAX_ORDINALS)
        g_hash_table_insert(replay->gpus_by_ordinal, key, device);
    return device;
}

const struct gpu_device *gpu_device(struct replay *replay, uint64_t pid, uint64_t ordinal)
{
    return find_device(replay, pid, ordinal, NULL);
}

void gpu_take_device(struct replay *replay, const struct record *record)
{
    struct gpu_device *device =
        find_device(replay, record->device.pid, record->device.ordinal, record_string(record, 1));

    g_free(device->name);
    g_free(device->vendor);
    device->name = g_strdup(record_string(record, 0));
    device->vendor = g_strdup(*record_string(record, 2) ? record_string(record, 2) : NVIDIA);
    device->clock_khz = record->device.clock_khz;
    device->cores = record->device.cores;
    device->bandwidth = record->device.bandwidth;
    device->memory = record->device.memory;
    device->major = record->device.major;
    device->minor = record->device.minor;
}
