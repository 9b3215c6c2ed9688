#include "base/outdir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/invoker.h"
#include "base/io.h"
#include "base/privileges.h"

#define DEEPEST_EXPORT 4 /* DIR/plugins/profile/SESSION */
#define MAX_LINKS 40
#define WALK_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static bool fail_on_path(const char *path, int code, GError **error)
{
    bool full = code == ENOSPC || code == EDQUOT || code == EFBIG;

    return fail(error, "cannot write %s: %s (%s)", path, strerror(code),
                full ? "free some space, or choose another disk with -o"
                     : "choose a folder that you can write to with -o");
}

bool outdir_fail(const struct outdir *dir, const char *name, int code, GError **error)
{
    g_autofree char *path = g_build_filename(dir->path, name, NULL);

    return fail_on_path(path, code, error);
}

static void give_to_invoker(int fd)
{
    uid_t uid;
    gid_t gid;

    /* Some file systems have no owners. The file is still worth having. */
    if (invoker_get(&uid, &gid) && fchown(fd, uid, gid) != 0)
        say("cannot hand the output to user %u: %s", uid, strerror(errno));
}

/* Makes it if it is missing. Fails with ENOTDIR on a link. */
static int open_folder(int parent, const char *name, int flags)
{
    int code = mkdirat(parent, name, 0700) == 0 ? 0 : errno;
    int fd = openat(parent, name, (code ? flags : FOLDER_FLAGS) | O_NOFOLLOW);

    if (fd >= 0 && code == 0)
        give_to_invoker(fd);
    if (fd < 0 && errno == ENOENT && code != 0 && code != EEXIST)
        errno = code;
    return fd;
}

/* Another user could plant a link to have root write anywhere. */
static bool may_follow(const struct stat *link)
{
    uid_t uid;
    gid_t gid;

    return (geteuid() != 0 && privileges_held() == 0) || link->st_uid == 0 ||
           link->st_uid == geteuid() || (invoker_get(&uid, &gid) && link->st_uid == uid);
}

struct walk {
    const char *path; /* as it was given */
    unsigned links;
    GError **error;
};

static int walk_path(struct walk *walk, int from, const char *path);

// NOLINTNEXTLINE(misc-no-recursion): MAX_LINKS bounds it
static int walk_step(struct walk *walk, int parent, const char *name)
{
    auto_close int link = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    char target[PATH_MAX] = "";
    struct stat status;
    struct statfs system;

    if (link < 0 || fstat(link, &status) != 0 || !S_ISLNK(status.st_mode))
        return open_folder(parent, name, WALK_FLAGS);
    if (++walk->links > MAX_LINKS) {
        errno = ELOOP;
        return -1;
    }
    if (!may_follow(&status)) {
        fail(walk->error,
             "cannot write %s: '%s' is a link that user %u made (if you trust it, give the folder "
             "that it leads to)",
             walk->path, name, status.st_uid);
        errno = EACCES;
        return -1;
    }
    /* A link such as /proc/PID/root leads where no path does. */
    if (fstatfs(link, &system) == 0 && system.f_type == PROC_SUPER_MAGIC)
        return openat(parent, name, WALK_FLAGS);
    return readlinkat(link, "", target, sizeof(target) - 1) < 0 ? -1
                                                                : walk_path(walk, parent, target);
}

// NOLINTNEXTLINE(misc-no-recursion): as above
static int walk_path(struct walk *walk, int from, const char *path)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    int fd = openat(from, *path == '/' ? "/" : *path ? "." : "", WALK_FLAGS);

    for (char **part = parts; *part && fd >= 0; part++) {
        if (**part) {
            auto_close int parent = fd;
            fd = walk_step(walk, parent, *part);
        }
    }
    return fd;
}

static struct outdir *wrap(int fd, char *path)
{
    struct outdir *dir = g_new(struct outdir, 1);

    dir->fd = fd;
    dir->path = path;
    return dir;
}

