#include "xspace_totals.h"

#include <inttypes.h>

#include "analysis/breakdown.h"
#include "analysis/totals.h"
#include "import/own_xspace.h"

#define MAX_EVENTS 500000
#define LINE_NAME "counters_op totals" /* the viewer hides what begins so */

static bool is_listed(const struct cost_row *row)
{
    return row->op && row->op->tf_op && !row->gpu_count && (row->cpu_ns || row->runs.value);
}

/* So that an import has the launches that were counted and not probed. */
static void add_launches(struct xspace_file *file, const struct timeline *timeline,
                         const struct tally *tally)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func(g_free);
    struct xspace_row line = {.track = LAUNCH_TOTALS_LINE, .place = XSPACE_HIDDEN};

    totals_list(tally, SPAN_EXECUTION, rows);
    EACH (const struct tally_row, row, rows)
        if (row->launches.value && !count_is_estimate(&row->launches))
            xspace_file_add(
                file, &line,
                &(struct xspace_event){.name = row->name,
                                       .begin = timeline->begin,
                                       .end = timeline->begin,
                                       .args = &(struct span_arg){.key = "launches",
                                                                  .type = ARG_UINT,
                                                                  .natural = row->launches.value},
                                       .arg_count = 1});
}

char *xspace_add_totals(struct xspace_file *file, const struct timeline *timeline,
                        const struct tally *tally)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    struct xspace_row line = {.track = LINE_NAME, .place = XSPACE_HIDDEN};
    uint64_t at = timeline->begin;
    uint64_t divisor = 1;
    double runs = 0;

    add_launches(file, timeline, tally);
    breakdown_by_op(timeline, tally, rows);
    for (size_t i = 0; i < rows->len; i++)
        if (is_listed(rows->pdata[i]))
            runs += (double)((const struct cost_row *)rows->pdata[i])->runs.value;
    while (runs / (double)divisor > MAX_EVENTS && divisor < UINT64_MAX / 10)
        divisor *= 10;

    for (size_t i = 0; i < rows->len; i++) {
        const struct cost_row *row = rows->pdata[i];

        if (!is_listed(row))
            continue;

        uint64_t count = CLAMP((row->runs.value + divisor / 2) / divisor, 1, MAX_EVENTS);
        g_autofree char *name =
            g_strconcat(row->runs.value ? "" : "(runs not counted) ", row->op->tf_op, NULL);
        struct span_arg arg = {"tf_op", ARG_LABEL, .text = name};
        struct mark recurring = {.series = row};

        for (uint64_t k = 0; k < count; k++) {
            uint64_t length = row->cpu_ns / count + (k < row->cpu_ns % count);

            if (at + length > timeline->end && at > timeline->begin &&
                line.number < XSPACE_MAX_RANK) {
                at = timeline->begin;
                recurring.rank = ++line.number;
            }
            xspace_file_add(
                file, &line,
                &(struct xspace_event){"op total", at, at + length, &arg, 1, .mark = &recurring});
            at += length;
        }
    }
    return divisor == 1 ? NULL
                        : g_strdup_printf("Framework Op Stats has the right total times, but one "
                                          "occurrence there stands for %" PRIu64
                                          " runs (`jitscope report --by op` has the counts)",
                                          divisor);
}
