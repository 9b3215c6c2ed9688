#include "import/trace_files.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/io.h"
#include "import/json_stream.h"
#include "import/kineto.h"
#include "import/trace_folders.h"
#include "import/xspace.h"

#define SNIFFED_SIZE 512
#define INFLATED_SIZE (256U << 10)
#define MAX_UNPACKED (UINT64_C(16) << 30)

enum trace_kind {
    NO_TRACE,
    XSPACE,
    JSON,
};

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
    return NULL;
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

    const char *other = name_other_kind(start, size);
    fail(error, "%s is %s (" TRACE_KINDS ")", path,
         got <= 0 && !gzdirect(file) ? "a gzip file that is damaged or cut short at its start"
         : other                     ? other
         : size                      ? "no trace that jitscope knows"
                                     : "empty");
    return NO_TRACE;
}

bool trace_file_is_one(const char *path)
{
    gzFile file = open_file(path, NULL);
    uint8_t start[SNIFFED_SIZE];
    size_t size = file ? gzfread(start, 1, sizeof(start), file) : 0;
    bool is_capture =
        size >= strlen(CAPTURE_MAGIC) && !memcmp(start, CAPTURE_MAGIC, strlen(CAPTURE_MAGIC));

    if (file)
        gzclose(file);
    return !is_capture && (trace_has_name(path) || xspace_fits(start, size) ||
                           json_stream_fits(start, size) || name_other_kind(start, size));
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
                        : "has no events (the profiler was stopped before any work ran, or for "
                          "PyTorch the work was on other threads, which need profile_all_threads)");
    trace_end_file(trace, process);
    return ok;
}
