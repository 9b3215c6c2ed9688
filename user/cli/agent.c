#include "agent/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/quantity.h"
#include "base/signals.h"
#include "base/text.h"
#include "cli/target_options.h"

#define AGENT_OVERHEAD 0.005
#define LEAST_DISK (1U << 20)
#define SHORTEST_TOKEN 16
#define LONGEST_TOKEN 4096

enum {
    OPTION_ALLOW = FIRST_OWN_OPTION,
    OPTION_GPU,
    OPTION_KEEP_CUPTI,
    OPTION_KEEP_GRAPHS,
    OPTION_PLUGIN_PROFILER,
    OPTION_HTTP,
    OPTION_LISTEN,
    OPTION_MAX_DISK,
    OPTION_STATE,
    OPTION_TOKEN_FILE
};

static bool parse_endpoint(const char *text, struct endpoint *endpoint, GError **error)
{
    endpoint->is_on = strcmp(text, "off") != 0;
    return !endpoint->is_on || net_parse_address(text, &endpoint->address, error);
}

static bool add_ranges(GArray *ranges, const char *list, GError **error)
{
    g_auto(GStrv) words = g_strsplit(*list ? list : ",", ",", -1);
    struct net_range range;

    for (char **word = words; *word; word++) {
        if (!net_parse_range(g_strstrip(*word), &range, error))
            return false;
        g_array_append_val(ranges, range);
    }
    return true;
}

/* An editor may have added a byte-order mark and a line end. */
static bool read_token(const char *path, char **token, GError **error)
{
    g_autofree char *text = NULL;
    FILE *file = fopen(path, "re");

    if (!file)
        return fail(error, "cannot read the token in %s: %s", path, strerror(errno));
    text = g_malloc0(LONGEST_TOKEN + 2);

    size_t size = fread(text, 1, LONGEST_TOKEN + 1, file);
    bool is_fit = size <= LONGEST_TOKEN && strlen(text) == size;
    struct stat status;
    if (fstat(fileno(file), &status) == 0 && status.st_mode & S_IROTH)
        say("any user who can reach %s can read it, and with it every job's stacks (chmod o-r)",
            path);
    fclose(file);
    g_free(*token);
    *token = g_strdup(g_strstrip(text + (g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0)));
    for (const char *at = *token; *at; at++)
        is_fit &= g_ascii_isgraph(*at);
    return (is_fit && strlen(*token) >= SHORTEST_TOKEN) ||
           fail(error,
                "%s must hold one word of %d to %d ASCII characters (`openssl rand -hex 32` makes "
                "one)",
                path, SHORTEST_TOKEN, LONGEST_TOKEN);
}

static bool take_option(struct agent_options *options, int option, GError **error)
{
    switch (option) {
    case OPTION_ALLOW:
        return add_ranges(options->allowed, optarg, error);
    case OPTION_KEEP_CUPTI:
        return options->recorder.keeps_cupti = true;
    case OPTION_PLUGIN_PROFILER:
        return options->recorder.prefers_plugin = true;
    case OPTION_KEEP_GRAPHS:
        return options->recorder.keeps_graphs = true;
    case 'K':
        return options->keeps_text = true;
    case OPTION_GPU:
        return options->recorder.gpu = options->recorder.hlo = true;
    case OPTION_HTTP:
        return parse_endpoint(optarg, &options->http, error);
    case OPTION_LISTEN:
        return parse_endpoint(optarg, &options->grpc, error);
    case OPTION_MAX_DISK:
        return (quantity_read_size(optarg, &options->max_disk) &&
                options->max_disk >= LEAST_DISK) ||
               fail(error, "--max-disk needs a size from 1M up, such as 512M or 2G, not '%s'",
                    optarg);
    case OPTION_STATE:
        return *(options->state = optarg) || fail(error, "--state needs the name of a folder");
    case OPTION_TOKEN_FILE:
        return read_token(optarg, &options->token, error);
    default:
        return target_options_take(&options->recorder, option, error);
    }
}

static bool check_exposure(const struct endpoint *endpoint, const GArray *allowed, GError **error)
{
    g_autofree char *name = net_describe(&endpoint->address);

    return !endpoint->is_on || net_is_loopback(&endpoint->address) || allowed->len > 0 ||
           fail(error,
                "other hosts can reach %s: name those that may see every job here with --allow",
                name);
}

