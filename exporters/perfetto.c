/* The Perfetto exporter: spans and marks as slices on tracks. Perfetto sorts packets by time as it
 * loads them, so each span is written whole when it ends. */
#include "counters.h"
#include "exporter.h"
#include "overview.h"
#include "perfetto_samples.h"
#include "perfetto_system.h"

/* A track's id is made from what it shows, so only the set of those declared must be kept. */
enum track_type {
    TRACK_PROCESS = 1,
    TRACK_THREAD,
    TRACK_MARKS
};
#define TRACK_ID(type, owner, number) ((uint64_t)(owner) << 24 | (uint64_t)(number) << 2 | (type))

#define UNIT_UNSPECIFIED 0
#define UNIT_BYTES 3

struct perfetto {
    struct exporter exporter;
    const struct outdir *dir;
    const struct tally *tally;
    struct export_merge *merge;
    const char *host;
    struct perfetto_stream stream;
    struct perfetto_system system;
    struct perfetto_samples samples;
    GHashTable *declared;
    struct interner mark_tracks;
};

static const char *const categories[] = {
    [SPAN_DISPATCH] = "dispatch",     [SPAN_LAUNCH] = "launch",
    [SPAN_EXECUTION] = "execution",   [SPAN_COMPILE] = "compile",
    [SPAN_ANNOTATION] = "annotation", [SPAN_NATIVE] = "probe",
    [SPAN_PLUGIN] = "launch",         [SPAN_THUNK] = "thunk",
    [SPAN_DRIVER] = "cuda",           [SPAN_RANGE] = "range",
    [SPAN_TRACING] = "compile",       [SPAN_COLLECTIVE] = "collective",
};

/* The ids of tracks and flows are for the whole trace. */
static uint64_t global_id(const struct perfetto *perfetto, uint64_t id)
{
    return id ^ (uint64_t)perfetto->stream.machine << 48;
}

static bool is_new_track(struct perfetto *perfetto, uint64_t id)
{
    return !g_hash_table_contains(perfetto->declared, GSIZE_TO_POINTER(id));
}

static void declare_track(struct perfetto *perfetto, uint64_t id, uint64_t parent,
                          Pftrace__TrackDescriptor *track)
{
    Pftrace__Packet packet = PFTRACE__PACKET__INIT;

    track->uuid = global_id(perfetto, id);
    track->has_parent_uuid = parent != 0;
    track->parent_uuid = global_id(perfetto, parent);
    packet.track_descriptor = track;
    perfetto_write(&perfetto->stream, 0, &packet);
    g_hash_table_add(perfetto->declared, GSIZE_TO_POINTER(id));
}

static uint64_t process_track(struct perfetto *perfetto, const struct process *process)
{
    Pftrace__TrackDescriptor track = PFTRACE__TRACK_DESCRIPTOR__INIT;
    Pftrace__TaskDescriptor task = PFTRACE__TASK_DESCRIPTOR__INIT;
    uint64_t id = TRACK_ID(TRACK_PROCESS, process->pid, 0);

    if (is_new_track(perfetto, id)) {
        g_autofree char *place = identity_describe(&process->identity);

        task.labels = (char *[]){(char *)perfetto->host, place};
        task.n_labels = *place ? 2 : 1;
        task.pid = (int32_t)process->pid;
        track.process = &task;
        declare_track(perfetto, id, 0, &track);
    }
    return id;
}

static uint64_t thread_track(struct perfetto *perfetto, const struct thread *thread, uint32_t lane)
{
    uint64_t id = TRACK_ID(TRACK_THREAD, thread->tid, lane);
    uint64_t main_id = TRACK_ID(TRACK_THREAD, thread->tid, 0);

    if (is_new_track(perfetto, main_id)) {
        Pftrace__TrackDescriptor track = PFTRACE__TRACK_DESCRIPTOR__INIT;
        Pftrace__TaskDescriptor task = PFTRACE__TASK_DESCRIPTOR__INIT;

        task.pid = (int32_t)thread->process->pid;
        task.has_tid = true;
        task.tid = (int32_t)thread->tid;
        track.thread = &task;
        declare_track(perfetto, main_id, process_track(perfetto, thread->process), &track);
    }
    if (lane > 0 && is_new_track(perfetto, id)) {
        Pftrace__TrackDescriptor track = PFTRACE__TRACK_DESCRIPTOR__INIT;
        g_autofree char *name = g_strdup_printf("%u, overlapping %u", thread->tid, lane);

        track.name = name;
        declare_track(perfetto, id, main_id, &track);
    }
    return id;
}

static uint64_t mark_track(struct perfetto *perfetto, const struct mark *mark)
{
    Pftrace__TrackDescriptor track = PFTRACE__TRACK_DESCRIPTOR__INIT;
    uint64_t id = TRACK_ID(TRACK_MARKS, mark->process ? mark->process->pid : 0,
                           interner_id(&perfetto->mark_tracks, mark->track));

    if (is_new_track(perfetto, id)) {
        track.name = (char *)mark->track;
        declare_track(perfetto, id, mark->process ? process_track(perfetto, mark->process) : 0,
                      &track);
    }
    return id;
}

