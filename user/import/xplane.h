/* Walks an XSpace without ever holding more of it than one event. protobuf-c decodes each event and
 * each piece of metadata, and this only finds where they lie. The bytes are untrusted. */
#pragma once

#include "import/trace.h"

#define KNOWN_STATS(X)                                                                             \
    X(hlo_op)                                                                                      \
    X(hlo_module)                                                                                  \
    X(program_id)                                                                                  \
    X(run_id)                                                                                      \
    X(device_ordinal)                                                                              \
    X(tf_op)                                                                                       \
    X(name)                                                                                        \
    X(module_name)                                                                                 \
    X(correlation_id)                                                                              \
    X(kernel_details)                                                                              \
    X(memcpy_details)                                                                              \
    X(memset_details)                                                                              \
    X(hlo_category)                                                                                \
    X(flops)                                                                                       \
    X(bytes_accessed)                                                                              \
    X(source)                                                                                      \
    X(source_stack)                                                                                \
    X(device_offset_ps)                                                                            \
    X(device_duration_ps)                                                                          \
    X(_p)                                                                                          \
    X(_c)                                                                                          \
    X(allocator_name)                                                                              \
    X(bytes_allocated)                                                                             \
    X(bytes_available)                                                                             \
    X(queued_for_gpu)                                                                              \
    X(launches)                                                                                    \
    X(process_id)                                                                                  \
    X(profile_start_time)                                                                          \
    X(device_vendor)                                                                               \
    X(gpu_device_name)                                                                             \
    X(device_type_string)                                                                          \
    X(clock_rate)                                                                                  \
    X(core_count)                                                                                  \
    X(memory_bandwidth)                                                                            \
    X(memory_size)                                                                                 \
    X(compute_cap_major)                                                                           \
    X(compute_cap_minor)

#define AS_STAT(name) STAT_##name,
enum xstat {
    KNOWN_STATS(AS_STAT) STAT_COUNT
};

struct xstats {
    uint64_t present; /* a bit for each */
    uint64_t numbers[STAT_COUNT];
    const char *texts[STAT_COUNT];
};

static inline bool xstats_has(const struct xstats *stats, enum xstat stat)
{
    return stats->present >> stat & 1;
}

static inline uint64_t xstats_number(const struct xstats *stats, enum xstat stat)
{
    return xstats_has(stats, stat) ? stats->numbers[stat] : 0;
}

/* It lasts as long as its event, or else until the next call about the plane. "" if it is none. */
static inline const char *xstats_text(const struct xstats *stats, enum xstat stat)
{
    return xstats_has(stats, stat) ? stats->texts[stat] : "";
}

struct xbytes {
    const uint8_t *at;
    const uint8_t *end;
};

struct xspace {
    struct trace *trace;
    struct trace_process *process;
    struct xbytes bytes;
    bool is_mapped;    /* from a file, so what has been read can be dropped from memory */
    bool only_devices; /* their work, and the calls that queued it */
    bool is_own;       /* jitscope wrote it */
    uint64_t serial;
    uint64_t bytes_read; /* since pages were last dropped */
};

/* What the events of one name share. */
struct xtype {
    struct xbytes bytes;
    const char *name; /* NULL until it is first used */

    /* For the reader to fill in. */
    const char *short_name;
    struct trace_op *op;
    uint16_t owed_ps;
    uint8_t kind;
    uint8_t wait;
    bool is_wait;
    bool is_known;
};

struct xline {
    uint64_t id;
    const char *name;
    uint64_t begin_ns;
    struct xbytes rest;
};

struct xevent {
    struct xtype *type;
    uint64_t begin_ps; /* from its line's begin */
    uint64_t length_ps;
    struct xstats stats;
};

struct xplane;

bool xspace_fits(const uint8_t *start, size_t size);

/* These three take the next from `rest`, which is at first all of the space or the plane. The last
 * gives the space's strings, each with its field's number. */
struct xplane *xplane_next(struct xspace *space, struct xbytes *rest);
bool xline_next(struct xplane *plane, struct xbytes *rest, struct xline *line);
const char *xspace_next_text(struct xspace *space, struct xbytes *rest, unsigned *field);

void xplane_free(struct xplane *plane);
typedef struct xplane Xplane;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Xplane, xplane_free)

const char *xplane_name(const struct xplane *plane);
struct xbytes xplane_bytes(const struct xplane *plane);
void xplane_read_stats(struct xplane *plane, struct xstats *stats);

/* The event lasts until the next call about the plane. */
bool xevent_next(struct xplane *plane, struct xline *line, struct xevent *event);
void xtype_read_stats(struct xplane *plane, const struct xtype *type, struct xstats *stats);

/* Appends the latest event's keywords that do not begin with '_': for each, its name, a NUL, its
 * value and a NUL. Returns a bit for each whose value is a number. */
uint32_t xevent_list_keywords(struct xplane *plane, GString *keywords);

/* Visits each HloProto that the plane holds. */
void xplane_visit_modules(struct xplane *plane,
                          void (*visit)(struct xspace *space, const char *name,
                                        struct xbytes proto));

static inline struct trace_event xevent_times(const struct xspace *space, const struct xline *line,
                                              const struct xevent *event)
{
    return (struct trace_event){.begin = line->begin_ns + event->begin_ps / 1000,
                                .end = line->begin_ns + (event->begin_ps + event->length_ps) / 1000,
                                .process = space->process};
}
