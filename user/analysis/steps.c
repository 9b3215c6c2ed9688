#include "analysis/steps.h"

#include <math.h>

#include "base/sorted.h"
#include "model/frame_marks.h"

#define MOST_AHEAD 64 /* steps; XLA queues 32 launches */
#define BLURS_IN_A_ROW 20

struct builder {
    struct step_series *series;
    struct markers *markers;
    struct step_choice choice;
    struct step open;        /* `count` is 0 if there is none */
    const struct call *last; /* or NULL */
    int64_t stride;          /* of the job's numbers, or 0 */
    bool is_uncounted;       /* the counter mixes its calls with others */
    bool has_missed;         /* `open` ends with steps that only their numbers tell of */
};

struct wait_search {
    double longest_ns;
    uint64_t end;
};

static void find_wait(struct row *row, double ns, void *context)
{
    struct wait_search *search = context;

    if (row->reason == WAIT_RESULT && ns > search->longest_ns)
        *search = (struct wait_search){.longest_ns = ns, .end = row->end};
}

/* When the longest wait for a result in that time ended, or 0. */
static uint64_t find_catching_up(const struct driver *driver, struct stretch stretch)
{
    struct wait_search search = {0};

    if (driver)
        account_visit(driver, stretch, find_wait, &search);
    return MIN(search.end, stretch.end);
}

/* When the work in flight ended by itself, in a step that went on to take time of its own; or 0. */
static uint64_t find_end_of_work(const struct driver *driver, struct stretch step)
{
    struct parts parts = driver ? account_divide(driver, step) : (struct parts){0};
    uint64_t own_ns = elapsed(parts.ns[PART_EXECUTION] + parts.ns[PART_RUNNABLE], parts.wall_ns);

    return driver && own_ns >= driver->timeline->period ? elapsed(own_ns, step.end) : 0;
}

/* With no probes to tell, a step has not had its work done if it hardly took time of its own, never
 * waited for a result, and work is in flight after it. */
static bool is_ahead(const struct builder *builder, const struct call *call)
{
    const struct driver *driver = builder->series->driver;

    if (!driver || !call->is_blind || !builder->open.count || builder->open.count >= MOST_AHEAD)
        return false;

    uint64_t period = driver->timeline->period;
    struct stretch step = {builder->last->time, call->time};
    struct parts own = account_divide(driver, step);
    struct parts after =
        account_divide(driver, (struct stretch){call->time, call->time + 2 * period});
    return !find_catching_up(driver, step) && own.wall_ns - own.ns[PART_EXECUTION] < period &&
           after.ns[PART_EXECUTION] > 0;
}

static void add_step(struct step_series *series, struct step step)
{
    if (series->kind != MARKER_NUMBERED)
        step.number = (int64_t)series->count;
    g_array_append_val(series->steps, step);
    series->count += step.count;
    series->timed += step.count == 1 && !step.is_estimate;
    series->wall_ns += stretch_length(step.time);
}

/* Steps that ran ahead share the time until their thread caught up. The rest is the last one's. */
static void close_step(struct builder *builder, uint64_t called_at, uint64_t end)
{
    struct step step = builder->open;
    struct stretch last = {builder->last->time, called_at};
    bool ran_ahead = step.count > 1 && builder->last->count == 1 && !builder->has_missed;
    uint64_t caught_up = ran_ahead ? find_catching_up(builder->series->driver, last) : 0;

    if (ran_ahead && !caught_up && builder->last->is_blind)
        caught_up = find_end_of_work(builder->series->driver, last);
    builder->open.count = 0;
    if (!step.count || end <= step.time.begin)
        return;
    if (caught_up > step.time.begin + step.count) {
        step.time.end = caught_up - (caught_up - step.time.begin) / step.count;
        step.called.end = last.begin;
        step.count--;
        add_step(builder->series, step);
        step = (struct step){.time.begin = step.time.end,
                             .called.begin = last.begin,
                             .count = 1,
                             .number = builder->last->number,
                             .is_estimate = true};
    }
    step.time.end = end;
    step.called.end = called_at;
    add_step(builder->series, step);
}

