#include "import/trace_files.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/io.h"
#include "import/json_stream.h"
#include "import/kineto.h"
#include "import/xspace.h"

#define SNIFFED_SIZE 512
#define INFLATED_SIZE (256U << 10)
#define MAX_UNPACKED (UINT64_C(16) << 30)
#define MAX_DEPTH 4 /* of folders, as in LOGS/RUN/plugins/profile/SESSION */
#define KINDS                                                                                      \
    "give jax.profiler's .xplane.pb, torch.profiler's .json, or the folder that holds them"

enum trace_kind {
    NO_TRACE,
    XSPACE,
    JSON,
};

static bool is_xspace_name(const char *name)
{
    return g_str_has_suffix(name, ".xplane.pb") || g_str_has_suffix(name, ".xplane.pb.gz");
}

static bool is_json_name(const char *name)
{
    return g_str_has_suffix(name, ".json") || g_str_has_suffix(name, ".json.gz");
}

/* zlib passes on a file that is not gzipped as it is. */
static gzFile open_file(const char *path, GError **error)
{
    auto_close int handle = open(path, O_PATH | O_CLOEXEC);
    int fd = handle < 0 ? -1 : reopen_regular(handle, O_RDONLY);
    gzFile file = fd < 0 ? NULL : gzdopen(fd, "r");

    if (file)
        gzbuffer(file, INFLATED_SIZE);
    else if (handle >= 0 && errno != EACCES)
        fail(error, "%s is no ordinary file (save the trace to one first)", path);
    else
        fail(error, "cannot open %s: %s", path, strerror(errno));
    return file;
}

