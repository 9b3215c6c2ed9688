/* What is wrong with a job, as far as a recording can tell. A healthy one gets nothing. */
#pragma once

#include "analysis/tally.h"

struct finding {
    const char *kind;
    const char *title;
    char *evidence;
    const char *next_step;
};

GPtrArray *findings_list(const struct timeline *timeline, const struct tally *tally);
