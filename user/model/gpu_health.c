#include "model/gpu_health.h"

#include <string.h>

#define BUSY_PERCENT 50
#define LOW_CLOCK 0.75       /* of its highest */
#define LOW_POWER_LIMIT 0.75 /* of its default */

static bool is_busy(const struct gpu_reading *reading)
{
    return gpu_gauge(reading, GAUGE_USE) >= BUSY_PERCENT;
}

static bool is_below(const struct gpu_reading *reading, enum gpu_gauge gauge, double part,
                     enum gpu_gauge whole)
{
    return gpu_knows(reading, gauge) &&
           (double)gpu_gauge(reading, gauge) < part * (double)gpu_gauge(reading, whole);
}

/* An idle GPU lowers its clock, and a healthy busy one runs into its default power limit. */
enum gpu_throttle gpu_throttle_of(const struct gpu_reading *reading)
{
    uint64_t reasons = gpu_gauge(reading, GAUGE_SLOWDOWNS);

    if (!is_busy(reading) || !is_below(reading, GAUGE_CLOCK, LOW_CLOCK, GAUGE_MAX_CLOCK))
        return THROTTLE_NONE;
    if (reasons & (SLOWDOWN_SOFTWARE_THERMAL | SLOWDOWN_HARDWARE_THERMAL))
        return THROTTLE_HEAT;
    if (reasons & SLOWDOWN_POWER_BRAKE)
        return THROTTLE_POWER_BRAKE;
    if (reasons & SLOWDOWN_HARDWARE)
        return THROTTLE_HARDWARE;
    return reasons & SLOWDOWN_POWER_CAP &&
                   is_below(reading, GAUGE_POWER_LIMIT, LOW_POWER_LIMIT, GAUGE_DEFAULT_POWER_LIMIT)
               ? THROTTLE_POWER_LIMIT
               : THROTTLE_NONE;
}

const char *gpu_throttle_name(enum gpu_throttle throttle)
{
    static const char *const names[] = {[THROTTLE_NONE] = "none",
                                        [THROTTLE_HEAT] = "heat",
                                        [THROTTLE_POWER_BRAKE] = "power_brake",
                                        [THROTTLE_HARDWARE] = "hardware",
                                        [THROTTLE_POWER_LIMIT] = "power_limit"};

    return names[throttle];
}

const char *gpu_fault_meaning(uint64_t faults)
{
    return faults & GPU_FAULT_LOST          ? "cannot be reached any more"
           : faults & GPU_FAULT_NEEDS_RESET ? "needs a reset"
           : faults & GPU_FAULT_REMAPPING   ? "has failed to replace a bad row of its memory"
                                            : NULL;
}

const char *gpu_xid_meaning(uint64_t code)
{
    switch (code) {
    case 48:
    case 94:
    case 95:
    case 140:
        return "an ECC error that could not be corrected";
    case 62:
        return "a halt of its microcontroller";
    case 64:
        return "a failure to retire bad memory";
    case 74:
        return "an error of NVLink";
    case 79:
        return "a fall off the bus";
    case 119:
    case 120:
        return "a failure of its system processor";
    default:
        return NULL;
    }
}

static struct gpu_health *find(GPtrArray *gpus, uint64_t index)
{
    if (index >= MAX_HEALTH_GPUS)
        return NULL;
    if (index >= gpus->len)
        g_ptr_array_set_size(gpus, (int)index + 1);
    if (!gpus->pdata[index])
        gpus->pdata[index] =
            NEW(struct gpu_health, .is_presumed = true, .latest.index = (uint32_t)index);
    return gpus->pdata[index];
}

static void add_reading(struct gpu_health *gpu, const struct gpu_reading *reading)
{
    struct throttling *throttling = &gpu->throttling[gpu_throttle_of(reading)];
    uint64_t uncorrected = reading->gauges[GAUGE_UNCORRECTED];

    gpu->busy_readings += is_busy(reading);
    throttling->readings++;
    throttling->clock_sum += gpu_gauge(reading, GAUGE_CLOCK);
    throttling->latest = *reading;
    if (gpu->uncorrected && uncorrected > gpu->uncorrected)
        gpu->new_uncorrected += uncorrected - gpu->uncorrected;
    gpu->uncorrected = uncorrected ? uncorrected : gpu->uncorrected;
}

bool gpu_health_take_state(GPtrArray *gpus, const struct record *record,
                           struct gpu_reading *reading)
{
    struct gpu_health *gpu = find(gpus, record->gpu_state.index);

    if (!gpu)
        return false;
    *reading = (struct gpu_reading){.time = record->time,
                                    .index = gpu->latest.index,
                                    .silent_ns = record->gpu_state.silent_ns,
                                    .faults = record->gpu_state.faults};
    memcpy(reading->gauges, record->gpu_state.gauges, sizeof(reading->gauges));
    g_strlcpy(gpu->name, record_string(record, 0), sizeof(gpu->name));
    g_strlcpy(gpu->uuid, record_string(record, 1), sizeof(gpu->uuid));
    gpu->is_presumed &= record->gpu_state.is_presumed != 0;
    gpu->faults |= reading->faults;
    gpu->latest = *reading;
    if (record->gpu_state.round != gpu->round)
        add_reading(gpu, reading);
    gpu->round = record->gpu_state.round;
    return true;
}

bool gpu_health_take_xid(GPtrArray *gpus, const struct record *record)
{
    struct gpu_health *gpu = find(gpus, record->gpu_xid.index);

    if (gpu && !gpu->xid && gpu_xid_meaning(record->gpu_xid.code))
        gpu->xid = record->gpu_xid.code;
    return gpu != NULL;
}
