#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "cli/cli.h"
#include "frameworks/framework.h"
#include "frameworks/inspector.h"
#include "symbols/demangle.h"
#include "target/process.h"

/* CPython's -X perf appends to the same file. */
#define PYTHON_ENTRY " py::"
#define MAX_KEPT_BYTES (64U << 20)

struct map {
    GString *text;
    size_t count;
};

static void add_functions(void *context, const struct image *image)
{
    struct map *map = context;

    for (size_t i = 0; i < image_function_count(image); i++) {
        const char *symbol;
        struct elf_symbol function = image_function(image, i, &symbol);
        g_autofree char *plain = demangle(symbol);
        g_autofree char *name = text_for_terminal(plain);

        g_string_append_printf(map->text, "%" PRIx64 " %" PRIx64 " %s\n", function.address,
                               function.size, name);
    }
    map->count += image_function_count(image);
}

static bool read_kernels(pid_t pid, GString *text, size_t *count, GError **error)
{
    g_autoptr(Inspector) inspector = inspector_new(NULL);
    g_autoptr(Inspection) inspection =
        process_check(pid, error) ? inspect(inspector, pid, error) : NULL;
    g_autoptr(GError) failure = NULL;
    struct map map = {text};
    bool found = false;

    if (!inspection)
        return false;
    EACH_FRAMEWORK (id, code)
        found |=
            !failure && frameworks[id]->code->visit_code(inspection, add_functions, &map, &failure);
    *count = map.count;
    if (failure)
        return fail(error, "%s", failure->message);
    return found ||
           fail(error,
                "process %d has no jaxlib whose generated code jitscope can read (`jitscope "
                "doctor -p %d` says why)",
                pid, pid);
}

static void add_python_entries(GString *text, int folder, const char *name)
{
    auto_close int handle = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    auto_close int fd = reopen_regular(handle, O_RDONLY);
    g_autofree char *old = fd < 0 ? NULL : read_text(fd, MAX_KEPT_BYTES, NULL);
    char *position = NULL;

    for (const char *line = old ? strtok_r(old, "\n", &position) : NULL; line;
         line = strtok_r(NULL, "\n", &position))
        if (strstr(line, PYTHON_ENTRY))
            g_string_append_printf(text, "%s\n", line);
}

/* Anyone can put a link or a file in /tmp, so this makes a new file and renames it into place. */
static bool replace_file(int folder, const char *name, const GString *text)
{
    g_autofree char *unfinished = g_strdup_printf(".%s.%08x", name, g_random_int());
    auto_close int fd = openat(folder, unfinished, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return false;
    if (write_all(fd, text->str, text->len) && renameat(folder, unfinished, folder, name) == 0)
        return true;

    int code = errno;
    unlinkat(folder, unfinished, 0);
    errno = code;
    return false;
}

/* A job can make its /tmp lead to any folder of the host's, by a link or a mount. */
static bool is_writable_by(int folder, uid_t user)
{
    struct stat status;

    if (fstat(folder, &status) != 0)
        return false;
    errno = EACCES;
    return status.st_mode & S_IWOTH || status.st_uid == user;
}

/* perf looks in the job's own /tmp, under the pid that the job knows itself by. */
static bool write_map(pid_t pid, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct process_status status;
    size_t count = 0;

    if (!read_kernels(pid, text, &count, error))
        return false;
    if (!process_read_status(pid, &status))
        return fail(error, "process %d has exited", pid);

    g_autofree char *path = g_strdup_printf("/tmp/perf-%d.map", status.inner_pid);
    auto_close int folder = process_open_path(pid, "/tmp");
    const char *name = path + strlen("/tmp/");

    add_python_entries(text, folder, name);
    if (!is_writable_by(folder, status.user) || !replace_file(folder, name, text))
        return fail(error, "cannot write %s in the file system of process %d: %s", path, pid,
                    strerror(errno));
    printf("%s: %zu kernel%s\n", path, count, plural(count));
    return true;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        {"pid", required_argument, NULL, 'p'}, HELP_OPTION, {0}};
    g_autoptr(GError) error = NULL;
    pid_t pid = 0;

    while (cli_next_option(&perf_map_command, argc, argv, ":p:h", options) != -1)
        if (!cli_parse_pid(optarg, &pid, &error))
            return cli_usage(&perf_map_command, "%s", error->message);
    if (!pid || optind < argc)
        return cli_usage(&perf_map_command, "perf-map needs one process, as -p PID");
    return process_check_procfs(&error) && write_map(pid, &error) ? EXIT_SUCCESS : cli_fail(error);
}

const struct command_info perf_map_command = {
    .name = "perf-map",
    .summary = "Write the names of a job's generated kernels, for perf",
    .help =
        "Usage: jitscope perf-map -p PID\n\n"
        "Writes /tmp/perf-PID.map, where perf looks for the names of generated code. It has the\n"
        "kernels that the job has now, so run it again after the job compiles.\n\n"
        "Example:\n"
        "  sudo perf record -p 4242 -- sleep 5\n"
        "  sudo jitscope perf-map -p 4242\n"
        "  sudo perf report\n",
    .run = run,
    .privileges = PRIVILEGES_FOR_LOOKING | PRIVILEGES_FOR_OWNING,
};
