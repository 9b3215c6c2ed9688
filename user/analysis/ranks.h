/* The processes of a distributed job, from one capture or from one for each host.
 *
 * A launch of JAX, or a collective of PyTorch, has one id in every process. They are matched by
 * that, and only their lengths are compared, so the hosts' clocks need not agree. */
#pragma once

#include "analysis/rank_row.h"
#include "analysis/tally.h"

GPtrArray *ranks_new(void);

/* Appends the processes that are ranks, or with `every_job` all that have probes. */
void ranks_collect(GPtrArray *ranks, const struct timeline *timeline, const struct tally *tally,
                   bool every_job);

/* Sorts them by job and index, and compares those of each job. The time is linear. */
void ranks_match(GPtrArray *ranks);

/* Where the job of the rank at `first` ends. */
guint ranks_end_of_job(const GPtrArray *ranks, guint first);

/* "rank 3 (process 4242 on node7)". Free with g_free(). */
char *rank_describe(const struct rank_row *rank);
