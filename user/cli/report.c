#include "report/report.h"

#include "base/progress.h"
#include "cli/cli.h"
#include "import/import.h"
#include "replay/replay.h"

#define SHOWN_PROCESSES 16

struct request {
    const struct view *view;
    struct row_limits limits;
    pid_t pid;
    size_t rank; /* or SIZE_MAX */
    bool split;
    bool json;
};

static bool take_option(struct request *request, struct replay_options *replay, int option,
                        GError **error)
{
    switch (option) {
    case 'j':
        return request->json = true;
    case 't':
        return cli_parse_limit("--top", 1, &request->limits.top, error);
    case 'd':
        return cli_parse_limit("--depth", 0, &request->limits.depth, error);
    case 'p':
        return cli_parse_pid(optarg, &request->pid, error);
    case 'r':
        return cli_parse_limit("--rank", 0, &request->rank, error);
    case 's':
        return request->split = true;
    case 'S':
        replay->step = optarg;
        return true;
    case 'U':
        return cli_add_user_code(replay, optarg, error);
    default:
        return (request->view = view_find(optarg, error));
    }
}

/* A limit by itself asks for the scopes. */
static bool check_limits(struct request *request, GError **error)
{
    const struct row_limits *limits = &request->limits;

    if (!request->view && (limits->top != SIZE_MAX || limits->depth != SIZE_MAX))
        request->view = &scope_view;
    if (limits->depth != SIZE_MAX && !request->view->limit_depth)
        return fail(error, "--depth is for --by scope and --by tree");
    return limits->top == SIZE_MAX || request->view->list ||
           fail(error, "--top is not for --by %s, which shows its slowest anyway",
                request->view->name);
}

static bool picks_processes(const struct request *request)
{
    return request->pid || request->rank != SIZE_MAX || request->split;
}

/* It is printed if `document` is NULL. */
static bool report(struct capture_reader *reader, const struct request *request,
                   const struct replay_options *replay, json_object *document, GError **error)
{
    g_autoptr(Tally) tally = tally_new();
    g_autoptr(Timeline) timeline =
        timeline_replay(reader, replay, (struct sink *[]){&tally->sink, NULL}, error);

    if (!timeline)
        return false;

    struct record *notice =
        request->view && request->view->check ? request->view->check(tally) : NULL;
    if (notice)
        g_ptr_array_add(timeline->notices, notice);
    if (document)
        report_json(timeline, tally, request->view ? request->view : &module_view, request->limits,
                    document);
    else if (request->view)
        report_table(timeline, tally, request->view, request->limits);
    else
        report_summary(timeline, tally, false);
    return true;
}

static bool is_wanted(const struct request *request, const struct process *process)
{
    if (request->rank != SIZE_MAX && (!process->rank.count || process->rank.index != request->rank))
        return false;
    return request->pid ? process->pid == (uint32_t)request->pid : process->has_probes;
}

static bool fail_to_find(const struct timeline *timeline, GError **error)
{
    g_autoptr(GString) known = g_string_new(NULL);

    for (size_t i = 0; i < MIN(timeline->processes->len, SHOWN_PROCESSES); i++) {
        const struct process *process = timeline->processes->pdata[i];

        g_string_append_printf(known, "%s%u", i ? ", " : "", process->pid);
        if (process->rank.count)
            g_string_append_printf(known, " (rank %u)", process->rank.index);
    }
    return fail(
        error, "the capture has no such process: it has %s%s", known->len ? known->str : "none",
        timeline->processes->len > SHOWN_PROCESSES ? " and more (--by thread lists them)" : "");
}

static bool report_each(struct capture_reader *reader, const struct request *request,
                        struct replay_options replay, json_object *document, GError **error)
{
    g_autoptr(Timeline) all = timeline_replay(reader, NULL, (struct sink *[]){NULL}, error);
    g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);
    json_object *parts = document && request->split ? json_put_array(document, "processes") : NULL;

    for (size_t i = 0; all && i < all->processes->len && (request->split || !replay.pid); i++) {
        const struct process *process = all->processes->pdata[i];

        if (!is_wanted(request, process) || !g_hash_table_add(done, GUINT_TO_POINTER(process->pid)))
            continue;

        json_object *part = parts ? json_append_object(parts) : document;
        if (part) {
            json_put_count(part, "pid", process->pid);
            json_put_known(part, "rank", process->rank.index, process->rank.count);
        } else if (process->rank.count) {
            printf("%sRank %u, process %u\n", replay.pid ? "\n" : "", process->rank.index,
                   process->pid);
        } else {
            printf("%sProcess %u\n", replay.pid ? "\n" : "", process->pid);
        }
        replay.pid = process->pid;
        if (!report(reader, request, &replay, part, error))
            return false;
    }
    return all && (replay.pid || fail_to_find(all, error));
}

static bool report_one(const char *path, const struct request *request,
                       const struct replay_options *replay, json_object *document, GError **error)
{
    g_autoptr(CaptureReader) reader = import_open(path, error);

    privileges_keep(0);
    return reader &&
           (picks_processes(request) ? report_each(reader, request, *replay, document, error)
                                     : report(reader, request, replay, document, error));
}

