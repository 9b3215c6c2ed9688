/* What NVML has said of the GPUs that the targets use. */
#pragma once

#include "model/timeline.h"

#define MAX_HEALTH_GPUS 64

struct gpu_reading {
    const struct process *process;
    uint64_t time;
    uint32_t index;     /* as nvidia-smi numbers it */
    uint64_t silent_ns; /* these three are as in its record */
    uint64_t faults;
    uint64_t gauges[GAUGE_COUNT];
};

struct gpu_xid {
    const struct process *process;
    uint64_t code;
};

static inline bool gpu_knows(const struct gpu_reading *reading, enum gpu_gauge gauge)
{
    return reading->gauges[gauge] != 0;
}

/* 0 if it is not known. */
static inline uint64_t gpu_gauge(const struct gpu_reading *reading, enum gpu_gauge gauge)
{
    return reading->gauges[gauge] - gpu_knows(reading, gauge);
}

static inline uint64_t gpu_watts(const struct gpu_reading *reading, enum gpu_gauge gauge)
{
    return (gpu_gauge(reading, gauge) + 500) / 1000;
}

/* What keeps a busy GPU's clock well below what a healthy one has. */
enum gpu_throttle {
    THROTTLE_NONE,
    THROTTLE_HEAT,
    THROTTLE_POWER_BRAKE,
    THROTTLE_HARDWARE,
    THROTTLE_POWER_LIMIT, /* which someone has lowered */
    THROTTLE_COUNT,
};

enum gpu_throttle gpu_throttle_of(const struct gpu_reading *reading);
const char *gpu_throttle_name(enum gpu_throttle throttle);

/* These give a few words, or NULL: for the worst of those faults, and for an Xid that blames the
 * GPU. Other Xids can come from a bug in the job. */
const char *gpu_fault_meaning(uint64_t faults);
const char *gpu_xid_meaning(uint64_t code);

/* One GPU, over the whole timeline. It has no `process` in its readings. */
struct gpu_health {
    char name[96];
    char uuid[96];
    bool is_presumed; /* nothing has shown that a target uses it */
    struct gpu_reading latest;
    uint64_t round;
    uint64_t faults;
    uint64_t uncorrected; /* the last gauge that was known, and how much that has risen */
    uint64_t new_uncorrected;
    uint64_t xid; /* the first that blames it, or 0 */
    uint64_t busy_readings;
    struct throttling {
        uint64_t readings;
        uint64_t clock_sum;
        struct gpu_reading latest;
    } throttling[THROTTLE_COUNT];
};

/* `gpus` is a timeline's `gpu_health`, which has NULL for an index that was not seen. These return
 * false for a record that cannot be. */
bool gpu_health_take_state(GPtrArray *gpus, const struct record *record,
                           struct gpu_reading *reading);
bool gpu_health_take_xid(GPtrArray *gpus, const struct record *record);
