#include "xspace_file.h"

#include "base/spool.h"
#include "import/own_xspace.h"
#include "interner.h"
#include "mark_cache.h"
#include "wire.h"
#include "xplane.pb-c.h"
#include "xspace_planes.h"

#define SPOOL_MEMORY (16U << 20)
#define MAX_EVENT_BYTES (UINT64_C(3) << 29) /* a message ends at 2 GiB */
#define MAX_NAME_BYTES (32U << 20)
#define FIRST_SPARE_LINE_ID (INT64_C(2) * TID_OTHER)
#define PS_PER_NS 1000

/* All processes share one host plane: xprof looks for steps and links in the first alone. */
enum plane_index {
    HOST_PLANE,
    SUMMARY_PLANE,
    FIRST_GPU_PLANE,
    PLANE_COUNT = FIRST_GPU_PLANE + MAX_GPUS
};

static const char *const plane_names[] = {"/host:CPU", SUMMARY_PLANE_NAME};

/* The spool numbers lines so that each plane's come together. */
#define SPOOL_LINE(plane, index) ((uint32_t)(plane) << 24 | (uint32_t)(index))

struct line {
    struct xspace_row row;
    enum plane_index plane;
    uint32_t index;    /* in its plane */
    uint32_t position; /* among the host's rows, from 1 */
    uint64_t event_bytes;
    uint32_t kinds; /* on a stream: one bit for each */
};

struct plane {
    const struct gpu_device *device;
    struct interner event_names;
    struct interner stat_names;
    GPtrArray *lines;
};

struct xspace_file {
    const struct timeline *timeline;
    struct xspace_origin origin;
    struct plane planes[PLANE_COUNT];
    GHashTable *lines; /* by row */
    struct spool *spool;
    GByteArray *buffer;
    uint64_t events;
    uint64_t event_bytes;
    struct mark_cache marks; /* with their lines as places */
};

static guint hash_row(const void *data)
{
    const struct xspace_row *row = data;

    return (row->thread ? row->thread->index : 0) * 31 + (row->process ? row->process->index : 0) +
           row->number * 8191 + row->stream * 127;
}

static gboolean rows_equal(const void *left, const void *right)
{
    const struct xspace_row *a = left;
    const struct xspace_row *b = right;

    return a->thread == b->thread && a->process == b->process && a->number == b->number &&
           a->device == b->device && a->stream == b->stream && g_strcmp0(a->track, b->track) == 0;
}

static void free_line(void *line)
{
    g_free((char *)((struct line *)line)->row.track);
    g_free(line);
}

struct xspace_file *xspace_file_new(const struct timeline *timeline,
                                    const struct xspace_origin *origin, const struct outdir *dir,
                                    GError **error)
{
    int scratch = outdir_scratch(dir, error);

    if (scratch < 0)
        return NULL;

    struct xspace_file *file = g_new0(struct xspace_file, 1);
    file->timeline = timeline;
    file->origin = *origin;
    file->lines = g_hash_table_new(hash_row, rows_equal);
    file->spool = spool_new(scratch, SPOOL_MEMORY);
    file->buffer = g_byte_array_new();
    for (struct plane *plane = file->planes; plane < file->planes + PLANE_COUNT; plane++) {
        interner_init(&plane->event_names);
        interner_init(&plane->stat_names);
        plane->lines = g_ptr_array_new_with_free_func(free_line);
    }
    return file;
}

void xspace_file_free(struct xspace_file *file)
{
    g_hash_table_unref(file->lines);
    for (struct plane *plane = file->planes; plane < file->planes + PLANE_COUNT; plane++) {
        interner_destroy(&plane->event_names);
        interner_destroy(&plane->stat_names);
        g_ptr_array_unref(plane->lines);
    }
    spool_free(file->spool);
    g_byte_array_unref(file->buffer);
    g_free(file);
}

static struct line *find_line(struct xspace_file *file, const struct xspace_row *row)
{
    struct line *line = g_hash_table_lookup(file->lines, row);

    if (!line) {
        enum plane_index index = row->device ? FIRST_GPU_PLANE + row->device->number
                                 : row->place == XSPACE_SHARES ? SUMMARY_PLANE
                                                               : HOST_PLANE;
        struct plane *plane = &file->planes[index];

        line = g_new(struct line, 1);
        *line = (struct line){*row, index, plane->lines->len};
        line->row.track = g_strdup(row->track);
        plane->device = row->device;
        g_ptr_array_add(plane->lines, line);
        g_hash_table_insert(file->lines, &line->row, line);
    }
    return line;
}

/* Times count from the start of the recording: Unix time in picoseconds overflows in xprof. */
static uint64_t offset_ps(const struct xspace_file *file, const struct xspace_event *event)
{
    return (event->begin - file->origin.begin) * PS_PER_NS;
}

static uint64_t duration_ps(const struct xspace_event *event)
{
    return (event->end - event->begin) * PS_PER_NS;
}

