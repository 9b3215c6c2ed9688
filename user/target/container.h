/* Which container a process is in. Its cgroup tells the id, and the runtime's files the names. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "target/container_names.h"

/* Remembers what the runtimes have said. Not thread-safe. */
struct containers;

struct containers *containers_new(void);
void containers_free(struct containers *containers);

typedef struct containers Containers;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Containers, containers_free)

/* NULL outside any container. The result lasts until the next call. */
const struct container *containers_find(struct containers *containers, pid_t pid);

/* The cgroup of the one running container with that id, name, POD/NAME or start of an id. */
char *container_find_cgroup(const char *wanted, GError **error);

/* For people: "namespace/pod/name", a name, or the start of the id. Free with g_free(). */
char *container_describe(const char *id, const char *name, const char *pod, const char *namespace);
