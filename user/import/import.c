#include "import/import.h"

#include "base/io.h"
#include "capture/writer.h"
#include "import/conversion.h"
#include "import/trace_files.h"
#include "import/trace_folders.h"

#define MAX_FILES 256
#define MAX_DEVICES 64 /* as many as a replay tells apart */
#define FOR_RANKS "`jitscope report FILE FILE...` compares any number of ranks"

static bool is_same_process(const struct trace_process *a, const struct trace_process *b)
{
    return a->ranks ? b->ranks && a->rank == b->rank
                    : a->pid == b->pid && a->host == b->host && a->begin == b->begin;
}

/* One capture is one stretch of time, in which nothing was missed. */
static bool check_together(const struct trace *trace, GError **error)
{
    const struct trace_process *last = trace->processes->pdata[trace->processes->len - 1];
    const struct trace_process *first = trace->processes->pdata[0];
    uint64_t slack =
        first->ranks && last->ranks ? MAX(first->end - first->begin, NS_PER_SECOND) : 0;
    unsigned devices = 0;

    EACH (const struct trace_process, process, trace->processes) {
        if (process != last && is_same_process(process, last))
            return fail(error, "%s and %s are of the same %s (give one file for each)",
                        process->file, last->file, last->ranks ? "rank" : "process");
        EACH_VALUE (const struct trace_device, device, process->devices)
            devices += device->has_work;
    }
    if (last->begin > first->end + slack || first->begin > last->end + slack)
        return fail(error,
                    "%s and %s are not from the same time (import them one by one, or compare "
                    "them with `jitscope diff`)",
                    first->file, last->file);
    return devices <= MAX_DEVICES ||
           fail(error,
                "these traces have more than the %d devices that one capture holds (import "
                "some of them; " FOR_RANKS ")",
                MAX_DEVICES);
}

static struct trace *read_all(char *const *paths, const struct outdir *scratch, GError **error)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(Trace) trace = trace_new();

    for (; *paths; paths++)
        if (!trace_folders_list(*paths, files, error))
            return NULL;
    if (files->len > MAX_FILES) {
        fail(error, "one capture holds at most %d traces (import some of them; " FOR_RANKS ")",
             MAX_FILES);
        return NULL;
    }

    int fd = outdir_scratch(scratch, error);
    if (fd < 0)
        return NULL;
    trace_begin(trace, fd);
    EACH (const char, file, files)
        if (!trace_file_read(trace, file, scratch, error) || !check_together(trace, error))
            return NULL;
    return g_steal_pointer(&trace);
}

/* `fd` stays the caller's. */
static bool write_capture(struct trace *trace, int fd, const struct outdir *dir, GError **error)
{
    struct capture_writer *writer = capture_writer_new(duplicate_fd(fd));

    conversion_write(trace, capture_writer_output(writer));

    int code = capture_writer_close(writer);
    code = code ? code : spool_error(trace->spool);
    return code == 0 || outdir_fail(dir, CAPTURE_FILE_NAME, code, error);
}

static bool holds_capture(const char *folder)
{
    g_autofree char *capture = g_build_filename(folder, CAPTURE_FILE_NAME, NULL);

    return access(capture, F_OK) == 0;
}

bool import_traces(char *const *paths, const struct outdir *dir, GError **error)
{
    for (char *const *path = paths; *path; path++)
        if (holds_capture(*path))
            return fail(error, "%s holds a capture already, which `jitscope report` reads", *path);

    g_autoptr(Trace) trace = read_all(paths, dir, error);
    FILE *file = trace ? outdir_begin(dir, CAPTURE_FILE_NAME, error) : NULL;

    return file && outdir_finish(dir, CAPTURE_FILE_NAME, file,
                                 write_capture(trace, fileno(file), dir, error), error);
}

bool import_is_needed(const char *path)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);

    if (!g_file_test(path, G_FILE_TEST_IS_DIR))
        return trace_file_is_one(path);
    return !holds_capture(path) && trace_folders_list(path, files, NULL);
}

struct capture_reader *import_open(const char *path, GError **error)
{
    if (!import_is_needed(path))
        return capture_reader_open(path, error);

    g_autoptr(Outdir) scratch = outdir_open(g_get_tmp_dir(), error);
    g_autoptr(Trace) trace =
        scratch ? read_all((char *[]){(char *)path, NULL}, scratch, error) : NULL;
    auto_close int fd = trace ? outdir_scratch(scratch, error) : -1;

    return fd >= 0 && write_capture(trace, fd, scratch, error) ? capture_reader_open_fd(fd, error)
                                                               : NULL;
}