/* The first begin of a step of another name after the last one's annotation ended, or UINT64_MAX.
 */
static uint64_t find_other_step(const struct builder *builder)
{
    uint64_t first = UINT64_MAX;

    for (size_t i = 0; builder->series->kind == MARKER_NUMBERED && builder->last->ended_at &&
                       i < builder->markers->all->len;
         i++) {
        const struct marker *other = builder->markers->all->pdata[i];

        if (other->kind != MARKER_NUMBERED || other == builder->choice.marker)
            continue;

        size_t next = count_up_to(other->calls->data, other->calls->len, sizeof(struct call),
                                  builder->last->ended_at);
        first = next < other->calls->len ? MIN(first, CALL(other, next)->time) : first;
    }
    return first;
}

static void close_early(struct builder *builder, uint64_t time)
{
    close_step(builder, time, markers_find_done(builder->markers, time));
}

static void find_first_wait(struct row *row, double ns, void *end)
{
    if (row->reason == WAIT_RESULT && !*(uint64_t *)end)
        *(uint64_t *)end = row->end;
}

/* With no next one to end it, a numbered step ends with its annotation. Steps that ran ahead unseen
 * end with their thread's first wait for a result, if that comes before `limit`. */
static void close_last(struct builder *builder, uint64_t limit)
{
    const struct call *last = builder->last;
    const struct driver *driver = builder->series->driver;
    uint64_t end = 0;

    if (builder->series->kind != MARKER_NUMBERED || !last || !last->ended_at)
        return;
    if (!last->is_blind || builder->open.count <= 1) {
        close_early(builder, last->ended_at);
        return;
    }
    if (driver)
        account_visit(driver, (struct stretch){last->time, limit}, find_first_wait, &end);
    if (end && end <= limit)
        close_step(builder, last->ended_at, MAX(end, last->ended_at));
}

/* Returns how many calls went unseen since the last, or -1 if that is not known. */
static int64_t count_missed(struct builder *builder, const struct call *call)
{
    const struct call *last = builder->last;
    const struct process *process = builder->markers->process;
    int64_t numbers = (int64_t)((uint64_t)call->number - (uint64_t)last->number);

    if (!last->is_estimate && !call->is_estimate && last->window == call->window) {
        builder->stride = last->count == 1 ? numbers : builder->stride;
        return 0;
    }
    if (builder->series->kind == MARKER_MODULE)
        return !builder->is_uncounted && !builder->choice.marker->is_shared &&
                       !process->has_losses && process->readings &&
                       (last->is_estimate || last->time >= process->counted_since ||
                        !process->uncounted_gap_ns) &&
                       (call->time <= process->read_at || process->is_fully_counted)
                   ? 0
                   : -1;
    return builder->stride > 0 && numbers > 0 && numbers < UINT32_MAX &&
                   numbers % builder->stride == 0 && numbers / builder->stride >= last->count
               ? numbers / builder->stride - last->count
               : -1;
}

static void take_call(struct builder *builder, const struct call *call)
{
    int64_t missed = builder->last ? count_missed(builder, call) : 0;
    uint64_t begin = markers_find_done(builder->markers, call->time);

    if (builder->last && find_other_step(builder) < call->time)
        close_early(builder, find_other_step(builder));
    builder->has_missed = missed > 0;
    if (missed < 0) {
        close_last(builder, call->time);
        builder->series->has_holes = true;
        builder->open.count = 0;
    } else if (missed > 0 && builder->open.count) {
        builder->open.count += (uint64_t)missed;
        builder->open.is_estimate = true;
    }
    if (builder->open.count && (begin <= builder->open.time.begin || is_ahead(builder, call))) {
        builder->open.count += call->count;
        builder->open.is_estimate = true;
    } else if (begin) {
        builder->open.is_estimate |= call->is_estimate;
        builder->open.blur_ns = MAX(builder->open.blur_ns, call->blur_ns);
        if (builder->open.count)
            close_step(builder, call->time, begin);
        builder->open = (struct step){.time.begin = begin,
                                      .called.begin = call->time,
                                      .count = call->count,
                                      .number = call->number,
                                      .blur_ns = call->blur_ns,
                                      .is_estimate = call->is_estimate};
    }
    builder->last = call;
    builder->has_missed = false;
}

