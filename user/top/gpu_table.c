#include "top/gpu_table.h"

#include <inttypes.h>

#include "base/text.h"
#include "model/gpu_health.h"

static void add_gauge(struct table *table, const struct gpu_reading *reading, enum gpu_gauge gauge,
                      const char *unit)
{
    if (gpu_knows(reading, gauge))
        table_add(table, "%" PRIu64 "%s",
                  gauge == GAUGE_POWER ? gpu_watts(reading, gauge) : gpu_gauge(reading, gauge),
                  unit);
    else
        table_add(table, "-");
}

static void add_trouble(struct table *table, const struct gpu_health *gpu)
{
    enum gpu_throttle throttle = gpu_throttle_of(&gpu->latest);

    if (gpu->xid)
        table_add(table, "Xid %" PRIu64, gpu->xid);
    else if (gpu_fault_meaning(gpu->faults))
        table_add(table, "%s", gpu_fault_meaning(gpu->faults));
    else if (gpu->latest.silent_ns)
        table_add(table, "no answer for %s", DURATION(gpu->latest.silent_ns));
    else if (throttle)
        table_add(table, "throttled: %s", gpu_throttle_name(throttle));
    else
        table_add(table, "-");
}

struct table *gpu_table_new(const struct timeline *timeline)
{
    if (timeline->gpu_health->len == 0)
        return NULL;

    struct table *table = table_new(">GPU,>USE,>CLOCK,>POWER,>HEAT,?>UNCORRECTED,?TROUBLE,NAME");
    EACH (const struct gpu_health, gpu, timeline->gpu_health) {
        if (!gpu)
            continue;
        table_add(table, "%u", gpu->latest.index);
        add_gauge(table, &gpu->latest, GAUGE_USE, "%");
        add_gauge(table, &gpu->latest, GAUGE_CLOCK, " MHz");
        add_gauge(table, &gpu->latest, GAUGE_POWER, " W");
        add_gauge(table, &gpu->latest, GAUGE_TEMPERATURE, " C");
        table_add_count(table, gpu_gauge(&gpu->latest, GAUGE_UNCORRECTED),
                        gpu_gauge(&gpu->latest, GAUGE_UNCORRECTED) > 0);
        add_trouble(table, gpu);
        table_add(table, "%s%s", gpu->name, gpu->is_presumed ? " (its users are not known)" : "");
    }
    return table;
}