static void keep(struct xspace_file *file, struct line *line, const struct xspace_event *event,
                 const uint8_t *bytes, size_t size)
{
    struct spool_key key = {event->begin, event->end - event->begin,
                            SPOOL_LINE(line->plane, line->index), (uint32_t)size};

    spool_add(file->spool, &key, bytes);
    line->kinds |= 1U << event->kind;
    line->event_bytes += size;
    file->event_bytes += size;
    file->events++;
}

static void add_afresh(struct xspace_file *file, struct line *line,
                       const struct xspace_event *event, struct cached_mark *cached)
{
    struct plane *plane = &file->planes[line->plane];
    Xplane__Event message = XPLANE__EVENT__INIT;
    Xplane__Stat stats[MAX_SPAN_ARGS];
    Xplane__Stat *list[MAX_SPAN_ARGS];

    for (size_t i = 0; i < event->arg_count; i++) {
        stats[i] = xspace_stat(&plane->stat_names, &event->args[i]);
        list[i] = &stats[i];
    }
    message.has_metadata_id = true;
    message.metadata_id = (int64_t)interner_id(&plane->event_names, event->name);
    message.stats = list;
    message.n_stats = event->arg_count;
    if (cached) {
        mark_cache_pack(&cached->parts[0], &message.base);
        cached->place = line;
    }
    message.has_offset_ps = message.has_duration_ps = true;
    message.offset_ps = (int64_t)offset_ps(file, event);
    message.duration_ps = (int64_t)duration_ps(event);
    wire_put_message(g_byte_array_set_size(file->buffer, 0), LINE_EVENT_FIELD, &message.base);
    keep(file, line, event, file->buffer->data, file->buffer->len);
}

void xspace_file_add(struct xspace_file *file, const struct xspace_row *row,
                     const struct xspace_event *event)
{
    struct cached_mark *cached = event->mark ? mark_cache_find(&file->marks, event->mark) : NULL;
    const struct wire_number times[] = {{EVENT_OFFSET_FIELD, offset_ps(file, event)},
                                        {EVENT_DURATION_FIELD, duration_ps(event)}};
    uint8_t bytes[WIRE_MAX_SMALL];

    if (cached && cached->parts[0].size)
        keep(file, cached->place, event, bytes,
             wire_pack_small(bytes, LINE_EVENT_FIELD, times, G_N_ELEMENTS(times),
                             cached->parts[0].bytes, cached->parts[0].size));
    else
        add_afresh(file, find_line(file, row), event, cached);
}

void xspace_file_rename_stat(struct xspace_file *file, const char *name, const char *new_name)
{
    interner_rename(&file->planes[HOST_PLANE].stat_names, name, new_name);
}

bool xspace_file_is_full(const struct xspace_file *file, uint64_t events)
{
    const struct plane *host = &file->planes[HOST_PLANE];

    return file->events >= events ||
           file->event_bytes + file->timeline->programs->bytes >= MAX_EVENT_BYTES ||
           host->event_names.bytes + host->stat_names.bytes >= MAX_NAME_BYTES;
}

static char *line_name(const struct xspace_file *file, const struct line *line)
{
    const struct xspace_row *row = &line->row;
    const struct process *process = row->thread ? row->thread->process : row->process;
    g_autofree char *place = process ? identity_describe(&process->identity) : NULL;
    GString *name = g_string_new(NULL);

    if (process && (row->device ? gpu_activity_has_several_processes(file->timeline->gpu_activity)
                                : file->timeline->processes->len > 1))
        g_string_append_printf(name, "[%u%s%s] ", process->pid, place && *place ? " " : "", place);
    if (row->thread)
        g_string_append_printf(name, "%s/%u", row->thread->name, row->thread->tid);
    else if (row->device)
        g_string_append_printf(name, "Stream #%u(%s)", row->stream,
                               line->kinds & 1U << GPU_KERNEL ? "Compute"
                               : line->kinds & 1U << GPU_COPY ? "Memcpy"
                                                              : "Memset");
    else if (row->track)
        g_string_append(name, row->track);
    else
        g_string_append_printf(name, "Scheduler: CPU %u", row->number);
    if ((row->thread || row->device) && row->number > 0)
        g_string_append_printf(name, ", overlapping %u", row->number);
    return g_string_free(name, false);
}

static int compare_places(const void *left, const void *right)
{
    const struct xspace_row *rows[] = {&(*(struct line *const *)left)->row,
                                       &(*(struct line *const *)right)->row};
    uint32_t keys[2][4];

    for (size_t i = 0; i < 2; i++) {
        const struct thread *thread = rows[i]->thread;
        const struct process *process = thread ? thread->process : rows[i]->process;

        keys[i][0] = rows[i]->place;
        keys[i][1] = process ? process->index : 0;
        keys[i][2] = thread ? thread->tid : 0;
        keys[i][3] = rows[i]->number;
    }
    for (size_t k = 0; k < G_N_ELEMENTS(keys[0]); k++)
        if (keys[0][k] != keys[1][k])
            return keys[0][k] < keys[1][k] ? -1 : 1;
    return 0;
}

