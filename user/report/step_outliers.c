/* What one step's time went on, and how a slow one differed from the usual. */
#include <inttypes.h>

#include "base/text.h"
#include "report/step_view.h"

#define OUTLIER_FACTOR 1.5
#define OUTLIER_SPREADS 4 /* of the distance between the quartiles */
#define SHOWN_CALLS 3

/* A lapse, in which nothing was sampled, is in a step's length all the same. */
struct parts step_view_divide(const struct step_context *context, struct stretch time,
                              uint64_t count)
{
    const struct step_series *series = context->series;
    struct parts parts = account_divide(series->driver, time);
    double factor = share(stretch_length(time), parts.wall_ns) / (double)count;
    size_t largest = PART_BLOCKED;
    uint64_t rest = parts.wall_ns = stretch_length(time) / count;

    parts.asides[ASIDE_COLLECTIVE] =
        sample_table_busy_ns(context->tally->table, series->process, BUSY_EXCHANGING, time) +
        sample_table_busy_ns(context->tally->table, series->process, BUSY_EXPOSED, time);
    for (size_t part = 0; part < PART_COUNT; part++) {
        rest -= parts.ns[part] = MIN(whole_number(factor * (double)parts.ns[part]), rest);
        largest = parts.ns[part] > parts.ns[largest] ? part : largest;
    }
    parts.ns[largest] += rest;
    for (size_t aside = 0; aside < ASIDE_COUNT; aside++)
        parts.asides[aside] /= count;
    return parts;
}

struct step_context step_view_context(const struct timeline *timeline, const struct tally *tally,
                                      const struct step_series *series)
{
    struct step_context context = {.timeline = timeline,
                                   .tally = tally,
                                   .series = series,
                                   .median = steps_quantile(series, 0.5),
                                   .spread_ns = step_length(steps_quantile(series, 0.75)) -
                                                step_length(steps_quantile(series, 0.25))};

    context.usual = step_view_divide(&context, context.median->time, context.median->count);
    return context;
}

static bool is_outlier(const struct step_context *context, const struct step *step)
{
    uint64_t median = step_length(context->median);

    return (double)step_length(step) > OUTLIER_FACTOR * (double)median &&
           (step_length(step) > median + OUTLIER_SPREADS * context->spread_ns ||
            context->series->count < 8);
}

static double calls_in(const struct marker *marker, const struct step *step)
{
    return marker_count_calls(marker, step->called) / (double)step->count;
}

/* What it called at least twice as often as the usual step does. */
static void append_calls(GString *text, const struct step_context *context, const struct step *step)
{
    const GPtrArray *markers = context->series->markers->all;
    double eager = 0;
    unsigned shown = 0;

    for (size_t i = 0; i < markers->len; i++) {
        const struct marker *marker = markers->pdata[i];
        double calls = calls_in(marker, step);

        if (calls < MAX(2 * calls_in(marker, context->median), 1) || marker->kind == MARKER_TURNS ||
            g_str_equal(marker_name(marker), context->series->name))
            continue;
        if (marker->is_eager)
            eager += calls;
        else if (shown++ < SHOWN_CALLS)
            g_string_append_printf(text, "%s %s %.0f time%s", shown > 1 ? "," : "; it ran",
                                   marker_name(marker), calls, plural(whole_number(calls)));
    }
    if (eager > 0)
        g_string_append_printf(text, "%s %.0f single op%s", shown ? "," : "; it ran", eager,
                               plural(whole_number(eager)));
}

static bool any_row(const struct row *row, const void *unused)
{
    return true;
}

char *step_view_explain(const struct step_context *context, const struct step *step)
{
    if (!is_outlier(context, step))
        return NULL;

    struct parts own = step_view_divide(context, step->time, step->count);
    struct match where = account_match(context->series->driver, step->time, any_row, NULL);
    uint64_t excess = own.wall_ns - context->usual.wall_ns;
    GString *text = g_string_new(NULL);

    for (enum part part = 0; part < PART_COUNT; part++) {
        uint64_t more = elapsed(context->usual.ns[part], own.ns[part]);
        g_autofree char *amount = text_from_duration(more);

        if (more > excess / 5)
            g_string_append_printf(text, "%s%s +%s", text->len ? ", " : "", part_name(part),
                                   amount);
    }
    for (enum aside aside = 0; aside < ASIDE_COUNT; aside++) {
        uint64_t more = elapsed(context->usual.asides[aside], own.asides[aside]);
        g_autofree char *amount = text_from_duration(more);

        if (more > excess / 5)
            g_string_append_printf(text, " (%s +%s)", aside_name(aside, true), amount);
    }
    if (where.line && where.line_ns > where.whole_ns / 2 &&
        where.line_ns > 2 * (double)context->timeline->period)
        g_string_append_printf(text, ", mostly at %s", where.line->name);
    append_calls(text, context, step);
    return g_string_free(text, false);
}