static Pftrace__Argument convert_argument(struct perfetto *perfetto, const struct span_arg *arg)
{
    Pftrace__Argument argument = PFTRACE__ARGUMENT__INIT;

    argument.name_iid = perfetto_intern(&perfetto->stream, ARGUMENT_NAMES, arg->key);
    switch (arg->type) {
    case ARG_TEXT:
        argument.value_case = PFTRACE__ARGUMENT__VALUE_STRING_VALUE;
        argument.string_value = (char *)arg->text;
        break;
    case ARG_LABEL:
        argument.value_case = PFTRACE__ARGUMENT__VALUE_STRING_VALUE_IID;
        argument.string_value_iid = perfetto_intern(&perfetto->stream, ARGUMENT_VALUES, arg->text);
        break;
    case ARG_INT:
        argument.value_case = PFTRACE__ARGUMENT__VALUE_INT_VALUE;
        argument.int_value = arg->integer;
        break;
    case ARG_UINT:
        argument.value_case = PFTRACE__ARGUMENT__VALUE_UINT_VALUE;
        argument.uint_value = arg->natural;
        break;
    case ARG_DOUBLE:
        argument.value_case = PFTRACE__ARGUMENT__VALUE_DOUBLE_VALUE;
        argument.double_value = arg->real;
    }
    return argument;
}

/* Takes all but the track from `slice`. `cached` may be NULL. */
static void write_slice(struct perfetto *perfetto, uint64_t track, const struct mark *slice,
                        uint64_t flow, struct cached_mark *cached)
{
    uint64_t category_id = perfetto_intern(&perfetto->stream, CATEGORIES,
                                           slice->category ? slice->category : "jitscope");
    Pftrace__TrackEvent event = PFTRACE__TRACK_EVENT__INIT;
    Pftrace__TrackEvent closing = PFTRACE__TRACK_EVENT__INIT;
    Pftrace__Packet packet = PFTRACE__PACKET__INIT;
    Pftrace__Argument arguments[MAX_SPAN_ARGS];
    Pftrace__Argument *list[MAX_SPAN_ARGS];

    for (size_t i = 0; i < slice->arg_count; i++) {
        arguments[i] = convert_argument(perfetto, &slice->args[i]);
        list[i] = &arguments[i];
    }
    event.type = slice->begin == slice->end ? PFTRACE__TRACK_EVENT__TYPE__INSTANT
                                            : PFTRACE__TRACK_EVENT__TYPE__BEGIN;
    event.track_uuid = closing.track_uuid = global_id(perfetto, track);
    event.category_iids = &category_id;
    event.n_category_iids = 1;
    event.has_name_iid = true;
    event.name_iid = perfetto_intern(&perfetto->stream, EVENT_NAMES, slice->text);
    event.arguments = list;
    event.n_arguments = slice->arg_count;
    event.flow_ids = (uint64_t[]){global_id(perfetto, flow)};
    event.n_flow_ids = flow != 0;
    packet.track_event = &event;
    perfetto_write(&perfetto->stream, slice->begin, &packet);
    if (slice->begin == slice->end)
        return;
    if (cached)
        perfetto_keep(&cached->parts[0], &packet);
    closing.type = PFTRACE__TRACK_EVENT__TYPE__END;
    packet.track_event = &closing;
    perfetto_write(&perfetto->stream, slice->end, &packet);
    if (cached)
        perfetto_keep(&cached->parts[1], &packet);
}

static void on_span(struct sink *sink, const struct span *span)
{
    struct perfetto *perfetto = (struct perfetto *)sink;
    struct mark slice = {.category = categories[span->kind],
                         .text = span->name,
                         .begin = span->begin,
                         .end = span->end,
                         .args = span->args,
                         .arg_count = span->arg_count};

    write_slice(perfetto, thread_track(perfetto, span->thread, span->lane), &slice,
                span->flow_out ? span->flow_out : span->flow_in, NULL);
}

static void on_mark(struct sink *sink, const struct mark *mark)
{
    struct perfetto *perfetto = (struct perfetto *)sink;
    struct cached_mark *cached = mark_cache_find(&perfetto->stream.marks, mark);

    if (cached && cached->parts[0].size) {
        perfetto_repeat(&perfetto->stream, mark->begin, &cached->parts[0]);
        perfetto_repeat(&perfetto->stream, mark->end, &cached->parts[1]);
    } else {
        write_slice(perfetto, mark_track(perfetto, mark), mark, 0, cached);
    }
}

/* A flow is a chain, so only one of a graph's kernels gets the arrow. */
static void on_gpu_work(struct sink *sink, const struct gpu_work *work)
{
    struct perfetto *perfetto = (struct perfetto *)sink;
    char track[64];
    int size =
        g_snprintf(track, sizeof(track), "GPU %u stream %u", work->device->number, work->stream);
    struct mark slice = {.process = work->process,
                         .track = track,
                         .category = "gpu",
                         .text = work->code->label,
                         .begin = work->begin,
                         .end = work->end,
                         .args = work->args,
                         .arg_count = work->arg_count};

    if (work->lane > 0)
        g_snprintf(track + size, sizeof(track) - (size_t)size, ", overlapping %u", work->lane);
    write_slice(perfetto, mark_track(perfetto, &slice), &slice,
                work->is_first ? work->correlation : 0, NULL);
}

