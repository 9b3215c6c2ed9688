#include "import/trace_folders.h"

#include <errno.h>
#include <string.h>

#include "base/io.h"
#include "base/outdir.h"
#include "capture_format.h"

#define MAX_DEPTH 4 /* of folders, as in LOGS/RUN/plugins/profile/SESSION */
#define MAX_ENTRIES 1000000

struct search {
    GPtrArray *found;
    size_t entries;
    char *refused; /* the first folder that could not be opened, or NULL */
};

static bool is_xspace_name(const char *name)
{
    return g_str_has_suffix(name, ".xplane.pb") || g_str_has_suffix(name, ".xplane.pb.gz");
}

bool trace_has_name(const char *path)
{
    return is_xspace_name(path) || g_str_has_suffix(path, ".json") ||
           g_str_has_suffix(path, ".json.gz");
}

/* jax.profiler writes each XSpace as JSON too. */
// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static void walk(struct search *search, const char *folder, int depth)
{
    auto_close int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0) {
        search->refused = search->refused || errno != EACCES ? search->refused : g_strdup(folder);
        return;
    }

    g_autoptr(GPtrArray) names = outdir_list(fd, "[!.]*");
    g_autoptr(GPtrArray) xspaces = outdir_list(fd, "*.xplane.pb*");
    for (guint i = 0; i < names->len && ++search->entries < MAX_ENTRIES; i++) {
        g_autofree char *path = g_build_filename(folder, names->pdata[i], NULL);

        if (xspaces->len ? is_xspace_name(path) || g_str_has_suffix(path, ".json")
                         : trace_has_name(path))
            g_ptr_array_add(search->found, g_steal_pointer(&path));
        else if (depth > 0 && !g_file_test(path, G_FILE_TEST_IS_SYMLINK))
            walk(search, path, depth - 1);
    }
}

/* What tells a file from the others of its time. JAX names a folder for each session after its
 * date, and PyTorch's handler names each file "WORKER.TIME.pt.trace.json". */
static char *name_writer(const GRegex *regex, const char *path, char **when)
{
    g_autoptr(GMatchInfo) match = NULL;

    if (is_xspace_name(path)) {
        g_autofree char *folder = g_path_get_dirname(path);

        *when = g_path_get_basename(folder);
        return g_strdup("");
    }
    *when = g_regex_match(regex, path, 0, &match) ? g_match_info_fetch(match, 2) : g_strdup("");
    return **when ? g_match_info_fetch(match, 1) : g_strdup(path);
}

static void keep_latest(const GPtrArray *found, GPtrArray *files)
{
    g_autoptr(GHashTable) latest = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GRegex) regex =
        g_regex_new("^(.*)\\.([0-9]{10,})\\.pt\\.trace\\.json(\\.gz)?$", G_REGEX_RAW, 0, NULL);

    for (int pass = 0; pass < 2; pass++) {
        EACH (const char, path, found) {
            g_autofree char *when = NULL;
            g_autofree char *writer = name_writer(regex, path, &when);
            int order = g_strcmp0(when, g_hash_table_lookup(latest, writer));

            if (order > 0)
                g_hash_table_insert(latest, g_steal_pointer(&writer), g_steal_pointer(&when));
            else if (pass == 1 && order == 0)
                g_ptr_array_add(files, g_strdup(path));
        }
    }
}

/* A folder may hold settings as JSON too. */
static void keep_best_kind(GPtrArray *found)
{
    static const char *const kinds[] = {".xplane.pb", "trace.json"};

    for (size_t k = 0; k < G_N_ELEMENTS(kinds); k++) {
        bool has_any = false;

        EACH (const char, path, found)
            has_any |= strstr(strrchr(path, '/'), kinds[k]) != NULL;
        for (guint i = found->len; has_any && i-- > 0;)
            if (!strstr(strrchr(found->pdata[i], '/'), kinds[k]))
                g_ptr_array_remove_index(found, i);
    }
}

/* `diff` reads each folder twice. */
static void say_choice(const char *folder, const char *first, guint taken, guint left)
{
    g_autofree char *more = taken > 1 ? g_strdup_printf(" and %u more", taken - 1) : g_strdup("");
    g_autofree char *text = g_strdup_printf(
        "of %s, only the latest traces are read: %s%s (for %s, give its path)", folder, first, more,
        left == 1 ? "the other file" : "one of the other files");

    if (!g_quark_try_string(text))
        say("%s", g_intern_string(text));
}

bool trace_folders_list(const char *path, GPtrArray *files, GError **error)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
    struct search search = {.found = found};
    guint before = files->len;

    if (!g_file_test(path, G_FILE_TEST_IS_DIR)) {
        g_ptr_array_add(files, g_strdup(path));
        return true;
    }
    walk(&search, path, MAX_DEPTH);

    g_autofree char *refused = search.refused;
    guint count = found->len;
    if (search.entries >= MAX_ENTRIES)
        return fail(error, "%s has too many files to search (give the trace's own path)", path);
    if (count == 0)
        return refused ? fail(error, "cannot open %s: %s", refused, strerror(EACCES))
                       : fail(error, "%s holds no trace (" TRACE_KINDS ")", path);
    keep_best_kind(found);
    keep_latest(found, files);
    if (error && files->len - before < count)
        say_choice(path, files->pdata[before], files->len - before, count - (files->len - before));
    return true;
}
