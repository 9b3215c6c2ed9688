#include "import/xspace_devices.h"

#include <string.h>

#include "base/sorted.h"
#include "import/xspace_ops.h"

#define MAX_RUNS 1000000 /* of one device; the ops of any later ones are in none */
#define MOST_ROUNDED_NS 16
#define UNKNOWN_MODULE "(unknown module)"

/* One run of a module on a TPU. */
struct run {
    uint64_t begin; /* these two are as the file has them */
    uint64_t end;
    const char *module;
    uint64_t ops_begin; /* these two are by the device's own clock, or 0 */
    uint64_t ops_end;
};

/* A TPU's events also have times by its own clock. Those on the host's clock can jump by a tenth of
 * a second where the two were matched badly, so they only say where to put the others. */
struct device_clock {
    int64_t shift_ps;
    uint64_t busy_until_ps; /* 0 before the first event */
};

bool xspace_is_device(const struct xplane *plane, uint64_t *ordinal)
{
    const char *name = xplane_name(plane);

    return g_str_has_prefix(name, "/device:") && !g_str_has_prefix(name, "/device:CUSTOM:") &&
           g_ascii_string_to_unsigned(strrchr(name, ':') + 1, 10, 0, UINT32_MAX, ordinal, NULL);
}

/* "kind_src:pinned kind_dst:device size:512 async:1" has its size in a field of its own. */
static const char *take_size(struct trace *trace, const char *details, const char *key,
                             uint64_t *bytes)
{
    const char *size = strstr(details, key);
    char *rest = NULL;

    if (!size)
        return trace_text(trace, details);
    *bytes = g_ascii_strtoull(size + strlen(key), &rest, 10);

    g_autofree char *text = g_strdup_printf("%.*s%s", (int)(size - details), details, rest);
    return trace_text(trace, text);
}

static void read_stream(struct xspace *space, struct xplane *plane, struct xline *line,
                        struct trace_device *device)
{
    for (struct xevent event; xevent_next(plane, line, &event);) {
        const struct xstats *stats = &event.stats;
        struct trace_event work = xevent_times(space, line, &event);

        work.kind = EVENT_WORK;
        work.device = device;
        work.stream = (uint32_t)line->id;
        work.name = event.type->name;
        work.key = xstats_number(stats, STAT_correlation_id);
        work.op = xspace_op_of_event(space, &event);
        if (xstats_has(stats, STAT_memcpy_details)) {
            work.work_kind = GPU_COPY;
            work.detail = take_size(space->trace, xstats_text(stats, STAT_memcpy_details),
                                    " size:", &work.bytes);
        } else if (xstats_has(stats, STAT_memset_details)) {
            work.work_kind = GPU_MEMSET;
            work.detail = take_size(space->trace, xstats_text(stats, STAT_memset_details),
                                    " num_bytes:", &work.bytes);
        } else {
            work.work_kind = GPU_KERNEL;
            work.detail = trace_text(space->trace, xstats_text(stats, STAT_kernel_details));
        }
        trace_add(space->trace, &work, NULL, 0);
    }
}

/* Each is named "MODULE(ID)". */
static void read_runs(struct xspace *space, struct xplane *plane, struct xline *line, GArray *runs)
{
    for (struct xevent event; runs->len < MAX_RUNS && xevent_next(plane, line, &event);) {
        struct trace_event times = xevent_times(space, line, &event);
        const char *name = event.type->name;

        if (!event.type->short_name)
            event.type->short_name =
                strrchr(name, '(')
                    ? trace_sized_text(space->trace, name, (size_t)(strrchr(name, '(') - name))
                    : name;
        g_array_append_vals(runs,
                            (&(struct run){.begin = times.begin,
                                           .end = times.end,
                                           .module = event.type->short_name}),
                            1);
    }
    space->trace->is_full |= runs->len == MAX_RUNS;
    g_array_sort(runs, compare_first_words);
}

/* The shift follows the host's clock only as far as the device was idle, so no two ops overlap. */
static void use_device_clock(struct device_clock *clock, struct xevent *event)
{
    uint64_t begin = xstats_number(&event->stats, STAT_device_offset_ps);
    uint64_t length = xstats_number(&event->stats, STAT_device_duration_ps);

    if (!xstats_has(&event->stats, STAT_device_duration_ps) ||
        (begin | length | event->begin_ps) >> 61)
        return;

    int64_t wanted = (int64_t)event->begin_ps - (int64_t)begin;
    int64_t room = (int64_t)elapsed(clock->busy_until_ps, begin) / 2;
    clock->shift_ps = clock->busy_until_ps
                          ? CLAMP(wanted, clock->shift_ps - room, clock->shift_ps + room)
                          : wanted;
    clock->busy_until_ps = MAX(clock->busy_until_ps, begin + length);
    event->begin_ps = (uint64_t)MAX((int64_t)begin + clock->shift_ps, 0);
    event->length_ps = length;
}

