#include "cli/target_options.h"

#include <string.h>

#include "kernel/native_probe.h"

void target_options_init(struct recorder_options *options)
{
    *options = (struct recorder_options){
        .selection.pids = g_array_new(false, false, sizeof(pid_t)),
        .native_probes = g_ptr_array_new_with_free_func((GDestroyNotify)native_probe_free)};
}

void target_options_clear(struct recorder_options *options)
{
    g_array_unref(options->selection.pids);
    g_ptr_array_unref(options->native_probes);
}

static bool has_pid(const GArray *pids, pid_t pid)
{
    for (size_t i = 0; i < pids->len; i++)
        if (g_array_index(pids, pid_t, i) == pid)
            return true;
    return false;
}

static bool add_pids(GArray *pids, const char *list, GError **error)
{
    g_auto(GStrv) words = g_strsplit_set(list, PID_SEPARATORS, -1);
    bool has_any = false;
    pid_t pid;

    for (char **word = words; *word; word++) {
        if (!**word)
            continue;
        if (!cli_parse_pid(*word, &pid, error))
            return false;
        if (!has_pid(pids, pid))
            g_array_append_val(pids, pid);
        has_any = true;
    }
    return has_any || cli_parse_pid(list, &pid, error);
}

static bool parse_budget(const char *text, double *budget, GError **error)
{
    char *end;
    double percent = g_ascii_strtod(text, &end);

    *budget = percent / 100;
    if (!*end && percent > 0 && percent < 0.1)
        return fail(error, "--overhead is a percentage: for a share of %s, write %g%%", text,
                    100 * percent);
    if (!*end && percent > 0 && percent < 1)
        return fail(error, "--overhead %s could mean %g%% or %g%%: write one of those", text,
                    percent, 100 * percent);
    return ((!*end || g_str_equal(end + (*end == ' '), "%")) && percent >= 0.1 && percent <= 100) ||
           fail(error, "--overhead needs a percentage from 0.1%% to 100%%, as in 2%%, not '%s'",
                text);
}

static bool set_once(const char **value, const char *name, GError **error)
{
    if (*value)
        return fail(error, "%s can be given only once", name);
    *value = optarg;
    return *optarg || fail(error, "%s needs a value", name);
}

bool target_options_take(struct recorder_options *options, int option, GError **error)
{
    switch (option) {
    case 'p':
        return add_pids(options->selection.pids, optarg, error);
    case OPTION_CGROUP:
        return set_once(&options->selection.cgroup, "--cgroup", error);
    case OPTION_CONTAINER:
        return set_once(&options->selection.container, "--container", error);
    case OPTION_ALL:
        return options->selection.all = true;
    default:
        return parse_budget(optarg, &options->governor.budget, error);
    }
}

int target_options_count(const struct recorder_options *options)
{
    const struct selection *selection = &options->selection;

    return (selection->pids->len > 0) + !!selection->cgroup + !!selection->container +
           selection->all;
}

bool target_options_check_plugin_profiler(const struct recorder_options *options, GError **error)
{
    return !options->prefers_plugin ||
           (options->gpu && !options->keeps_cupti && !options->keeps_graphs) ||
           fail(error,
                "--plugin-profiler needs --gpu, and takes neither --keep-cupti nor --keep-graphs");
}

bool target_options_finish_watching(struct recorder_options *options, double budget, GError **error)
{
    options->selection.all |= target_options_count(options) == 0;
    options->selection.only_jobs = true;
    if (options->governor.budget == 0)
        options->governor.budget = budget;
    return target_options_count(options) == 1 ||
           fail(error, "give only one of -p, --cgroup, --container and --all");
}