struct outdir *outdir_open(const char *path, GError **error)
{
    auto_close int handle = walk_path(&(struct walk){path, 0, error}, AT_FDCWD, path);
    int fd = handle < 0 ? -1 : openat(handle, ".", FOLDER_FLAGS);

    if (fd < 0) {
        if (error && !*error)
            fail_on_path(path, errno, error);
        return NULL;
    }
    return wrap(fd, g_strdup(path));
}

struct outdir *outdir_open_child(const struct outdir *parent, const char *name, GError **error)
{
    int fd = open_folder(parent->fd, name, FOLDER_FLAGS);

    if (fd < 0) {
        outdir_fail(parent, name, errno, error);
        return NULL;
    }
    return wrap(fd, g_build_filename(parent->path, name, NULL));
}

void outdir_close(struct outdir *dir)
{
    if (!dir)
        return;
    close(dir->fd);
    g_free(dir->path);
    g_free(dir);
}

int outdir_create(const struct outdir *dir, const char *name, GError **error)
{
    int fd = openat(dir->fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        outdir_fail(dir, name, errno, error);
    else
        give_to_invoker(fd);
    return fd;
}

static char *unfinished_name(const char *name)
{
    return g_strdup_printf(".%s.unfinished", name);
}

static int create_unfinished(const struct outdir *dir, const char *name, GError **error)
{
    g_autofree char *unfinished = unfinished_name(name);

    unlinkat(dir->fd, unfinished, 0); /* left by a run that was killed */
    return outdir_create(dir, unfinished, error);
}

int outdir_scratch(const struct outdir *dir, GError **error)
{
    g_autofree char *unfinished = g_strdup_printf(".scratch-%08x.unfinished", g_random_int());
    int fd = outdir_create(dir, unfinished, error);

    unlinkat(dir->fd, unfinished, 0);
    return fd;
}

FILE *outdir_begin(const struct outdir *dir, const char *name, GError **error)
{
    int fd = create_unfinished(dir, name, error);

    return fd < 0 ? NULL : fdopen(fd, "w");
}

bool outdir_finish(const struct outdir *dir, const char *name, FILE *file, bool keep,
                   GError **error)
{
    g_autofree char *unfinished = unfinished_name(name);
    bool failed_before = ferror(file);
    int code = 0;

    /* A stream that failed earlier may have nothing left to flush; a new write recovers the cause.
     */
    if (failed_before)
        fputc(0, file);
    if (fclose(file) != 0)
        code = errno;
    else if (failed_before)
        code = EIO;
    if (keep && !code && renameat(dir->fd, unfinished, dir->fd, name) != 0)
        code = errno;
    if (keep && !code)
        return true;
    unlinkat(dir->fd, unfinished, 0);
    return keep ? outdir_fail(dir, name, code, error) : false;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

GPtrArray *outdir_list(int folder, const char *pattern)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    int fd = openat(folder, ".", FOLDER_FLAGS);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);

    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
            fnmatch(pattern, entry->d_name, 0) == 0)
            g_ptr_array_add(names, g_strdup(entry->d_name));
    if (entries)
        closedir(entries);
    g_ptr_array_sort(names, compare_names);
    return names;
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static void remove_matches(int folder, const char *pattern, unsigned depth)
{
    g_autoptr(GPtrArray) names = outdir_list(folder, pattern);

    for (size_t i = 0; i < names->len; i++) {
        auto_close int inner = openat(folder, names->pdata[i], FOLDER_FLAGS | O_NOFOLLOW);

        if (inner >= 0 && depth > 0)
            remove_matches(inner, "*", depth - 1);
        unlinkat(folder, names->pdata[i], inner >= 0 ? AT_REMOVEDIR : 0);
    }
}

void outdir_remove(const struct outdir *dir, const char *pattern)
{
    remove_matches(dir->fd, pattern, DEEPEST_EXPORT);
}