/* Only a little is kept of each capture, so there can be many. */
static bool report_together(char **paths, struct replay_options replay, json_object *document,
                            GError **error)
{
    g_autoptr(GPtrArray) ranks = ranks_new();
    g_autoptr(GPtrArray) notices = g_ptr_array_new_with_free_func(g_free);

    replay.progress.what = "reading";
    replay.progress.count = g_strv_length(paths);
    for (; *paths; paths++, replay.progress.index++) {
        g_autoptr(CaptureReader) reader = import_open(*paths, error);
        g_autoptr(Tally) tally = tally_new();
        g_autoptr(Timeline) timeline =
            reader ? timeline_replay(reader, &replay, (struct sink *[]){&tally->sink, NULL}, error)
                   : NULL;
        guint before = ranks->len;

        if (!timeline)
            return false;
        ranks_collect(ranks, timeline, tally, false);
        if (ranks->len == before)
            return fail(error,
                        "%s has no process of a distributed job, so it cannot be reported with "
                        "others (to compare two runs, use `jitscope diff`)",
                        *paths);
        for (size_t i = 0; i < timeline->notices->len; i++)
            g_ptr_array_add(notices, notice_about(timeline->notices->pdata[i], *paths));
    }
    progress_clear();
    ranks_match(ranks);
    for (size_t i = 1; i < ranks->len; i++) {
        const struct rank_row *a = ranks->pdata[i - 1];
        const struct rank_row *b = ranks->pdata[i];

        if (a->count && a->index == b->index && g_str_equal(a->job, b->job))
            return fail(
                error,
                "rank %u is in two of the captures: give one for each host, from the same time",
                a->index);
    }
    report_ranks(ranks, notices, document);
    return true;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {{"by", required_argument, NULL, 'b'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"top", required_argument, NULL, 't'},
                                            {"depth", required_argument, NULL, 'd'},
                                            {"pid", required_argument, NULL, 'p'},
                                            {"rank", required_argument, NULL, 'r'},
                                            {"split", no_argument, NULL, 's'},
                                            USER_CODE_OPTION,
                                            STEP_OPTION,
                                            HELP_OPTION,
                                            {0}};
    g_autoptr(GError) error = NULL;
    g_auto(ReplayOptions) replay = {0};
    struct request request = {.limits = {SIZE_MAX, SIZE_MAX}, .rank = SIZE_MAX};

    for (int option;
         (option = cli_next_option(&report_command, argc, argv, ":p:h", options)) != -1;)
        if (!take_option(&request, &replay, option, &error))
            return cli_usage(&report_command, "%s", error->message);
    if (!check_limits(&request, &error))
        return cli_usage(&report_command, "%s", error->message);
    if (!!request.pid + (request.rank != SIZE_MAX) + request.split > 1)
        return cli_usage(&report_command, "give only one of --pid, --rank and --split");
    if (argc == optind)
        return cli_usage(&report_command, "report needs one folder that holds a capture");
    if (argc - optind > 1 &&
        (picks_processes(&request) || (request.view && request.view != &rank_view)))
        return cli_usage(&report_command,
                         "several captures are reported only --by rank, and as a whole");

    json_object *document = request.json ? json_document() : NULL;
    if (argc - optind > 1 ? !report_together(argv + optind, replay, document, &error)
                          : !report_one(argv[optind], &request, &replay, document, &error)) {
        json_object_put(document);
        return cli_fail(error);
    }
    if (document)
        json_print(document);
    return EXIT_SUCCESS;
}

const struct command_info report_command = {
    .name = "report",
    .summary = "Say where the time and the memory went in a capture",
    .help =
        "Usage: jitscope report DIR [--by VIEW] [OPTIONS]\n"
        "       jitscope report DIR DIR... [--json]\n\n"
        "Prints a summary of the capture in DIR with any findings, or one view in full.\n"
        "With a capture from each host of a job, compares its ranks. A trace that `import`\n"
        "reads will do in place of a capture. Needs no root.\n\n"
        "  --by VIEW  tree        wall time by call path, with all that each function calls\n"
        "             function    the same, added up for each function\n"
        "             step        where a step's time goes, and what differed in the slow ones\n"
        "             compile     each compilation, and which argument made it a recompile\n"
        "             wait        time off the CPU, by Python line and reason\n"
        "             module      launches and execution time of each jitted function\n"
        "             annotation  TraceAnnotations, steps and --probe spans\n"
        "             scope       CPU time by named_scope or by nn.Module, as a tree\n"
        "             class       the same for each class of layer, such as Linear\n"
        "             op          CPU time and runs of each op, with its scope and line\n"
        "             op-type     the same for each type of op, such as aten::mm or dot\n"
        "             source      wall and CPU time by line of your code, inside and outside jit\n"
        "             kernel      CPU time by generated kernel or library function\n"
        "             idle        a GPU's idle time, by what the launching thread was doing\n"
        "             collective  each collective's time, bytes and bandwidth\n"
        "             thread      CPU time of each thread, and its waits for a CPU\n"
        "             memory      live arrays by the line that made them, and their growth\n"
        "             buffer      what is live at the peak of each jitted function\n"
        "             rank        the processes of a distributed job, and which is late\n"
        "  -p, --pid PID  only that process\n"
        "  --rank N   only the process with that rank, or JAX process index\n"
        "  --split    each process by itself\n"
        "  --top N    only the N costliest rows\n"
        "  --depth N  only N levels below the top, for scope and tree\n"
        "  --step NAME  the annotation or compiled function whose calls mark the steps\n"
        "  --user-code PATH  show the lines of this folder, file or package\n"
        "  --json     print JSON; without --by, of 'module', or with a limit of 'scope'\n\n"
        "Examples:\n"
        "  jitscope report out\n"
        "  jitscope report out --by scope --depth 2 --top 20\n"
        "  jitscope report out --by annotation --json\n",
    .run = run,
    .privileges = PRIVILEGES_FOR_READING,
};