/* Some ops last a nanosecond or two, so what one run loses to rounding goes to the op's next. */
static void round_length(struct trace_event *work, const struct xevent *event, uint64_t *last_end)
{
    uint64_t ps = event->length_ps + event->type->owed_ps;

    if (elapsed(work->begin, *last_end) <= MOST_ROUNDED_NS)
        work->begin = MAX(work->begin, *last_end);
    work->end = *last_end = work->begin + ps / 1000;
    event->type->owed_ps = (uint16_t)(ps % 1000);
}

static void read_ops(struct xspace *space, struct xplane *plane, struct xline *line,
                     struct trace_device *device, GArray *runs)
{
    struct device_clock clock = {0};
    uint64_t last_end = 0;

    for (struct xevent event; xevent_next(plane, line, &event);) {
        uint64_t listed_at = xevent_times(space, line, &event).begin;
        size_t count = count_up_to(runs->data, runs->len, sizeof(struct run), listed_at);
        struct run *run = count ? &g_array_index(runs, struct run, count - 1) : NULL;

        run = run && listed_at <= run->end ? run : NULL;
        use_device_clock(&clock, &event);
        if (!event.type->is_known)
            event.type->op =
                xspace_op_of_type(space, plane, event.type, run ? run->module : UNKNOWN_MODULE);
        event.type->is_known = run;

        struct trace_event work = xevent_times(space, line, &event);
        round_length(&work, &event, &last_end);
        work.kind = EVENT_WORK;
        work.work_kind = GPU_KERNEL;
        work.device = device;
        work.op = event.type->op;
        work.name = work.op ? work.op->name : event.type->name;
        work.detail = "";
        work.key = run ? space->serial + count : 0;
        trace_add(space->trace, &work, NULL, 0);
        if (run) {
            run->ops_begin = run->ops_end ? MIN(run->ops_begin, work.begin) : work.begin;
            run->ops_end = MAX(run->ops_end, work.end);
        }
    }
}

static void add_runs(struct xspace *space, struct trace_device *device, const GArray *runs)
{
    EACH_ITEM (const struct run, run, runs) {
        space->serial++;
        if (!space->only_devices)
            trace_add(space->trace,
                      &(struct trace_event){.begin = run->ops_end ? run->ops_begin : run->begin,
                                            .end = run->ops_end ? run->ops_end : run->end,
                                            .process = space->process,
                                            .device = device,
                                            .name = run->module,
                                            .bytes = space->serial,
                                            .stream = (uint32_t)device->record.device.ordinal,
                                            .kind = EVENT_EXECUTION},
                      NULL, 0);
    }
}

static void describe(struct xspace *space, struct xplane *plane, struct trace_device *device)
{
    struct record *record = &device->record;
    struct xstats stats;

    xplane_read_stats(plane, &stats);
    device->name = trace_text(space->trace, xstats_has(&stats, STAT_gpu_device_name)
                                                ? xstats_text(&stats, STAT_gpu_device_name)
                                                : xstats_text(&stats, STAT_device_type_string));
    device->vendor = g_str_has_prefix(xplane_name(plane), "/device:TPU:")
                         ? "Google"
                         : trace_text(space->trace, xstats_text(&stats, STAT_device_vendor));
    record->device.clock_khz = xstats_number(&stats, STAT_clock_rate);
    record->device.cores = xstats_number(&stats, STAT_core_count);
    record->device.bandwidth = xstats_number(&stats, STAT_memory_bandwidth);
    record->device.memory = xstats_number(&stats, STAT_memory_size);
    record->device.major = xstats_number(&stats, STAT_compute_cap_major);
    record->device.minor = xstats_number(&stats, STAT_compute_cap_minor);
}

/* Where a device has streams, its other lines were derived from those. */
void xspace_read_device(struct xspace *space, struct xplane *plane, uint64_t ordinal)
{
    struct trace_device *device = trace_device(space->trace, space->process, ordinal);
    g_autoptr(GArray) runs = g_array_new(false, false, sizeof(struct run));
    struct xline modules = {0};
    struct xline ops = {0};
    struct xline line;
    bool has_streams = false;

    if (!device)
        return;
    describe(space, plane, device);
    for (struct xbytes rest = xplane_bytes(plane); xline_next(plane, &rest, &line);) {
        if (g_str_equal(line.name, "XLA Modules"))
            modules = line;
        if (g_str_equal(line.name, "XLA Ops"))
            ops = line;
        if (strstr(line.name, "Stream #")) {
            has_streams = true;
            read_stream(space, plane, &line, device);
        }
    }
    if (has_streams)
        return;
    device->nests = true;
    read_runs(space, plane, &modules, runs);
    read_ops(space, plane, &ops, device, runs);
    add_runs(space, device, runs);
}