static void number_positions(const struct plane *plane)
{
    g_autoptr(GPtrArray) lines = g_ptr_array_new();

    g_ptr_array_extend(lines, plane->lines, NULL, NULL);
    g_ptr_array_sort(lines, compare_places);
    for (guint i = 0; i < lines->len; i++)
        ((struct line *)lines->pdata[i])->position = i + 1;
}

/* Each line's own fields, as GByteArrays. A thread's line has its tid, unless that was used twice.
 */
static GPtrArray *pack_line_headers(const struct xspace_file *file, const struct plane *plane)
{
    GPtrArray *headers = g_ptr_array_new_with_free_func((GDestroyNotify)g_byte_array_unref);
    g_autoptr(GHashTable) used_ids = g_hash_table_new(NULL, NULL);

    number_positions(plane);
    for (size_t i = 0; i < plane->lines->len; i++) {
        const struct xspace_row *row = &((const struct line *)plane->lines->pdata[i])->row;
        g_autofree char *name = line_name(file, plane->lines->pdata[i]);
        Xplane__Line line = XPLANE__LINE__INIT;

        line.name = name;
        line.has_display_id = !row->device;
        line.display_id = ((const struct line *)plane->lines->pdata[i])->position;
        line.id = row->thread ? row->thread->tid : row->stream % FIRST_SPARE_LINE_ID;
        if ((!row->device && (!row->thread || row->number > 0)) ||
            !g_hash_table_add(used_ids, GSIZE_TO_POINTER(line.id)))
            line.id = FIRST_SPARE_LINE_ID + (int64_t)i;
        g_ptr_array_add(headers, g_byte_array_new());
        wire_put_fields(headers->pdata[i], &line.base);
    }
    return headers;
}

static size_t line_size(const struct plane *plane, const GPtrArray *headers, size_t index)
{
    return ((const GByteArray *)headers->pdata[index])->len +
           ((const struct line *)plane->lines->pdata[index])->event_bytes;
}

static void write_plane(struct xspace_file *file, enum plane_index index, FILE *out)
{
    struct plane *plane = &file->planes[index];
    g_autoptr(GPtrArray) headers = pack_line_headers(file, plane);
    g_autoptr(GByteArray) fields = g_byte_array_new();
    Xplane__Plane message = XPLANE__PLANE__INIT;

    message.has_id = true;
    message.id = index;
    if (plane->device) {
        xspace_put_device(fields, &plane->stat_names, plane->device);
    } else {
        message.name = (char *)plane_names[index];
        wire_put_fields(fields, &message.base);
    }
    xspace_put_names(fields, PLANE_EVENT_METADATA_FIELD, &plane->event_names);
    xspace_put_names(fields, PLANE_STAT_METADATA_FIELD, &plane->stat_names);

    size_t size = fields->len;
    for (size_t i = 0; i < headers->len; i++)
        size += wire_field_size(PLANE_LINE_FIELD, line_size(plane, headers, i));
    wire_put_header(file->buffer, SPACE_PLANE_FIELD, size);
    wire_flush(file->buffer, out);
    wire_flush(fields, out);

    for (size_t i = 0; i < headers->len; i++) {
        wire_put_header(file->buffer, PLANE_LINE_FIELD, line_size(plane, headers, i));
        wire_flush(file->buffer, out);
        wire_flush(headers->pdata[i], out);
        spool_copy_line(file->spool, SPOOL_LINE(index, i), out);
    }
}

static void put_notes(GByteArray *out, char *host, const GPtrArray *warnings)
{
    Xplane__Space space = XPLANE__SPACE__INIT;

    space.warnings = (char **)warnings->pdata;
    space.n_warnings = warnings->len;
    space.hostnames = &host;
    space.n_hostnames = 1;
    wire_put_fields(out, &space.base);
}

bool xspace_file_write(struct xspace_file *file, const struct outdir *session,
                       const GPtrArray *warnings, GError **error)
{
    const struct timeline *timeline = file->timeline;
    g_autofree char *host =
        g_strcanon(g_strndup(*file->origin.host ? file->origin.host : "host", 80),
                   G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS ".-", '_');
    g_autofree char *name = g_strconcat(host, ".xplane.pb", NULL);
    FILE *out = outdir_begin(session, name, error);

    if (!out)
        return false;
    g_byte_array_set_size(file->buffer, 0);
    for (enum plane_index index = 0; index < PLANE_COUNT; index++)
        if (index < FIRST_GPU_PLANE || file->planes[index].device)
            write_plane(file, index, out);
    xspace_write_programs(out, timeline);
    xspace_put_environment(file->buffer, file->origin.unix_begin,
                           timeline->end - file->origin.begin);
    put_notes(file->buffer, host, warnings);
    wire_flush(file->buffer, out);

    int code = spool_error(file->spool);
    if (code)
        outdir_fail(session, name, code, error);
    return outdir_finish(session, name, out, code == 0, error);
}
