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
    bool only_jax; /* of those in a cgroup, a container or the host */
};

struct scout;

/* Fails if there is no such process, cgroup or container. Borrows the selection. */
struct scout *scout_new(const struct selection *selection, GError **error);
void scout_free(struct scout *scout);

/* Looks, and returns the pids that it has not returned before. */
GArray *scout_look(struct scout *scout);

/* Whether a process that was alive before the last look is outside the cgroup or container. */
bool scout_has_lost(struct scout *scout, pid_t pid);

bool scout_process_has_jax(pid_t pid);
