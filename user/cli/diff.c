#include <math.h>
#include <string.h>

#include "capture/notice.h"
#include "cli/cli.h"
#include "exporters/html.h"
#include "report/comparison_view.h"

static bool write_page(const struct comparison *comparison, const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    g_autoptr(Outdir) dir = outdir_open(folder, error);

    return dir && html_write_comparison(comparison, dir, name, error);
}

static void print(const struct comparison *comparison, bool as_json)
{
    if (as_json) {
        json_object *document = json_document();

        comparison_view_put(comparison, SIZE_MAX, document);
        json_print(document);
        return;
    }
    comparison_view_print(comparison);
    for (size_t i = 0; i < comparison->notices->len; i++)
        if (!notice_is(comparison->notices->pdata[i], "partly_probed"))
            say("%s", notice_text(comparison->notices->pdata[i]));
}

static int judge(const struct compared_loop *loop, double limit)
{
    const struct compared_row *step = loop->rows->pdata[0];
    double percent = 100 * (step->after_ns / step->before_ns - 1);

    if (percent <= limit)
        return EXIT_SUCCESS;
    fflush(stdout);
    say("a step of process %u is %.1f%% slower, which is %s", loop->pids[1], percent,
        step->has_changed ? "above --fail-above" : "within noise (record for longer to be sure)");
    return step->has_changed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int gate(const struct comparison *comparison, double limit)
{
    int status = EXIT_SUCCESS;

    fflush(stdout);
    if (comparison->damaged && isfinite(limit)) {
        say("--fail-above cannot judge %s, which is damaged or ends early (copy it or record it "
            "again)",
            comparison->damaged);
        return EXIT_FAILURE;
    }
    if (comparison->steps_differ && isfinite(limit)) {
        say("--fail-above cannot judge captures that share no unit of work");
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < comparison->loops->len; i++)
        status |= judge(comparison->loops->pdata[i], limit);
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {{"fail-above", required_argument, NULL, 'f'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"after", no_argument, NULL, 'a'},
                                            {"html", required_argument, NULL, 'H'},
                                            STEP_OPTION,
                                            HELP_OPTION,
                                            {0}};
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    guint before = G_MAXUINT;
    double limit = INFINITY;
    const char *page = NULL;
    const char *step = NULL;
    bool json = false;
    char *end;

    for (int option; (option = cli_next_option(&diff_command, argc, argv, "-:h", options)) != -1;) {
        if (option == 1)
            g_ptr_array_add(paths, optarg);
        before = option == 'a' ? MIN(paths->len, before) : before;
        json |= option == 'j';
        page = option == 'H' ? optarg : page;
        step = option == 'S' ? optarg : step;
        if (option != 'f')
            continue;
        limit = g_ascii_strtod(optarg, &end);
        if (!g_ascii_isdigit(*optarg) || (*end && strcmp(end, "%") != 0))
            return cli_usage(&diff_command, "--fail-above needs a percentage, such as 5, not '%s'",
                             optarg);
    }
    while (optind < argc) /* these follow a -- */
        g_ptr_array_add(paths, argv[optind++]);
    before = before == G_MAXUINT && paths->len == 2 ? 1 : before;
    if (before == 0 || before >= paths->len)
        return cli_usage(&diff_command, "diff needs two folders that hold captures: before and "
                                        "after. With more, put --after between the two sides");

    if (page && !g_str_has_suffix(page, ".html") && !g_str_has_suffix(page, ".htm"))
        return cli_usage(&diff_command, "--html needs a name that ends in .html, not '%s'", page);

    g_autoptr(Comparison) comparison =
        comparison_new((char **)paths->pdata, before, paths->len, step, &error);
    if (!comparison || (page && !write_page(comparison, page, &error)))
        return cli_fail(error);
    print(comparison, json);
    if (page)
        say("wrote %s", page);
    return gate(comparison, limit);
}

const struct command_info diff_command = {
    .name = "diff",
    .summary = "Say what got slower, per step, between two captures",
    .help =
        "Usage: jitscope diff BEFORE AFTER [--fail-above PERCENT] [--json] [--html FILE]\n"
        "       jitscope diff BEFORE... --after AFTER... [--fail-above PERCENT] [--json] [--html "
        "FILE]\n\n"
        "Compares the time per step of each process, its functions, modules, scopes and ops, and "
        "the\n"
        "arrays that each line holds. A trace that `import` reads will do in place of a capture.\n"
        "Needs no root.\n\n"
        "  --after               the captures that follow are of the changed job; several runs a\n"
        "                        side show how much runs differ by chance\n"
        "  --fail-above PERCENT  exit with 1 if a step is that much slower, and it is not noise,\n"
        "                        or if a capture is damaged\n"
        "  --step NAME           the annotation or compiled function whose calls mark the steps\n"
        "  --html FILE            also write the comparison as a web page\n"
        "  --json                print JSON, with the rows that are within noise too\n\n"
        "Examples:\n"
        "  jitscope diff main-branch my-branch --fail-above 5\n"
        "  jitscope diff main-* --after branch-* --fail-above 5\n",
    .run = run,
    .privileges = PRIVILEGES_FOR_FILES,
};