static void draw_counter(struct sink *sink, const struct counter *value)
{
    struct perfetto *perfetto = (struct perfetto *)sink;
    uint64_t id = TRACK_ID(TRACK_PROCESS, value->process->pid,
                           interner_id(&perfetto->mark_tracks, value->name));
    Pftrace__TrackDescriptor track = PFTRACE__TRACK_DESCRIPTOR__INIT;
    Pftrace__CounterDescriptor counter = PFTRACE__COUNTER_DESCRIPTOR__INIT;
    Pftrace__TrackEvent event = PFTRACE__TRACK_EVENT__INIT;
    Pftrace__Packet packet = PFTRACE__PACKET__INIT;

    counter.unit = value->unit ? UNIT_UNSPECIFIED : UNIT_BYTES;
    track.name = (char *)value->name;
    track.counter = &counter;
    if (is_new_track(perfetto, id))
        declare_track(perfetto, id, process_track(perfetto, value->process), &track);
    event.type = PFTRACE__TRACK_EVENT__TYPE__COUNTER;
    event.track_uuid = global_id(perfetto, id);
    event.has_counter_value = true;
    event.counter_value = (int64_t)value->value;
    packet.track_event = &event;
    perfetto_write(&perfetto->stream, value->time, &packet);
}

static void on_resident(struct sink *sink, const struct resident *resident)
{
    draw_counter(sink, &(struct counter){resident->process, RESIDENT_COUNTER, resident->time,
                                         resident->bytes});
}

static void on_gpu_reading(struct sink *sink, const struct gpu_reading *reading)
{
    counters_draw_gpu(sink, reading, draw_counter);
}

static void on_memory(struct sink *sink, const struct memory_state *state)
{
    counters_draw_memory(sink, state, draw_counter);
}

static void on_sample(struct sink *sink, const struct sample *sample)
{
    perfetto_samples_add(&((struct perfetto *)sink)->samples, sample);
}

static void on_start(struct sink *sink, const struct timeline *timeline)
{
    struct perfetto *perfetto = (struct perfetto *)sink;

    perfetto->host = perfetto->merge ? perfetto->merge->host : timeline->host;
    perfetto_system_start(&perfetto->system, &perfetto->stream, timeline);
}

static void on_switch(struct sink *sink, const struct sched_change *change)
{
    perfetto_system_switch(&((struct perfetto *)sink)->system, change);
}

static void on_waking(struct sink *sink, const struct sched_change *change)
{
    perfetto_system_waking(&((struct perfetto *)sink)->system, change);
}

static bool finish(struct exporter *exporter, const struct timeline *timeline, GError **error)
{
    g_autofree struct perfetto *perfetto = (struct perfetto *)exporter;

    if (timeline) {
        overview_draw(&exporter->sink, timeline, perfetto->tally, false);
        perfetto_system_finish(&perfetto->system, timeline);
    }
    if (perfetto->merge)
        perfetto->merge->perfetto_unit_ns = perfetto->samples.unit_ns;
    perfetto_samples_destroy(&perfetto->samples);
    perfetto_stream_destroy(&perfetto->stream);
    g_hash_table_unref(perfetto->declared);
    interner_destroy(&perfetto->mark_tracks);
    if (timeline && perfetto->merge && perfetto->merge->index + 1 < perfetto->merge->count)
        return true;
    return outdir_finish(perfetto->dir, PERFETTO_FILE_NAME, perfetto->stream.file, timeline, error);
}

struct exporter *perfetto_exporter_new(const struct export_options *options, GError **error)
{
    struct export_merge *merge = options->merge;
    FILE *file = merge && merge->index ? merge->perfetto
                                       : outdir_begin(options->dir, PERFETTO_FILE_NAME, error);

    if (!file)
        return NULL;

    struct perfetto *perfetto = g_new0(struct perfetto, 1);
    perfetto->exporter.sink = (struct sink){.start = on_start,
                                            .span = on_span,
                                            .sched_switch = on_switch,
                                            .waking = on_waking,
                                            .mark = on_mark,
                                            .resident = on_resident,
                                            .gpu_reading = on_gpu_reading,
                                            .memory = on_memory,
                                            .sample = on_sample,
                                            .gpu_work = on_gpu_work};
    perfetto->exporter.finish = finish;
    perfetto->dir = options->dir;
    perfetto->tally = options->tally;
    perfetto->declared = g_hash_table_new(NULL, NULL);
    perfetto_stream_init(&perfetto->stream, file);
    if (merge) {
        perfetto->merge = merge;
        perfetto->stream.machine = (uint32_t)merge->index;
        merge->perfetto = file;
    }
    perfetto_samples_init(&perfetto->samples, &perfetto->stream);
    perfetto->samples.unit_ns = merge ? merge->perfetto_unit_ns : 0;
    interner_init(&perfetto->mark_tracks);
    return &perfetto->exporter;
}