static const char *name_other_kind(const uint8_t *start, size_t size)
{
    static const char *const kinds[][2] = {
        {CAPTURE_MAGIC, "a jitscope capture already"},
        {"PK\3\4", "a zip archive, which has to be unpacked first"},
        {"\x28\xb5\x2f\xfd", "compressed with zstd, and only gzip is read"},
        {"BZh", "compressed with bzip2, and only gzip is read"},
        {"\xfd"
         "7zXZ",
         "compressed with xz, and only gzip is read"},
        {"\x1f\x8b", "gzipped twice"},
        {"NVIDIA Tegra", "a report of Nsight Systems"},
        {"SQLite format", "an SQLite database"},
        {"version https://git-lfs", "a Git LFS pointer, and not the file itself"},
        {"<", "a web page or XML"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (size >= strlen(kinds[i][0]) && memcmp(start, kinds[i][0], strlen(kinds[i][0])) == 0)
            return kinds[i][1];
    if (size > 262 && memcmp(start + 257, "ustar", 5) == 0)
        return "a tar archive, which has to be unpacked first";
    return size ? "no trace that jitscope knows" : "empty";
}

static enum trace_kind sniff(gzFile file, const char *path, GError **error)
{
    uint8_t start[SNIFFED_SIZE];
    int got = gzread(file, start, sizeof(start));
    size_t size = (size_t)MAX(got, 0);

    gzrewind(file);
    if (xspace_fits(start, size))
        return XSPACE;
    if (json_stream_fits(start, size))
        return JSON;
    fail(error, "%s is %s (" KINDS ")", path,
         got <= 0 && !gzdirect(file) ? "a gzip file that is damaged or cut short at its start"
                                     : name_other_kind(start, size));
    return NO_TRACE;
}

bool trace_file_is_one(const char *path)
{
    gzFile file = open_file(path, NULL);
    bool is_one = file && sniff(file, path, NULL);

    if (file)
        gzclose(file);
    return is_one;
}

/* A plane's names come after its events, so a gzipped XSpace has to be unpacked first. */
static int unpack(gzFile file, const struct outdir *scratch, GError **error)
{
    auto_close int fd = outdir_scratch(scratch, error);
    g_autofree char *block = g_malloc(INFLATED_SIZE);
    uint64_t total = 0;

    for (int size;
         fd >= 0 && total < MAX_UNPACKED && (size = gzread(file, block, INFLATED_SIZE)) > 0;
         total += (uint64_t)size) {
        if (!write_all(fd, block, (size_t)size)) {
            outdir_fail(scratch, "a scratch file", errno, error);
            return -1;
        }
    }
    return g_steal_fd(&fd);
}

static bool read_xspace(struct trace *trace, struct trace_process *process, gzFile file,
                        const struct outdir *scratch, GError **error)
{
    auto_close int fd = gzdirect(file) ? open(process->file, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                                       : unpack(file, scratch, error);
    off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    uint8_t *bytes =
        size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;

    if (bytes == MAP_FAILED)
        return error && *error ? false
                               : fail(error, "cannot read %s: %s", process->file, strerror(errno));
    xspace_read(&(struct xspace){.trace = trace,
                                 .process = process,
                                 .bytes = {.at = bytes, .end = bytes + size},
                                 .is_mapped = true});
    munmap(bytes, (size_t)size);
    return true;
}

bool trace_file_read(struct trace *trace, const char *path, const struct outdir *scratch,
                     GError **error)
{
    gzFile file = open_file(path, error);
    int code = Z_OK;

    if (!file)
        return false;

    struct trace_process *process = trace_add_process(trace, path);
    enum trace_kind kind = sniff(file, path, error);
    bool ok = kind == XSPACE ? read_xspace(trace, process, file, scratch, error)
                             : kind == JSON && kineto_read(trace, process, file, error);
    gzerror(file, &code);
    gzclose(file);
    process->is_cut |= code == Z_BUF_ERROR;
    process->is_damaged |= code != Z_OK && code != Z_BUF_ERROR;
    if (ok && !process->end)
        return fail(error, "%s %s", path,
                    process->is_cut || process->is_damaged
                        ? "is cut short or damaged before its first whole event (copy it again)"
                        : "has no events (the profiler may have been stopped before any work ran)");
    trace_end_file(trace, process);
    return ok;
}

static void walk(const char *folder, int depth, GPtrArray *found)
{
    auto_close int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GPtrArray) names = fd < 0 ? NULL : outdir_list(fd, "[!.]*");

    for (guint i = 0; names && i < names->len; i++) {
        g_autofree char *path = g_build_filename(folder, names->pdata[i], NULL);

        if (is_xspace_name(path) || is_json_name(path))
            g_ptr_array_add(found, g_steal_pointer(&path));
        else if (depth > 0 && !g_file_test(path, G_FILE_TEST_IS_SYMLINK))
            walk(path, depth - 1, found);
    }
}

/* What tells a file from the others of its time. JAX names a folder for each session after its
 * date, and PyTorch's handler names each file "WORKER.TIME.pt.trace.json". */
static char *name_writer(const char *path, char **when)
{
    g_autoptr(GRegex) regex =
        g_regex_new("^(.*)\\.([0-9]{10,})\\.pt\\.trace\\.json(\\.gz)?$", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    if (is_xspace_name(path)) {
        g_autofree char *folder = g_path_get_dirname(path);

        *when = g_path_get_basename(folder);
        return g_strdup("");
    }
    *when = g_regex_match(regex, path, 0, &match) ? g_match_info_fetch(match, 2) : g_strdup("");
    return **when ? g_match_info_fetch(match, 1) : g_strdup(path);
}

/* Returns how many it left out. */
static guint keep_latest(const GPtrArray *found, GPtrArray *files)
{
    g_autoptr(GHashTable) latest = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    guint before = files->len;

    for (int pass = 0; pass < 2; pass++) {
        EACH (const char, path, found) {
            g_autofree char *when = NULL;
            g_autofree char *writer = name_writer(path, &when);
            int order = g_strcmp0(when, g_hash_table_lookup(latest, writer));

            if (order > 0)
                g_hash_table_insert(latest, g_steal_pointer(&writer), g_steal_pointer(&when));
            else if (pass == 1 && order == 0)
                g_ptr_array_add(files, g_strdup(path));
        }
    }
    return found->len - (files->len - before);
}

/* jax.profiler writes a JSON file beside each XSpace, and a folder may hold settings as JSON too.
 */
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

bool trace_files_list(const char *path, GPtrArray *files, GError **error)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);

    if (!g_file_test(path, G_FILE_TEST_IS_DIR)) {
        g_ptr_array_add(files, g_strdup(path));
        return true;
    }
    walk(path, MAX_DEPTH, found);
    keep_best_kind(found);

    guint older = keep_latest(found, files);
    if (older && error)
        say("%s has traces from several times, and only the latest is read (for one of the %u "
            "earlier files, give its path)",
            path, older);
    return found->len > 0 || fail(error, "%s holds no trace (" KINDS ")", path);
}