static int compare_lengths(const void *left, const void *right, void *context)
{
    const struct step_series *series = context;
    uint64_t a = step_length(STEP(series, *(const guint *)left));
    uint64_t b = step_length(STEP(series, *(const guint *)right));

    return (a > b) - (a < b);
}

static void summarise(struct step_series *series)
{
    guint first = 0;

    for (guint i = 0; i < series->steps->len; i++)
        g_array_append_val(series->by_length, i);
    g_array_sort_with_data(series->by_length, compare_lengths, series);
    while (first < series->steps->len &&
           markers_count_compiles(series->markers, STEP(series, first)->called))
        first++;
    series->steady.begin = first < series->steps->len / 2 + 1 && first < series->steps->len
                               ? STEP(series, first)->time.begin
                               : STEP(series, MIN(1, series->steps->len - 1))->time.begin;
    series->steady.end = STEP(series, series->steps->len - 1)->time.end;
}

const struct driver *steps_find_driver(const GPtrArray *drivers, const struct process *process,
                                       struct step_choice choice)
{
    const struct caller *caller = choice.caller || !choice.marker || !choice.marker->callers->len
                                      ? choice.caller
                                      : (const struct caller *)choice.marker->callers->data;

    EACH (const struct driver, driver, drivers)
        for (guint i = 0; caller && driver->thread->process == process && i < driver->threads->len;
             i++)
            if (((const struct thread *)driver->threads->pdata[i])->tid == caller->tid)
                return driver;
    return account_driver_of(drivers, process);
}

/* A counter's readings place a step only roughly, so neighbours that it cannot tell apart are shown
 * as one row, until that is long beside the doubt. */
static void merge_blurred(GArray *steps)
{
    guint kept = 0;

    EACH_ITEM (const struct step, next, steps) {
        struct step *last = kept ? &g_array_index(steps, struct step, kept - 1) : NULL;
        uint64_t blur_ns = last ? MAX(last->blur_ns, next->blur_ns) : 0;

        if (last && last->blur_ns && next->blur_ns && last->time.end == next->time.begin &&
            stretch_length(last->time) < BLURS_IN_A_ROW * blur_ns &&
            fabs((double)step_length(last) - (double)step_length(next)) <=
                share(blur_ns, last->count) + share(blur_ns, next->count)) {
            last->time.end = next->time.end;
            last->called.end = next->called.end;
            last->count += next->count;
            last->blur_ns = blur_ns;
        } else {
            g_array_index(steps, struct step, kept++) = *next;
        }
    }
    g_array_set_size(steps, kept);
}

struct first_sync {
    double ns;
    bool is_over;
};

/* A thread that spins may lose its CPU meanwhile. */
static void add_to_first_sync(struct row *row, double ns, void *context)
{
    struct first_sync *sync = context;
    bool waits = stack_has_mark(row->stack, MARK_SYNC) || (sync->ns > 0 && row_is_runnable(row));

    sync->is_over |= !waits && sync->ns > 0;
    sync->ns += waits && !sync->is_over ? ns : 0;
}

/* Where nothing shows when a GPU did each step's work, a step that waits for it has waited for the
 * steps since the last wait too. Those become one row, which takes their share of that wait. */
