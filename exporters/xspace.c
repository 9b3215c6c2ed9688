/* The xprof exporter: what goes on which row, and the folders of sessions that xprof looks for. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "counters.h"
#include "exporter.h"
#include "overview.h"
#include "xspace_memory.h"
#include "xspace_totals.h"

/* Tells this capture's sessions from others that share the folder, in any time zone. */
#define SESSION_TAG "_jitscope_%06x"
#define TAG_NUMBER(xspace) ((unsigned)(((xspace)->origin.unix_begin + (xspace)->others) & 0xffffff))

#define GENERIC_LINK 0
#define COUNTERS_LINE "_counters_" /* xprof draws this line's events as values */

struct xspace {
    struct exporter exporter;
    struct export_options options;
    const struct timeline *timeline;
    struct xspace_origin origin;
    size_t others; /* captures that are merged with this one */
    struct outdir *sessions;
    struct xspace_file *file;
    unsigned part; /* from 1; 0 while the trace fits in one session */
    struct xspace_memory *memory;
    uint64_t annotated_steps;
    double annotated_logs; /* the sum of the logarithms of their lengths */
    GError *error;
};

static char *session_name(const struct xspace *xspace)
{
    time_t seconds = (time_t)(xspace->origin.unix_begin / NS_PER_SECOND);
    struct tm local = {0};
    char date[64];

    localtime_r(&seconds, &local);
    strftime(date, sizeof(date), "%Y_%m_%d_%H_%M_%S", &local);
    if (xspace->part == 0)
        return g_strdup_printf("%s" SESSION_TAG, date, TAG_NUMBER(xspace));
    return g_strdup_printf("%s" SESSION_TAG "_part%03u", date, TAG_NUMBER(xspace), xspace->part);
}

/* Most recordings have these, so they get no banner. The Notices track has all.
 */
static bool is_routine(const struct record *notice)
{
    static const char *const kinds[] = {"partly_probed", "inferred_ops", "persistent_cache",
                                        "cupti_cost", NULL};

    return g_strv_contains(kinds, notice_kind(notice));
}

/* Takes over `warning`, which may be NULL. */
static void write_session(struct xspace *xspace, char *warning)
{
    g_autofree char *name = session_name(xspace);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(Outdir) session = outdir_open_child(xspace->sessions, name, &xspace->error);
    const GPtrArray *notices = xspace->timeline->notices;

    for (size_t i = 0; i < notices->len; i++)
        if (!is_routine(notices->pdata[i]))
            g_ptr_array_add(warnings, g_strdup(notice_text(notices->pdata[i])));
    if (warning)
        g_ptr_array_add(warnings, warning);
    if (xspace->part)
        g_ptr_array_add(warnings,
                        g_strdup_printf("this is part %u of a recording that is too long for one "
                                        "xprof session; each event is in the part in which it "
                                        "ends, and the steps and totals are in the last",
                                        xspace->part));
    if (session)
        xspace_file_write(xspace->file, session, warnings, &xspace->error);
    g_clear_pointer(&xspace->file, xspace_file_free);
}

static void add(struct sink *sink, const struct xspace_row *row, const struct xspace_event *event)
{
    struct xspace *xspace = (struct xspace *)sink;

    if (xspace->file && xspace_file_is_full(xspace->file, xspace->options.session_events)) {
        xspace->part = MAX(xspace->part, 1);
        write_session(xspace, NULL);
        xspace->part++;
        if (!xspace->error)
            xspace->file = xspace_file_new(xspace->timeline, &xspace->origin, xspace->sessions,
                                           &xspace->error);
    }
    if (xspace->file)
        xspace_file_add(xspace->file, row, event);
}

/* xprof keeps caches in a session's folder and trusts them, so the whole folder has to go. */
static void on_start(struct sink *sink, const struct timeline *timeline)
{
    struct xspace *xspace = (struct xspace *)sink;
    g_autoptr(Outdir) plugins = outdir_open_child(xspace->options.dir, "plugins", &xspace->error);
    const struct export_merge *merge = xspace->options.merge;

    xspace->origin =
        merge ? (struct xspace_origin){merge->host, merge->begin, merge->unix_begin}
              : (struct xspace_origin){timeline->host, timeline->begin, timeline->unix_begin};
    xspace->others = merge ? merge->count - 1 : 0;
    xspace->timeline = timeline;
    xspace->sessions = plugins ? outdir_open_child(plugins, "profile", &xspace->error) : NULL;
    if (!xspace->sessions)
        return;

    g_autofree char *earlier = g_strdup_printf("[0-9]*" SESSION_TAG "*", TAG_NUMBER(xspace));
    if (!merge || merge->index == 0)
        outdir_remove(xspace->sessions, earlier);
    xspace->file = xspace_file_new(timeline, &xspace->origin, xspace->sessions, &xspace->error);
}

static void on_span(struct sink *sink, const struct span *span)
{
    struct xspace *xspace = (struct xspace *)sink;
    struct span_arg args[MAX_SPAN_ARGS];
    struct xspace_event event = {span->name, span->begin, span->end, args, span->arg_count};

    for (size_t i = 0; i < span->arg_count; i++) {
        args[i] = span->args[i];
        if (g_str_equal(args[i].key, XPROF_STEP_KEY)) {
            xspace->annotated_steps++;
            xspace->annotated_logs += log((double)(span->end - span->begin + 1));
        }
    }
    /* A producer and its consumers get an arrow, and share a step. */
    if ((span->flow_out || span->flow_in) &&
        span->kind != SPAN_DRIVER) { /* that has a correlation id */
        args[event.arg_count++] =
            (struct span_arg){span->flow_out ? "_pt" : "_ct", ARG_INT, .integer = GENERIC_LINK};
        args[event.arg_count++] = (struct span_arg){span->flow_out ? "_p" : "_c", ARG_UINT,
                                                    .natural = span->flow_out | span->flow_in};
    }
    add(sink,
        &(struct xspace_row){.thread = span->thread, .number = span->lane, .place = XSPACE_THREADS},
        &event);
}

