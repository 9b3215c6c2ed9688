#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/signals.h"
#include "base/text.h"
#include "capture/writer.h"
#include "cli/record_options.h"
#include "helper/embedded.h"
#include "helper_protocol.h"
#include "record/recorder.h"
#include "record/source_collector.h"
#include "target/command.h"

#define REAP_INTERVAL (20 * NS_PER_MS)
#define PROGRESS_INTERVAL (250 * NS_PER_MS)

struct session {
    struct record_options *options;
    struct command command;
    bool command_released;
    bool offers_helper;
    int own_signal; /* that told us to stop, but did not reach the command */
};

static void announce(const struct record_options *options)
{
    const struct selection *selection = &options->recorder.selection;
    g_autoptr(GString) line = g_string_new("recording");
    g_autofree char *length = text_from_duration(options->recorder.governor.duration);
    g_autofree char *output = text_for_shell(options->output);

    for (size_t i = 0; i < options->recorder.selection.pids->len; i++)
        g_string_append_printf(line, "%s%d", i ? "," : " pid ",
                               g_array_index(options->recorder.selection.pids, pid_t, i));
    if (selection->cgroup || selection->container) {
        g_autofree char *name =
            text_for_terminal(selection->cgroup ? selection->cgroup : selection->container);

        g_string_append_printf(line, " %s %s", selection->cgroup ? "cgroup" : "container", name);
    }
    g_string_append(line, selection->all ? " all processes" : "");
    fprintf(stderr, "%s into %s %s%s\n", line->str, output,
            options->recorder.governor.duration ? "for " : "",
            options->recorder.governor.duration ? length
            : selection->all                    ? "until Ctrl-C"
                                                : "until it exits, or Ctrl-C");
}

static void show_progress(uint64_t length, const struct recorder_progress *progress)
{
    fprintf(stderr, "\r\033[K%.1f s, %" PRIu64 " events, %" PRIu64 " lost, %zu process%s",
            (double)length / NS_PER_SECOND, progress->events, progress->lost_events,
            progress->processes, progress->processes == 1 ? "" : "es");
}

static void record_until_done(struct session *session, struct recorder *recorder)
{
    const struct record_options *options = session->options;
    /* A command has the terminal for its own output. */
    bool on_terminal = isatty(STDERR_FILENO) && !options->command;
    uint64_t start = clock_now();
    uint64_t shown_at = 0;
    siginfo_t signal;

    for (;;) {
        struct recorder_progress progress = recorder_poll(recorder);
        uint64_t length = clock_now() - start;

        if (progress.processes == 0 || progress.write_failed || progress.is_broken ||
            (options->recorder.governor.duration && length >= options->recorder.governor.duration))
            break;
        if (on_terminal && length - shown_at >= PROGRESS_INTERVAL)
            show_progress(shown_at = length, &progress);
        if (signals_wait_for_stop(&signal, MIN(progress.next_poll_ns,
                                               options->recorder.governor.duration - length))) {
            /* A terminal sends its signals to the command too. */
            session->own_signal = signal.si_code == SI_KERNEL ? 0 : signal.si_signo;
            break;
        }
    }
    if (on_terminal)
        fputs("\r\033[K", stderr);
}

/* CUDA loads the library that this variable names as it starts. If it cannot, ptrace is left. */
static bool offer_helper(const struct record_options *options)
{
    g_autofree char *folder = g_canonicalize_filename(options->output, NULL);
    g_autofree char *path = g_build_filename(folder, HELPER_FILE_NAME, NULL);

    return options->recorder.gpu && options->command && !getenv("CUDA_INJECTION64_PATH") &&
           setenv("CUDA_INJECTION64_PATH", path, false) == 0 &&
           setenv(HELPER_WAIT_VARIABLE, "1", true) == 0;
}

static void write_helper(const struct outdir *dir)
{
    FILE *file = outdir_begin(dir, HELPER_FILE_NAME, NULL);

    if (file)
        outdir_finish(dir, HELPER_FILE_NAME, file,
                      fwrite(helper_image, HELPER_IMAGE_SIZE, 1, file) == 1, NULL);
}

static bool run_recorder(struct session *session, struct recorder *recorder,
                         const struct outdir *dir, struct record_output *output, GError **error)
{
    const struct record_options *options = session->options;
    int code = output->flush(output);

    if (code != 0)
        return outdir_fail(dir, CAPTURE_FILE_NAME, code, error);
    if (!recorder_start(recorder, output, error))
        return false;
    if (session->offers_helper)
        write_helper(dir);
    while (!options->command && !recorder_poll(recorder).ready && !signals_stop_is_pending())
        g_usleep(5000);
    announce(options);
    session->command_released = options->command;
    if (options->command && !command_release(&session->command, error))
        return false;
    record_until_done(session, recorder);
    recorder_stop(recorder);
    return true;
}

static unsigned rank_source(const void *context, const char *path)
{
    const struct record_options *options = context;

    return options->no_source ? 0 : user_code_rank(path, options->replay.user_code) - RANK_LIBRARY;
}

