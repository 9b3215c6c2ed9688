/* Asks container runtimes what a cgroup cannot tell. One that is absent or slow is passed over. */
#pragma once

#include "base/error.h"

/* What is not known is "". */
struct container {
    char *id;
    char *name;
    char *pod; /* its name, or else its UID */
    char *namespace;
    char *cgroup;
};

/* runc by itself takes any word as an id. Sets `id` and `cgroup` if it has one of these cgroups. */
void container_ask_runc(char *const *paths, struct container *container);

/* Fills in the rest, from the kubelet's logs or else Docker's API, which Podman has too. */
void container_ask_for_names(struct container *container);
