/* A tally's rows, added up over the processes and given their counts. */
#pragma once

#include "analysis/tally.h"

/* Appends new rows of one kind to `rows`, and sorts it by time, the longest first. Free each with
 * g_free(). */
void totals_list(const struct tally *tally, enum span_kind kind, GPtrArray *rows);
