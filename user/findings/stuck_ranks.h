/* Who waits for whom, among processes that have stopped getting on. Free the texts with g_free().
 */
#pragma once

#include "analysis/ranks.h"

/* Groups one job's ranks by where they stand, and says which have not come to the collective that
 * the others are in. NULL if none is in one. */
char *stuck_ranks_describe(struct rank_row *const *ranks, guint count);

/* For a process that has a `held_in`. */
char *stuck_ranks_describe_one(const struct rank_row *rank);

/* Which ranks called what, or NULL if they all agree. */
char *stuck_ranks_describe_mismatch(struct rank_row *const *ranks, guint count);