static void share_waits(struct step_series *series)
{
    guint kept = 0;
    guint first = 0; /* of those kept, since the last wait */

    for (guint i = 0; i < series->steps->len; i++) {
        struct step step = *STEP(series, i);
        struct first_sync sync = {0};

        account_visit(series->driver, step.time, add_to_first_sync, &sync);
        if (kept > first && STEP(series, kept - 1)->time.end != step.time.begin)
            first = kept;

        /* Less may be only the edge of a sample in a neighbouring step. */
        bool waits = sync.ns > (double)series->driver->timeline->period;
        if (waits && kept > first) {
            struct step *row = STEP(series, first);

            row->called.end = step.called.begin;
            while (--kept > first)
                row->count += STEP(series, kept)->count;
            step.time.begin += whole_number(MIN(sync.ns, (double)stretch_length(step.time) - 1) *
                                            share(row->count, row->count + step.count));
            row->time.end = step.time.begin;
            row->is_estimate = step.is_estimate = true;
            kept++;
        }
        *STEP(series, kept++) = step;
        first = waits ? kept : first;
    }
    g_array_set_size(series->steps, kept);
    series->timed = 0;
    EACH_ITEM (const struct step, step, series->steps)
        series->timed += step->count == 1 && !step->is_estimate;
}

struct step_series *steps_new(struct markers *markers, struct step_choice choice,
                              const GPtrArray *drivers)
{
    if (!choice.marker)
        return NULL;

    g_autoptr(StepSeries) series = g_new(struct step_series, 1);
    struct builder builder = {.series = series,
                              .markers = markers,
                              .choice = choice,
                              .is_uncounted = choice.caller && !marker_is_countable(choice.marker)};
    *series = (struct step_series){
        .process = markers->process,
        .driver = drivers ? steps_find_driver(drivers, markers->process, choice) : NULL,
        .markers = markers,
        .kind = choice.marker->kind,
        .name = choice.caller && *choice.caller->name ? choice.caller->name
                                                      : marker_name(choice.marker),
        .loop = choice.loop,
        .steps = g_array_new(false, false, sizeof(struct step)),
        .by_length = g_array_new(false, false, sizeof(guint)),
        .doubt = choice.doubtful_turns};

    for (guint i = 0; i < choice.marker->calls->len; i++) {
        const struct call *call = CALL(choice.marker, i);

        if (!choice.caller || (call->function_id ? call->function_id == choice.caller->function_id
                                                 : !builder.is_uncounted))
            take_call(&builder, call);
    }
    series->followed = series->steps->len;
    close_last(&builder, UINT64_MAX);
    if (!builder.last || series->steps->len == 0 || (drivers && !series->driver))
        return NULL;
    series->has_holes |= series->kind != MARKER_MODULE && series->kind != MARKER_TURNS &&
                         markers->process->starts_missed_at > builder.last->time;
    series->has_holes |= builder.is_uncounted;
    if (drivers) /* or else the steps are being counted as they come, and must not change */
        merge_blurred(series->steps);
    if (drivers && !markers->completions->len && !markers->process->uses_gpu)
        share_waits(series);
    summarise(series);
    return g_steal_pointer(&series);
}

void steps_free(struct step_series *series)
{
    g_array_unref(series->steps);
    g_array_unref(series->by_length);
    g_free(series->loop);
    g_free(series);
}

const struct step *steps_quantile(const struct step_series *series, double part)
{
    uint64_t wanted = whole_number(part * (double)(series->count - 1));

    for (guint i = 0;; i++) {
        const struct step *step = STEP(series, g_array_index(series->by_length, guint, i));

        if (wanted < step->count)
            return step;
        wanted -= step->count;
    }
}

double steps_count_within(const struct step_series *series, struct stretch stretch,
                          double *covered_ns)
{
    double count = 0;

    *covered_ns = 0;
    for (guint i = 0; i < series->steps->len; i++) {
        const struct step *step = STEP(series, i);
        double inside =
            (double)elapsed(MAX(step->time.begin, stretch.begin), MIN(step->time.end, stretch.end));

        count += (double)step->count * inside / (double)stretch_length(step->time);
        *covered_ns += inside;
    }
    return count;
}
