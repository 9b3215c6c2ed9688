/* Finds the processes that a user has asked for, again and again as they come. Not thread-safe. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* One of the first four is set. */
struct selection {
    GArray *pids; /* never NULL */
    const char *cgroup;
    const char *container;
    bool all;
    bool only_jobs; /* of those in a cgroup, a container or the host */
};

struct target_finder;

/* Fails if there is no such process, cgroup or container. Borrows the selection. */
struct target_finder *target_finder_new(const struct selection *selection, GError **error);
void target_finder_free(struct target_finder *finder);

/* Looks, and returns the pids that it has not returned before. */
GArray *target_finder_look(struct target_finder *finder);

/* Whether a process that was alive before the last look is outside the cgroup or container. */
bool target_finder_has_lost(struct target_finder *finder, pid_t pid);

bool target_finder_is_job(pid_t pid);
