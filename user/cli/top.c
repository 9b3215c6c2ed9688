#include <unistd.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "base/signals.h"
#include "base/text.h"
#include "cli/target_options.h"
#include "top/feed.h"
#include "top/screen.h"

#define SHORTEST_VIEW (5 * NS_PER_SECOND)
#define SHORTEST_DELAY (500 * NS_PER_MS)
#define LONGEST_DELAY (60 * NS_PER_SECOND)
#define PLAIN_ROWS 10

struct session {
    struct feed *feed;
    bool ends_with_targets;
    uint64_t delay;
    uint64_t frames; /* that are left; 0 for no limit */
    uint64_t due;
    struct capture_reader *reader;
    struct top_tables *tables;
};

static bool rebuild(struct session *session, const struct focus *focus, enum table_order order,
                    GError **error)
{
    if (clock_now() >= session->due) {
        g_clear_pointer(&session->reader, capture_reader_close);
        session->reader = feed_read(session->feed, MAX(session->delay, SHORTEST_VIEW), error);
        session->due = clock_now() + session->delay;
    }
    top_tables_free(session->tables);
    session->tables = session->reader ? top_tables_new(session->reader, focus, order, error) : NULL;
    return !*error;
}

static bool goes_on(struct session *session, uint64_t *wait_ns)
{
    struct recorder_progress progress = feed_poll(session->feed);

    *wait_ns = progress.next_poll_ns;
    return !signals_stop_is_pending() && (progress.processes > 0 || !session->ends_with_targets);
}

static bool print_frames(struct session *session, GError **error)
{
    uint64_t wait_ns;

    for (bool is_last = false; !is_last && !ferror(stdout); g_usleep(wait_ns / 1000)) {
        is_last = !goes_on(session, &wait_ns);
        if (clock_now() < session->due)
            continue;
        if (!rebuild(session, &(struct focus){0}, BY_TIME, error))
            return false;
        if (!session->tables)
            continue;
        puts(session->tables->title);
        for (char **line = session->tables->gpus; line && *line; line++)
            printf("%s%s\n", line == session->tables->gpus ? "\n" : "", *line);
        for (size_t pane = 0; pane < PANE_COUNT; pane++) {
            char **lines = session->tables->panes[pane].lines;

            for (size_t i = 0; lines[i] && (i <= PLAIN_ROWS || pane == PANE_PROCESSES); i++)
                printf("%s%s\n", i ? "" : "\n", lines[i]);
        }
        is_last |= session->frames && --session->frames == 0;
        fputs(is_last ? "" : "\n", stdout);
        fflush(stdout);
    }
    return true;
}

static bool run_screen(struct session *session, GError **error)
{
    enum screen_wish wish = WISH_REDRAW;
    struct screen screen;
    uint64_t wait_ns;

    if (!screen_open(&screen, error))
        return false;
    while (wish != WISH_QUIT && goes_on(session, &wait_ns) && isatty(STDIN_FILENO)) {
        bool is_due = clock_now() >= session->due;

        if ((is_due || wish == WISH_NEW_TABLES) &&
            !rebuild(session, &screen.focus, screen.order, error))
            break;
        if (is_due || wish != WISH_NOTHING)
            screen_draw(&screen, session->tables);
        wish = screen_take_key(&screen, session->tables, wait_ns);
    }
    screen_close(&screen);
    return !*error;
}

static bool parse(struct recorder_options *options, struct session *session, bool *is_plain,
                  int argc, char **argv, GError **error)
{
    static const struct option known[] = {TARGET_OPTIONS,
                                          {"delay", required_argument, NULL, 'd'},
                                          {"frames", required_argument, NULL, 'n'},
                                          HELP_OPTION,
                                          {0}};

    for (int option;
         (option = cli_next_option(&top_command, argc, argv, ":p:d:n:h", known)) != -1;) {
        bool ok = option == 'd'   ? quantity_read_duration(optarg, &session->delay, error)
                  : option == 'n' ? g_ascii_string_to_unsigned(optarg, 10, 0, G_MAXUINT32,
                                                               &session->frames, NULL) ||
                                        fail(error, "-n needs a number of frames, not '%s'", optarg)
                                  : target_options_take(options, option, error);

        if (!ok)
            return false;
        *is_plain |= option == 'n';
    }
    return (optind == argc || fail(error, "unexpected '%s'", argv[optind])) &&
           ((session->delay >= SHORTEST_DELAY && session->delay <= LONGEST_DELAY) ||
            fail(error, "-d needs a time from 500ms to 1m")) &&
           target_options_finish_watching(options, DEFAULT_OVERHEAD, error);
}

static int run(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_auto(RecorderOptions) options;
    struct session session = {.delay = 2 * NS_PER_SECOND, .frames = 1};
    bool is_plain = !isatty(STDOUT_FILENO) || !isatty(STDIN_FILENO);

    target_options_init(&options);
    if (!parse(&options, &session, &is_plain, argc, argv, &error))
        return cli_usage(&top_command, "%s", error->message);
    signals_block();
    if (!(session.feed = feed_new(&options, &error)))
        return cli_fail(error);
    session.ends_with_targets = options.selection.pids->len > 0;
    session.due = clock_now() + session.delay;

    bool ok = (is_plain ? print_frames : run_screen)(&session, &error);
    top_tables_free(session.tables);
    g_clear_pointer(&session.reader, capture_reader_close);
    feed_free(session.feed);
    return ok ? EXIT_SUCCESS : cli_fail(error);
}

const struct command_info top_command = {
    .name = "top",
    .summary = "Show the JAX and PyTorch processes and their hottest modules, scopes and ops, live",
    .help = "Usage: jitscope top [TARGET] [-d TIME] [-n FRAMES] [--overhead PERCENT]\n\n"
            "Shows the last 5 s. When piped, or with -n, it prints plain text. Needs root.\n\n"
            "  -d, --delay TIME     between two frames (2s)\n"
            "  -n, --frames N       print this many and exit (1); 0 goes on until Ctrl-C\n"
            "  --overhead PERCENT   slow each job by about this much, more at first (2%)\n\n"
            "TARGET narrows where it looks:\n" TARGET_HELP "\n"
            "Examples:\n"
            "  sudo jitscope top\n"
            "  sudo jitscope top -p 4242 -n 3 > top.txt\n",
    .run = run,
    .privileges = PRIVILEGES_FOR_JOBS,
};
