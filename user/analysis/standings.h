/* Compares how far the ranks of one job have come in each group's collectives.
 *
 * Counts that were read at different moments differ in a healthy job too. So a rank waits only if
 * another was still behind it a while after it had made its call, by the hosts' clocks. */
#pragma once

#include "analysis/rank_row.h"
#include "base/clock.h"

#define STANDINGS_LEAST_NS NS_PER_SECOND

/* Fills in where each waits, which is a bystander, and any odd calls. The time is linear. */
void standings_compare(struct rank_row *const *ranks, guint count);

/* "AllReduce number 7 of group 3". Free with g_free(). */
char *standing_describe(const struct standing *standing);