static bool parse(struct agent_options *options, int argc, char **argv, GError **error)
{
    static const struct option known[] = {
        TARGET_OPTIONS,
        {"allow", required_argument, NULL, OPTION_ALLOW},
        {"gpu", no_argument, NULL, OPTION_GPU},
        {"keep-cupti", no_argument, NULL, OPTION_KEEP_CUPTI},
        {"keep-graphs", no_argument, NULL, OPTION_KEEP_GRAPHS},
        {"plugin-profiler", no_argument, NULL, OPTION_PLUGIN_PROFILER},
        {"http", required_argument, NULL, OPTION_HTTP},
        {"listen", required_argument, NULL, OPTION_LISTEN},
        {"max-disk", required_argument, NULL, OPTION_MAX_DISK},
        {"state", required_argument, NULL, OPTION_STATE},
        {"token-file", required_argument, NULL, OPTION_TOKEN_FILE},
        KEEP_TEXT_OPTION,
        HELP_OPTION,
        {0}};

    parse_endpoint(":7466", &options->grpc, NULL);
    parse_endpoint(":7467", &options->http, NULL);
    options->recorder.governor.is_background = true;
    for (int option; (option = cli_next_option(&agent_command, argc, argv, ":p:h", known)) != -1;)
        if (!take_option(options, option, error))
            return false;
    return (optind == argc || fail(error, "unexpected '%s'", argv[optind])) &&
           target_options_check_plugin_profiler(&options->recorder, error) &&
           target_options_finish_watching(&options->recorder, AGENT_OVERHEAD, error) &&
           check_exposure(&options->grpc, options->allowed, error) &&
           check_exposure(&options->http, options->allowed, error);
}

static int run(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GArray) allowed = g_array_new(false, false, sizeof(struct net_range));
    struct agent_options options = {
        .state = DEFAULT_STATE, .max_disk = 512U << 20, .allowed = allowed};
    int status = EXIT_SUCCESS;

    target_options_init(&options.recorder);
    signals_block();
    if (!parse(&options, argc, argv, &error))
        status = cli_usage(&agent_command, "%s", error->message);
    else if (!agent_run(&options, &error))
        status = cli_fail(error);
    target_options_clear(&options.recorder);
    g_free(options.token);
    return status;
}

const struct command_info agent_command = {
    .name = "agent",
    .summary = "Keep a flight recorder of every JAX or PyTorch job, and serve metrics and captures",
    .help =
        "Usage: jitscope agent [OPTIONS] [TARGET]\n\n"
        "Records the JAX and PyTorch processes that come and go, lightly, until SIGTERM. Needs "
        "root.\n"
        "A local caller sees only the jobs that it could debug.\n\n"
        "  --listen ADDR:PORT   gRPC, for jax.collect_profile and xprof (127.0.0.1:7466), or off\n"
        "  --http ADDR:PORT     /metrics, /debug/pprof/profile, /healthz (127.0.0.1:7467), or off\n"
        "  --allow NETWORKS     the other hosts that may call, such as 10.0.0.0/8,fd00::1\n"
        "  --token-file FILE    HTTP callers must send this token, and then see every process;\n"
        "                       gRPC then serves only this host\n"
        "  --state DIR          for the flight recorder and its dumps (" DEFAULT_STATE ")\n"
        "  --max-disk SIZE      the most that these may take (512M)\n"
        "  --overhead PERCENT   slow each job by about this much (0.5%)\n"
        "  --keep-text          " KEEP_TEXT_HELP " replies\n"
        "  --gpu                also record CUDA activity; this loads a helper into each job\n"
        "  --plugin-profiler    with --gpu: use the PJRT plugin's profiler, not CUPTI\n"
        "  --keep-graphs        with --gpu: do not have XLA build its CUDA graphs again\n"
        "  --keep-cupti         with --gpu: do not finalize CUPTI afterwards\n\n"
        "TARGET narrows where it looks:\n" TARGET_HELP "\n"
        "Examples:\n"
        "  sudo jitscope agent\n"
        "  python -m jax.collect_profile 7466 2000 --log_dir out --no_perfetto_link\n",
    .run = run,
    .privileges = PRIVILEGES_FOR_JOBS | CAPABILITY(CAP_NET_BIND_SERVICE),
};
