/* The options that say what to record and how closely, for the commands that record. */
#pragma once

#include "cli/cli.h"
#include "record/recorder.h"

enum {
    OPTION_ALL = 256,
    OPTION_CGROUP,
    OPTION_CONTAINER,
    OPTION_OVERHEAD,
    FIRST_OWN_OPTION
};

/* For a table of options. The letters must have "p:". */
// clang-format off
#define TARGET_OPTIONS                                                                             \
    {"pid", required_argument, NULL, 'p'},                                                         \
    {"cgroup", required_argument, NULL, OPTION_CGROUP},                                            \
    {"container", required_argument, NULL, OPTION_CONTAINER},                                      \
    {"all", no_argument, NULL, OPTION_ALL},                                                        \
    {"overhead", required_argument, NULL, OPTION_OVERHEAD}
// clang-format on

#define TARGET_HELP                                                                                \
    "  -p, --pid PIDS       running processes\n"                                                   \
    "  --cgroup PATH        the processes in a cgroup and below it\n"                              \
    "  --container ID       those in a container: its id, the start of that, or its name\n"        \
    "  --all                those in this PID namespace\n"

void target_options_init(struct recorder_options *options);
void target_options_clear(struct recorder_options *options);

typedef struct recorder_options RecorderOptions;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RecorderOptions, target_options_clear)

bool target_options_take(struct recorder_options *options, int option, GError **error);

bool target_options_check_plugin_profiler(const struct recorder_options *options, GError **error);

/* How many kinds of target were given. */
int target_options_count(const struct recorder_options *options);

/* For the commands that watch: with no target, they take every process that has JAX. */
bool target_options_finish_watching(struct recorder_options *options, double budget,
                                    GError **error);
