/* What the summary, the page and the traces say of steps. */
#pragma once

#include "report/views.h"

/* A series with the figures that each of its steps is held against. */
struct step_context {
    const struct timeline *timeline;
    const struct tally *tally;
    const struct step_series *series;
    const struct step *median;
    struct parts usual; /* of one such step */
    uint64_t spread_ns; /* between the quartiles */
};

struct step_context step_view_context(const struct timeline *timeline, const struct tally *tally,
                                      const struct step_series *series);

/* The mean of `count` steps that fill that time. */
struct parts step_view_divide(const struct step_context *context, struct stretch time,
                              uint64_t count);

/* What made the step an outlier, or NULL if it is none. Free with g_free(). */
char *step_view_explain(const struct step_context *context, const struct step *step);

/* The steps to list, in order: all, or else a fair sample and the longest. */
GPtrArray *step_view_select(const struct step_series *series);

void step_view_put_series(json_object *object, const struct step_context *context);

/* One line, for the summary. */
void step_view_print_brief(const struct timeline *timeline, const struct tally *tally,
                           const struct step_series *series);
