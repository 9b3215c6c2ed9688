#include "model/user_code.h"

#include <stdbool.h>
#include <string.h>

#include <glib.h>

#include "capture/python_frames.h"

/* A capture may come from another machine or a container, so a path also matches further in. */
static bool lies_under(const char *file, const char *path)
{
    g_autofree char *here = g_canonicalize_filename(path, NULL);
    g_autofree char *anywhere = g_canonicalize_filename(path, "/");
    g_autofree char *whole = g_strconcat(*file == '/' ? "" : "/", file, "/", NULL);
    g_autofree char *prefix = g_build_path("/", here, "/", NULL);
    g_autofree char *part = g_build_path("/", anywhere, "/", NULL);

    return g_str_has_prefix(whole, prefix) || (*path != '/' && part[1] && strstr(whole, part));
}

/* pip writes one into bin/ for each command of a package. */
static bool is_launcher(const char *file)
{
    const char *folder = g_strrstr(file, "/bin/");

    return folder && !strpbrk(folder + strlen("/bin/"), "/.");
}

enum code_rank user_code_rank(const char *file, char *const *chosen)
{
    const char *packages = g_strrstr(file, "/site-packages/");

    for (; chosen && *chosen; chosen++)
        if (lies_under(file, *chosen))
            return RANK_CHOSEN;

    packages = packages ? packages : g_strrstr(file, "/dist-packages/");
    if (packages)
        return python_is_known_package(packages + strlen("/site-packages/")) ? RANK_LIBRARY
                                                                             : RANK_INSTALLED;
    if (is_launcher(file))
        return RANK_LIBRARY;
    /* Code that exec() was given may be a program's, or a dataclass's. */
    if (strcmp(file, "<string>") == 0)
        return RANK_INSTALLED;
    return g_str_has_prefix(file, "<generated") || g_str_has_prefix(file, "<attrs ") ? RANK_LIBRARY
                                                                                     : RANK_OWN;
}
