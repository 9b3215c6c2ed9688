#include "counters.h"

void counters_draw_memory(struct sink *sink, const struct memory_state *state,
                          void (*draw)(struct sink *sink, const struct counter *counter))
{
    if (state->part == MEMORY_PAGES)
        draw(sink, &(struct counter){state->process, "Private memory", state->time,
                                     state->private_bytes});
    for (size_t i = 0; i < state->devices->len; i++) {
        const struct device_use *device = &g_array_index(state->devices, struct device_use, i);
        g_autofree char *name =
            g_strconcat(state->part == MEMORY_OBJECTS ? "Live tensors" : "Live arrays",
                        *device->name ? " on " : "", device->name, NULL);

        draw(sink, &(struct counter){state->process, name, state->time, device->bytes});
    }
    for (size_t i = 0; i < state->allocators->len; i++) {
        const struct allocator_use *use =
            &g_array_index(state->allocators, struct allocator_use, i);
        g_autofree char *name = g_strconcat("In use in ", use->name, NULL);

        draw(sink, &(struct counter){state->process, name, state->time, use->in_use});
    }
}

void counters_draw_gpu(struct sink *sink, const struct gpu_reading *reading,
                       void (*draw)(struct sink *sink, const struct counter *counter))
{
    static const struct {
        const char *name, *unit;
    } gauges[GAUGE_COUNT] = {
        [GAUGE_USE] = {.name = "use", .unit = "percent"},
        [GAUGE_CLOCK] = {.name = "clock", .unit = "MHz"},
        [GAUGE_POWER] = {.name = "power", .unit = "W"},
        [GAUGE_TEMPERATURE] = {.name = "temperature", .unit = "Celsius"},
        [GAUGE_SLOWDOWNS] = {.name = "throttled", .unit = "0 or 1"},
        [GAUGE_CORRECTED] = {.name = "corrected ECC errors", .unit = "count"},
        [GAUGE_UNCORRECTED] = {.name = "uncorrected ECC errors", .unit = "count"},
    };

    for (enum gpu_gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
        if (!gauges[gauge].name || !gpu_knows(reading, gauge))
            continue;

        g_autofree char *name = g_strdup_printf("nvidia-smi's GPU %u: %s (%s)", reading->index,
                                                gauges[gauge].name, gauges[gauge].unit);
        uint64_t value = gauge == GAUGE_SLOWDOWNS ? gpu_throttle_of(reading) != THROTTLE_NONE
                         : gauge == GAUGE_POWER   ? gpu_watts(reading, gauge)
                                                  : gpu_gauge(reading, gauge);

        draw(sink, &(struct counter){.process = reading->process,
                                     .name = name,
                                     .time = reading->time,
                                     .value = value,
                                     .unit = gauges[gauge].unit});
    }
}
