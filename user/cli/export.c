#include "exporters/export.h"
#include "report/notice_lines.h"

#include <signal.h>
#include <sys/stat.h>

#include "cli/cli.h"
#include "import/import.h"
#include "replay/replay.h"

static struct capture_reader *open_capture(const char *path, GError **error)
{
    if (!import_is_needed(path))
        return capture_reader_open(path, error);
    fail(error,
         "%s is another profiler's trace (`jitscope import` makes a capture of it, and "
         "exports that)",
         path);
    return NULL;
}

static bool holds_another_capture(const struct outdir *dir, const char *capture)
{
    struct stat ours;
    struct stat theirs;

    return fstatat(dir->fd, CAPTURE_FILE_NAME, &theirs, 0) == 0 && stat(capture, &ours) == 0 &&
           (ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino);
}

static int export(const char *source, const char *output, unsigned formats,
                  struct export_options options)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(CaptureReader) reader = open_capture(source, &error);

    if (!reader)
        return cli_fail(error);

    g_autofree char *beside = g_path_get_dirname(capture_reader_path(reader));
    g_autoptr(Outdir) dir = outdir_open(output ? output : beside, &error);
    options.dir = dir;

    if (output && dir && holds_another_capture(dir, capture_reader_path(reader))) {
        say("%s holds another capture, whose traces would be replaced (choose another folder with "
            "-o)",
            output);
        return EXIT_FAILURE;
    }

    if (!dir)
        return cli_fail(error);
    privileges_settle(dir->fd);

    g_autoptr(Timeline) timeline = export_capture(reader, formats, options, &error);
    if (!timeline)
        return cli_fail(error);
    for (size_t i = 0; i < timeline->notices->len; i++)
        if (notice_is_unsaid(timeline->notices->pdata[i]))
            say("%s", notice_text(timeline->notices->pdata[i]));
    export_print_next_steps(formats, dir);
    return EXIT_SUCCESS;
}

static int merge(char *const *sources, const char *output, unsigned formats,
                 struct export_options options)
{
    g_autoptr(GPtrArray) readers =
        g_ptr_array_new_with_free_func((GDestroyNotify)capture_reader_close);
    g_autoptr(GError) error = NULL;

    for (char *const *source = sources; *source; source++) {
        struct capture_reader *reader = open_capture(*source, &error);

        if (!reader)
            return cli_fail(error);
        g_ptr_array_add(readers, reader);
    }

    g_autoptr(Outdir) dir = cli_check_output(output, &error) ? outdir_open(output, &error) : NULL;
    if (!dir)
        return cli_fail(error);
    privileges_settle(dir->fd);
    options.dir = dir;
    if (!export_merged(readers, formats, options, &error))
        return cli_fail(error);
    export_print_next_steps(formats, dir);
    return EXIT_SUCCESS;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {{"format", required_argument, NULL, 'f'},
                                            {"output", required_argument, NULL, 'o'},
                                            {"session-events", required_argument, NULL, 's'},
                                            {"no-source", no_argument, NULL, 'n'},
                                            KEEP_TEXT_OPTION,
                                            USER_CODE_OPTION,
                                            STEP_OPTION,
                                            HELP_OPTION,
                                            {0}};
    g_autoptr(GError) error = NULL;
    const char *format_list = NULL;
    const char *output = NULL;
    g_auto(ReplayOptions) replay = {.progress.what = "exporting"};
    guint64 session_events = DEFAULT_SESSION_EVENTS;
    bool no_source = false;
    bool keep_text = false;
    unsigned formats;

    for (int option;
         (option = cli_next_option(&export_command, argc, argv, ":o:h", options)) != -1;) {
        if (option == 'f')
            format_list = optarg;
        else if (option == 'o')
            output = optarg;
        else if (option == 'n')
            no_source = true;
        else if (option == 'S')
            replay.step = optarg;
        else if (option == 'K')
            keep_text = true;
        else if (option == 'U' && !cli_add_user_code(&replay, optarg, &error))
            return cli_usage(&export_command, "%s", error->message);
        else if (option == 's' &&
                 !g_ascii_string_to_unsigned(optarg, 10, 1000, G_MAXUINT32, &session_events, NULL))
            return cli_usage(&export_command,
                             "--session-events needs a number from 1000 up, not '%s'", optarg);
    }
    if (!format_list)
        format_list = argc - optind > 1 ? EXPORT_MERGED_FORMATS : EXPORT_DEFAULT_FORMATS;
    if (!export_parse_formats(format_list, &formats, &error))
        return cli_usage(&export_command, "%s", error->message);
    if (no_source && !export_has_page(formats))
        return cli_usage(&export_command, "--no-source is for report.html, so --format needs html");
    if (optind == argc)
        return cli_usage(&export_command, "export needs a folder that holds a capture");
    if (argc - optind > 1 && !output)
        return cli_usage(&export_command,
                         "to merge captures, give a folder for the result with -o");
    privileges_keep_for_now(PRIVILEGES_FOR_FILES);
    signal(SIGXFSZ, SIG_IGN); /* a failed write can say more than the signal */
    struct export_options chosen = {.session_events = session_events,
                                    .replay = &replay,
                                    .no_source = no_source,
                                    .keep_text = keep_text};
    return argc - optind > 1 ? merge(argv + optind, output, formats, chosen)
                             : export(argv[optind], output, formats, chosen);
}

const struct command_info export_command = {
    .name = "export",
    .summary = "Write a capture as a web page, or for xprof, Perfetto or pprof",
    .help =
        "Usage: jitscope export DIR... [--format LIST] [-o DIR] [--session-events N]\n\n"
        "Writes the capture in DIR for the viewers, in place of earlier exports. Needs no root.\n"
        "Several captures, as from the hosts of one job, are merged onto one clock.\n\n"
        "  --format LIST       from xspace (for xprof), perfetto, html, pprof, flamegraph and "
        "heap;\n"
        "                      the default is the first three, and two for several captures\n"
        "  -o, --output DIR    where to write; the default is beside the capture\n"
        "  --session-events N  split an XSpace into sessions of N events (4000000)\n"
        "  --no-source         leave the text of your Python files out of report.html\n"
        "  --keep-text         " KEEP_TEXT_HELP " exports\n"
        "  --step NAME         the annotation or compiled function that marks the steps\n"
        "  --user-code PATH     show the lines of this folder, file or package\n\n"
        "Examples:\n"
        "  jitscope export out\n"
        "  jitscope export host1 host2 -o both\n"
        "  jitscope export out --format flamegraph,pprof\n"
        "  jitscope export out --format perfetto -o /tmp/share\n",
    .run = run,
    .privileges = UINT64_MAX,
};
