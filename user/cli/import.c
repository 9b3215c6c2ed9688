#include "import/import.h"

#include <signal.h>

#include "cli/cli.h"

static int import(char *const *paths, const char *output, struct summary_options options)
{
    g_autoptr(GError) error = NULL;
    bool is_new = !g_file_test(output, G_FILE_TEST_EXISTS);
    g_autoptr(Outdir) dir = cli_check_output(output, &error) ? outdir_open(output, &error) : NULL;

    if (!dir)
        return cli_fail(error);
    if (!import_traces(paths, dir, &error)) {
        if (is_new)
            rmdir(output);
        return cli_fail(error);
    }
    return cli_summarise(dir, options, &error) ? EXIT_SUCCESS : cli_fail(error);
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                            {"no-export", no_argument, NULL, 'n'},
                                            KEEP_TEXT_OPTION,
                                            USER_CODE_OPTION,
                                            HELP_OPTION,
                                            {0}};
    g_autoptr(GError) error = NULL;
    g_autofree char *dated = cli_default_output();
    g_auto(ReplayOptions) replay = {0};
    struct summary_options summary = {0};
    const char *output = dated;

    for (int option;
         (option = cli_next_option(&import_command, argc, argv, ":o:h", options)) != -1;) {
        output = option == 'o' ? optarg : output;
        summary.no_export |= option == 'n';
        summary.keep_text |= option == 'K';
        if (option == 'U' && !cli_add_user_code(&replay, optarg, &error))
            return cli_usage(&import_command, "%s", error->message);
    }
    if (optind == argc)
        return cli_usage(&import_command, "import needs a trace, or a folder that holds one");
    signal(SIGXFSZ, SIG_IGN); /* a failed write can say more than the signal */
    privileges_keep_for_now(PRIVILEGES_FOR_FILES);
    summary.user_code = replay.user_code;
    return import(argv + optind, output, summary);
}

const struct command_info import_command = {
    .name = "import",
    .summary = "Turn a trace of jax.profiler's or torch.profiler's into a capture",
    .help =
        "Usage: jitscope import FILE... [-o DIR] [OPTIONS]\n\n"
        "Reads jax.profiler's .xplane.pb or torch.profiler's .json, plain or gzipped, or a log\n"
        "folder of either. Writes a capture with its page and traces, and prints a summary.\n"
        "The files of several ranks are merged. Needs no root.\n\n"
        "  -o, --output DIR  where to write; the default is a new jitscope-DATE-TIME\n"
        "  --no-export       write only the capture\n"
        "  --keep-text       " KEEP_TEXT_HELP " exports\n"
        "  --user-code PATH  show the lines of this folder, file or package\n\n"
        "Examples:\n"
        "  jitscope import /tmp/tensorboard -o out\n"
        "  jitscope import rank0.json.gz rank1.json.gz -o both\n",
    .run = run,
    .privileges = UINT64_MAX,
};
