#include "cli/record_options.h"

#include <string.h>

#include "base/quantity.h"
#include "base/text.h"
#include "kernel/native_probe.h"

#define MOST_HERTZ 10000

enum {
    OPTION_EXACT = FIRST_OWN_OPTION,
    OPTION_GPU,
    OPTION_KEEP_CUPTI,
    OPTION_KEEP_GRAPHS,
    OPTION_PLUGIN_PROFILER,
    OPTION_HELPER_ONLY,
    OPTION_HLO,
    OPTION_NO_EXPORT,
    OPTION_NO_SOURCE,
    OPTION_PROBE
};

static bool add_probe(GPtrArray *probes, const char *text, GError **error)
{
    if (probes->len == MAX_NATIVE_PROBES)
        return fail(error, "--probe can be given at most %d times", MAX_NATIVE_PROBES);

    struct native_probe *probe = native_probe_parse(text, error);
    if (probe)
        g_ptr_array_add(probes, probe);
    return probe;
}

static bool parse_hertz(const char *text, unsigned *hertz, GError **error)
{
    guint64 number;

    if (!g_ascii_string_to_unsigned(text, 10, 1, MOST_HERTZ, &number, NULL))
        return fail(error, "-F needs samples a second, from 1 to %d, not '%s'", MOST_HERTZ, text);
    *hertz = (unsigned)number;
    return true;
}

static bool take_option(struct record_options *options, int option, GError **error)
{
    switch (option) {
    case 'd':
        return quantity_read_duration(optarg, &options->recorder.governor.duration, error);
    case 'o':
        g_free(options->output);
        options->output = g_strdup(optarg);
        return *optarg || fail(error, "-o needs the name of a folder");
    case OPTION_PROBE:
        return add_probe(options->recorder.native_probes, optarg, error);
    case OPTION_EXACT:
        return options->recorder.governor.exact = true;
    case OPTION_KEEP_CUPTI:
        return options->recorder.keeps_cupti = true;
    case OPTION_PLUGIN_PROFILER:
        return options->recorder.prefers_plugin = true;
    case OPTION_KEEP_GRAPHS:
        return options->recorder.keeps_graphs = true;
    case OPTION_GPU:
        return options->recorder.gpu = options->recorder.hlo = true;
    case OPTION_HELPER_ONLY:
        return options->recorder.helper_only = true;
    case OPTION_HLO:
        return options->recorder.hlo = true;
    case 'F':
        return parse_hertz(optarg, &options->recorder.governor.hertz, error);
    case 'S':
        return (options->replay.step = optarg);
    case 'U':
        return cli_add_user_code(&options->replay, optarg, error);
    case 'K':
        return options->keep_text = true;
    case OPTION_NO_SOURCE:
        return options->no_source = true;
    case OPTION_NO_EXPORT:
        return options->no_export = true;
    default:
        return target_options_take(&options->recorder, option, error);
    }
}

bool record_options_parse(struct record_options *options, int argc, char **argv, GError **error)
{
    static const struct option known[] = {
        TARGET_OPTIONS,
        {"duration", required_argument, NULL, 'd'},
        {"output", required_argument, NULL, 'o'},
        {"probe", required_argument, NULL, OPTION_PROBE},
        {"gpu", no_argument, NULL, OPTION_GPU},
        {"keep-cupti", no_argument, NULL, OPTION_KEEP_CUPTI},
        {"keep-graphs", no_argument, NULL, OPTION_KEEP_GRAPHS},
        {"plugin-profiler", no_argument, NULL, OPTION_PLUGIN_PROFILER},
        {"helper-only", no_argument, NULL, OPTION_HELPER_ONLY},
        {"hlo", no_argument, NULL, OPTION_HLO},
        {"exact", no_argument, NULL, OPTION_EXACT},
        {"frequency", required_argument, NULL, 'F'},
        {"no-export", no_argument, NULL, OPTION_NO_EXPORT},
        {"no-source", no_argument, NULL, OPTION_NO_SOURCE},
        KEEP_TEXT_OPTION,
        USER_CODE_OPTION,
        STEP_OPTION,
        HELP_OPTION,
        {0}};

    *options = (struct record_options){.output = cli_default_output()};
    target_options_init(&options->recorder);
    for (int option;
         (option = cli_next_option(&record_command, argc, argv, "+:p:d:o:F:h", known)) != -1;)
        if (!take_option(options, option, error))
            return false;

    if (options->recorder.governor.exact && options->recorder.governor.budget > 0)
        return fail(error, "give either --exact or --overhead, not both");
    if (options->recorder.governor.budget == 0)
        options->recorder.governor.budget = DEFAULT_OVERHEAD;
    if (optind < argc && strcmp(argv[optind - 1], "--") != 0)
        return fail(error, "unexpected '%s': give processes as -p PID,PID or a command after --",
                    argv[optind]);
    options->command = optind < argc ? argv + optind : NULL;
    options->recorder.command_held = options->command;
    if (options->recorder.helper_only &&
        (!options->recorder.gpu || !options->recorder.selection.pids->len ||
         options->recorder.native_probes->len))
        return fail(error, "--helper-only needs --gpu and -p, and cannot --probe");

    if ((options->recorder.keeps_cupti || options->recorder.keeps_graphs) && !options->recorder.gpu)
        return fail(error, "--keep-cupti and --keep-graphs need --gpu");
    if (!target_options_check_plugin_profiler(&options->recorder, error))
        return false;

    if (options->keep_text && options->no_export)
        return fail(error, "--keep-text is for the exports, and a capture is always whole (give it "
                           "to `jitscope export` later)");

    int targets = target_options_count(&options->recorder) + !!options->command;
    if (targets > 1)
        return fail(error, "give only one of -p, --cgroup, --container, --all and a command");
    return targets == 1 ||
           fail(error,
                "record needs a target: -p PID, --cgroup, --container, --all, or -- COMMAND");
}

void record_options_clear(struct record_options *options)
{
    target_options_clear(&options->recorder);
    g_free(options->output);
    replay_options_clear(&options->replay);
}