static void on_switch(struct sink *sink, const struct sched_change *change)
{
    char name[128];

    if (!change->from || change->since == change->time)
        return;
    g_snprintf(name, sizeof(name), "%s/%u",
               strlen(change->from->name) < sizeof(name) - 16 ? change->from->name : "",
               change->from_tid);
    add(sink, &(struct xspace_row){.number = change->cpu, .place = XSPACE_CPUS},
        &(struct xspace_event){.name = name, .begin = change->since, .end = change->time});
}

static void on_gpu_work(struct sink *sink, const struct gpu_work *work)
{
    add(sink,
        &(struct xspace_row){.process = work->process,
                             .device = work->device,
                             .stream = work->stream,
                             .number = work->lane},
        &(struct xspace_event){*work->code->name ? work->code->name : work->code->label,
                               work->begin, work->end, work->args, work->arg_count, work->kind});
}

static enum xspace_place place_of(const struct mark *mark)
{
    return mark->category                           ? XSPACE_OPS
           : g_str_equal(mark->track, SHARES_TRACK) ? XSPACE_SHARES
           : g_str_equal(mark->track, STEPS_TRACK)  ? XSPACE_STEPS
                                                    : XSPACE_REMARKS;
}

static void on_mark(struct sink *sink, const struct mark *mark)
{
    bool has_totals = !((struct xspace *)sink)->timeline->is_exact;
    struct span_arg args[MAX_SPAN_ARGS];

    if (mark->on_gpu)
        return;
    for (size_t i = 0; has_totals && i < mark->arg_count; i++) {
        args[i] = mark->args[i];
        if (g_str_equal(args[i].key, "tf_op")) /* xprof would count it on top of the totals */
            args[i].key = "op_name";
    }
    add(sink,
        &(struct xspace_row){.process = mark->process,
                             .track = mark->track,
                             .number = MIN(mark->rank, XSPACE_MAX_RANK),
                             .place = place_of(mark)},
        &(struct xspace_event){mark->text, mark->begin, mark->end, has_totals ? args : mark->args,
                               mark->arg_count, .mark = mark});
}

static void draw_counter(struct sink *sink, const struct counter *counter)
{
    g_autofree char *name = g_strdup_printf("%s of %u", counter->name, counter->process->pid);
    struct span_arg value = {counter->unit ? counter->unit : "bytes", ARG_UINT,
                             .natural = counter->value};

    add(sink, &(struct xspace_row){.track = COUNTERS_LINE, .place = XSPACE_REMARKS},
        &(struct xspace_event){name, counter->time, counter->time, &value, 1, 0});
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
    xspace_memory_add(((struct xspace *)sink)->memory, state);
}

/* xprof's steps are the job's annotations, which hold their launches. But there may be none, or the
 * loop may run ahead of its work, and then only the Steps track has their true length. A GPU's
 * steps have to hold their launches. */
static bool takes_steps_from_track(const struct xspace *xspace)
{
    const GPtrArray *list = xspace->options.tally->series;

    return list->len && !xspace->timeline->gpus->len &&
           (!xspace->annotated_steps ||
            2 * exp(xspace->annotated_logs / (double)xspace->annotated_steps) <
                (double)step_length(steps_quantile(list->pdata[0], 0.5)));
}

static void draw_overview(struct xspace *xspace)
{
    bool as_steps = takes_steps_from_track(xspace);

    if (as_steps)
        xspace_file_rename_stat(xspace->file, XPROF_STEP_KEY, "step_annotation");
    overview_draw(&xspace->exporter.sink, xspace->timeline, xspace->options.tally, as_steps);
}

static bool finish(struct exporter *exporter, const struct timeline *timeline, GError **error)
{
    g_autofree struct xspace *xspace = (struct xspace *)exporter;

    if (xspace->file)
        draw_overview(xspace);
    if (xspace->file)
        write_session(xspace, timeline->is_exact ? NULL
                                                 : xspace_add_totals(xspace->file, timeline,
                                                                     xspace->options.tally));
    outdir_close(xspace->sessions);
    xspace_memory_free(xspace->memory);
    if (xspace->error) {
        g_propagate_error(error, xspace->error);
        return false;
    }
    if (xspace->part)
        say("the trace is too long for one xprof session, and is split into %u", xspace->part);
    return true;
}

struct exporter *xspace_exporter_new(const struct export_options *options, GError **error)
{
    struct xspace *xspace = g_new0(struct xspace, 1);

    xspace->exporter.sink = (struct sink){.start = on_start,
                                          .span = on_span,
                                          .sched_switch = on_switch,
                                          .mark = on_mark,
                                          .resident = on_resident,
                                          .gpu_reading = on_gpu_reading,
                                          .memory = on_memory,
                                          .gpu_work = on_gpu_work};
    xspace->exporter.finish = finish;
    xspace->options = *options;
    xspace->memory = xspace_memory_new(&xspace->exporter.sink, add);
    return &xspace->exporter;
}
