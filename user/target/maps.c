#include "target/maps.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "target/process.h"

#define MAX_MAPPINGS 65536
#define DELETED_SUFFIX " (deleted)"

static void free_mapping(void *mapping)
{
    g_free(((struct mapping *)mapping)->path);
    g_free(mapping);
}

/* start-end permissions offset device inode path */
static struct mapping *parse_line(char *line, bool with_anonymous)
{
    struct mapping mapping = {0};
    char *at;
    char *path = strchr(line, '/') ? strchr(line, '/') : strstr(line, MAPS_VDSO);

    mapping.start = strtoull(line, &at, 16);
    mapping.end = strtoull(at + 1, &at, 16);
    if ((!path && !with_anonymous) || at[3] != 'x')
        return NULL;
    mapping.offset = strtoull(at + strlen(" r-xp"), NULL, 16);

    path = path ? path : strchr(line, '\0');
    path[strcspn(path, "\n")] = '\0';
    if ((mapping.is_deleted = g_str_has_suffix(path, DELETED_SUFFIX)))
        path[strlen(path) - strlen(DELETED_SUFFIX)] = '\0';
    mapping.path = g_strdup(path);
    mapping.name = *path == '/' ? strrchr(mapping.path, '/') + 1 : mapping.path;
    return g_memdup2(&mapping, sizeof(mapping));
}

static GPtrArray *read_mappings(pid_t pid, bool with_anonymous, GError **error)
{
    int fd = process_open(pid, "maps");

    if (fd < 0) {
        if (errno == EACCES)
            fail_for_root(error,
                          "cannot read the memory map of %d: needs CAP_SYS_PTRACE (run with sudo)",
                          pid);
        else
            fail(error, "cannot read the memory map of %d: %s", pid, strerror(errno));
        return NULL;
    }

    FILE *file = fdopen(fd, "r");
    GPtrArray *mappings = g_ptr_array_new_with_free_func(free_mapping);
    g_autofree char *line = NULL;
    size_t capacity = 0;

    while (mappings->len < MAX_MAPPINGS && getline(&line, &capacity, file) > 0) {
        struct mapping *mapping = parse_line(line, with_anonymous);

        if (mapping)
            g_ptr_array_add(mappings, mapping);
    }
    fclose(file);
    return mappings;
}

GPtrArray *maps_read(pid_t pid, GError **error)
{
    return read_mappings(pid, false, error);
}

GPtrArray *maps_read_all_code(pid_t pid)
{
    return read_mappings(pid, true, NULL);
}

int maps_open(pid_t pid, const struct mapping *mapping, GError **error)
{
    g_autofree char *name =
        g_strdup_printf("map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
    int fd = process_open_regular(pid, name);

    if (fd < 0 && (errno == EPERM || errno == EACCES))
        fail_for_root(error,
                      "cannot open %s in process %d: needs CAP_CHECKPOINT_RESTORE or CAP_SYS_ADMIN "
                      "(run with sudo)",
                      mapping->name, pid);
    else if (fd < 0)
        fail(error, "cannot open %s in process %d: %s", mapping->name, pid, strerror(errno));
    return fd;
}

bool maps_has_lost(pid_t pid, const struct mapping *mapping)
{
    g_autoptr(GPtrArray) mappings = maps_read(pid, NULL);

    for (size_t i = 0; mappings && i < mappings->len; i++) {
        const struct mapping *other = mappings->pdata[i];

        if (other->start == mapping->start && strcmp(other->path, mapping->path) == 0)
            return false;
    }
    return mappings != NULL;
}

/* Each container's overlay has a device number of its own, even for a file from a shared layer. */
char *maps_file_key(int fd)
{
    struct stat status = {0};
    struct statfs system;

    fstat(fd, &status);
    if (fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC &&
        status.st_ctim.tv_nsec)
        status.st_dev = 0;
    return g_strdup_printf("%jx:%jx:%jx:%jx.%lx", (uintmax_t)status.st_dev,
                           (uintmax_t)status.st_ino, (uintmax_t)status.st_size,
                           (uintmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

bool mapping_matches(const struct mapping *mapping, const char *pattern)
{
    return fnmatch(pattern, strchr(pattern, '/') ? mapping->path : mapping->name, 0) == 0;
}

const struct mapping *maps_find(const GPtrArray *mappings, const char *pattern)
{
    for (size_t i = 0; i < mappings->len; i++)
        if (mapping_matches(mappings->pdata[i], pattern))
            return mappings->pdata[i];
    return NULL;
}
