/* The files whose code a process has mapped. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define MAPS_VDSO "[vdso]"

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    char *path;       /* as the process knows it; the file there may have been replaced since */
    const char *name; /* the last part of `path` */
    bool is_deleted;  /* `path` no longer leads to it */
};

/* The executable mappings of files and the vDSO, as struct mappings in address order. */
GPtrArray *maps_read(pid_t pid, GError **error);

/* The same with the code that is in no file, whose path is "". */
GPtrArray *maps_read_all_code(pid_t pid);

/* Opens the very file that is mapped, even if it was deleted or is in another mount namespace. */
int maps_open(pid_t pid, const struct mapping *mapping, GError **error);

/* Whether the process has dropped it since it was read, as a forked child does when it execs. */
bool maps_has_lost(pid_t pid, const struct mapping *mapping);

/* Equal for two descriptors of one unchanged file, while either is open. Free with g_free(). */
char *maps_file_key(int fd);

/* The first mapping whose name matches a glob, or NULL. A glob with a '/' is for the whole path. */
const struct mapping *maps_find(const GPtrArray *mappings, const char *pattern);
bool mapping_matches(const struct mapping *mapping, const char *pattern);
