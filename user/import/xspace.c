#include "import/xspace.h"

#include "import/own_xspace.h"
#include "import/xspace_devices.h"
#include "import/xspace_host.h"

#define SPACE_HOSTNAME 4
#define MAX_WARNINGS 8
#define MAX_HLO_BYTES (256U << 20)

/* A plugin's profiler may send a module with each piece. */
static void add_module(struct xspace *space, const char *name, struct xbytes proto)
{
    struct trace_process *process = space->process;
    size_t total = (size_t)(proto.end - proto.at);

    if (total > MAX_HLO_BYTES || !g_hash_table_add(process->modules, (void *)name))
        return;
    for (size_t at = 0; at < total; at += TRACE_MAX_EXTRA)
        trace_add(
            space->trace,
            &(struct trace_event){.process = process, .key = at, .bytes = total, .kind = EVENT_HLO},
            proto.at + at, total - at);
    process->has_lines = process->has_shapes = true;
}

static void read_notes(struct xspace *space)
{
    struct xbytes rest = space->bytes;
    GPtrArray *warnings = space->trace->warnings;
    unsigned field;

    for (const char *text; (text = xspace_next_text(space, &rest, &field));) {
        if (field == SPACE_HOSTNAME)
            space->process->host = text;
        else if (field < SPACE_HOSTNAME && warnings->len < MAX_WARNINGS &&
                 !g_ptr_array_find(warnings, text, NULL))
            g_ptr_array_add(warnings, (void *)text);
    }
}

static void read_plane(struct xspace *space, struct xplane *plane)
{
    struct trace_process *process = space->process;
    const char *name = xplane_name(plane);
    bool is_host = g_str_has_prefix(name, "/host:CPU") ||
                   (space->only_devices && g_str_has_prefix(name, "/host:") &&
                    !g_str_equal(name, "/host:metadata"));
    struct xstats stats;
    uint64_t ordinal;

    if (is_host || g_str_equal(name, "Task Environment")) {
        xplane_read_stats(plane, &stats);
        if (!process->pid)
            process->pid = (uint32_t)xstats_number(&stats, STAT_process_id);
        if (xstats_has(&stats, STAT_profile_start_time))
            process->epoch = xstats_number(&stats, STAT_profile_start_time);
    }
    if (xspace_is_device(plane, &ordinal))
        xspace_read_device(space, plane, ordinal);
    else if (g_str_equal(name, "/host:metadata"))
        xplane_visit_modules(plane, add_module);
    else if (is_host)
        xspace_read_host(space, plane);
    if (space->is_own && (is_host || g_str_equal(name, SUMMARY_PLANE_NAME)))
        xspace_read_gaps(space, plane);
}

void xspace_read(struct xspace *space)
{
    struct trace_process *process = space->process;
    struct xbytes rest = space->bytes;

    process->source = IMPORTED_FROM_JAX;
    read_notes(space);
    for (struct xplane *plane; (plane = xplane_next(space, &rest)); xplane_free(plane))
        space->is_own |=
            !space->only_devices && g_str_equal(xplane_name(plane), SUMMARY_PLANE_NAME);
    rest = space->bytes;
    for (struct xplane *plane; (plane = xplane_next(space, &rest)); xplane_free(plane))
        read_plane(space, plane);

    process->hlo = process->hlo ? process->hlo : HLO_OF_CPU;
    EACH_VALUE (const struct trace_device, device, process->devices)
        process->hlo = device->has_work && !device->nests ? HLO_OF_GPU : process->hlo;
    if (process->begin > EARLIEST_UNIX_TIME)
        process->epoch = 0;
}
