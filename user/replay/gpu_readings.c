#include "replay/gpu_readings.h"

#include <inttypes.h>

#include "model/gpu_health.h"
#include "replay/notices.h"
#include "replay/processes.h"

void gpu_readings_take_state(struct replay *replay, const struct record *record)
{
    struct gpu_reading reading;

    if (!gpu_health_take_state(replay->timeline->gpu_health, record, &reading))
        return;
    reading.process = processes_find(replay, record->gpu_state.pid);
    EMIT(replay, gpu_reading, &reading);
}

void gpu_readings_take_xid(struct replay *replay, const struct record *record)
{
    if (!gpu_health_take_xid(replay->timeline->gpu_health, record))
        return;

    struct gpu_xid xid = {.process = processes_find(replay, record->gpu_xid.pid),
                          .code = record->gpu_xid.code};
    g_autofree char *text = g_strdup_printf("Xid %" PRIu64 " on nvidia-smi's GPU %" PRIu64,
                                            xid.code, record->gpu_xid.index);

    replay_mark(replay, xid.process, "GPU errors", text, record->time, record->time);
    EMIT(replay, gpu_xid, &xid);
}