static bool record(struct session *session, GError **error)
{
    const struct record_options *options = session->options;
    g_autoptr(Recorder) recorder = recorder_new(&options->recorder, error);
    g_autoptr(Outdir) dir = recorder ? outdir_open(options->output, error) : NULL;
    int fd = dir ? outdir_create(dir, CAPTURE_FILE_NAME, error) : -1;

    if (fd < 0)
        return false;

    struct capture_writer *writer = capture_writer_new(fd);
    struct source_collector *sources =
        source_collector_new(capture_writer_output(writer), rank_source, options);
    bool recorded = run_recorder(session, recorder, dir, source_collector_output(sources), error);
    if (!recorded) {
        g_clear_pointer(&recorder, recorder_free);
        unlinkat(dir->fd, CAPTURE_FILE_NAME, 0);
    }
    source_collector_finish(sources);
    if (session->offers_helper)
        unlinkat(dir->fd, HELPER_FILE_NAME, 0);

    struct capture_count lost = capture_writer_loss(writer);
    int code = capture_writer_close(writer);
    if (recorded && code != 0) {
        say("the recording stopped early, and its last %" PRIu64 " records, with %" PRIu64
            " spans, are lost; what was written before them can be read",
            lost.records, lost.spans);
        return outdir_fail(dir, CAPTURE_FILE_NAME, code, error);
    }
    return recorded &&
           cli_summarise(dir,
                         (struct summary_options){.user_code = options->replay.user_code,
                                                  .no_export = options->no_export,
                                                  .keep_text = options->keep_text,
                                                  .is_own = true},
                         error);
}

/* The command's own status wins over ours, unless it succeeded and we did not. */
static int await_command(struct session *session, int own_status)
{
    siginfo_t signal;
    int status;

    for (bool first = true; !command_reap(&session->command, false, &status); first = false) {
        if (first)
            say(session->own_signal ? "the command goes on running as pid %d"
                                    : "waiting for the command (pid %d) to exit",
                session->command.pid);
        if (!session->own_signal && signals_wait_for_stop(&signal, REAP_INTERVAL) &&
            signal.si_code != SI_KERNEL)
            session->own_signal = signal.si_signo;
        if (session->own_signal)
            return 128 + session->own_signal;
    }
    return status ? status : own_status;
}

static int run(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_auto(RecordOptions) options;
    struct session session = {.options = &options};

    if (!record_options_parse(&options, argc, argv, &error))
        return cli_usage(&record_command, "%s", error->message);
    session.offers_helper = offer_helper(&options);
    if (!cli_check_output(options.output, &error) ||
        (options.command && !command_prepare(&session.command, options.command, &error)))
        return cli_fail(error);
    if (options.command)
        g_array_append_val(options.recorder.selection.pids, session.command.pid);

    /* The command has been forked, with whatever we were given. */
    privileges_raise_priority();
    privileges_keep_for_now(PRIVILEGES_FOR_JOBS |
                            (options.no_source ? 0 : PRIVILEGES_FOR_BECOMING));
    signals_block();

    int status = record(&session, &error) ? EXIT_SUCCESS : cli_fail(error);
    if (session.command_released)
        return await_command(&session, status);
    if (options.command)
        command_cancel(&session.command);
    return status;
}

const struct command_info record_command = {
    .name = "record",
    .summary = "Record running processes, or a command, and write the traces",
    .help =
        "Usage: jitscope record [OPTIONS] -p PID[,PID...] | --cgroup PATH | --container ID | "
        "--all\n"
        "       jitscope record [OPTIONS] -- COMMAND [ARGUMENT...]\n\n"
        "Records the processes and their children until -d is over, they exit, or Ctrl-C.\n"
        "Then writes report.html and the traces, and prints a summary. Needs root. COMMAND runs\n"
        "as the user who ran sudo, and its exit status becomes jitscope's.\n\n" TARGET_HELP
        "  -d, --duration TIME  how long: 500ms, 10s, 1m30s, or bare seconds\n"
        "  -o, --output DIR     where to write (jitscope-DATE-TIME); never over a capture\n"
        "  --gpu                also record CUDA kernels, copies and memsets; implies --hlo\n"
        "  --hlo                also fetch each module's HLO, for FLOPs and xprof's graph viewer\n"
        "                       (these two load a helper library into the job, for good)\n"
        "  --plugin-profiler    with --gpu: use the PJRT plugin's profiler, not CUPTI\n"
        "  --keep-graphs        with --gpu: do not have XLA build its CUDA graphs again\n"
        "  --keep-cupti         with --gpu: do not finalize CUPTI afterwards\n"
        "  --helper-only        with --gpu, where BPF is refused: only the GPU's work\n"
        "  --probe LIB:SYMBOL   also make a span of each call of a native function\n"
        "  --overhead PERCENT   slow the job by about this much, more at first (2%)\n"
        "  --exact              record every launch, annotation and op, whatever it costs\n"
        "  -F, --frequency HZ   samples a second (499, or what --overhead can pay for)\n"
        "  --step NAME          the annotation or compiled function that marks the steps\n"
        "  --user-code PATH      show the lines of this folder, file or package in the results\n"
        "  --no-source          do not store the text of your Python files in the capture\n"
        "  --keep-text          " KEEP_TEXT_HELP " exports\n"
        "  --no-export          write only the capture; 'jitscope export' makes the traces\n\n"
        "Examples:\n"
        "  sudo jitscope record -p 4242 -d 5s -o out\n"
        "  sudo jitscope record -o out -- .venv/bin/python train.py\n"
        "  sudo jitscope record -p 4242 --probe libc.so.6:fsync\n",
    .run = run,
    .privileges = UINT64_MAX,
};
