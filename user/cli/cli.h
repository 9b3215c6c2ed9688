/* What the commands share. Each takes the arguments from its own name on, and returns the exit
 * status. */
#pragma once

#include <getopt.h>
#include <stdlib.h>
#include <sys/types.h>

#include "base/outdir.h"
#include "base/privileges.h"
#include "replay/replay.h"

#define EXIT_USAGE 2
#define PID_SEPARATORS ", \t\r\n"

struct command_info {
    const char *name;
    const char *summary;
    const char *help;
    int (*run)(int argc, char **argv);
    uint64_t privileges; /* all that it starts with; UINT64_MAX if it drops them itself */
};

extern const struct command_info record_command;
extern const struct command_info report_command;
extern const struct command_info import_command;
extern const struct command_info export_command;
extern const struct command_info view_command;
extern const struct command_info diff_command;
extern const struct command_info top_command;
extern const struct command_info stacks_command;
extern const struct command_info memory_command;
extern const struct command_info agent_command;
extern const struct command_info dump_command;
extern const struct command_info ps_command;
extern const struct command_info perf_map_command;
extern const struct command_info helper_command;
extern const struct command_info doctor_command;

/* getopt_long(), except that it exits after --help and after a wrong option. `options` must hold
 * HELP_OPTION, and `letters` must start with ':', or with "+:" to stop at the first argument, or
 * with "-:" to get each argument as option 1. */
#define HELP_OPTION                                                                                \
    {                                                                                              \
        "help", no_argument, NULL, 'h'                                                             \
    }
int cli_next_option(const struct command_info *command, int argc, char **argv, const char *letters,
                    const struct option *options);

/* Prints the message and a pointer to --help, and returns EXIT_USAGE. */
int cli_usage(const struct command_info *command, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Prints the error, with the command to run if it takes root, and returns EXIT_FAILURE. */
int cli_fail(const GError *error);

bool cli_parse_limit(const char *name, guint64 least, size_t *limit, GError **error); /* optarg */
bool cli_parse_pid(const char *text, pid_t *pid, GError **error);

/* Every command that shows lines takes this option, any number of times. */
#define USER_CODE_OPTION                                                                           \
    {                                                                                              \
        "user-code", required_argument, NULL, 'U'                                                  \
    }

/* And every command that shows steps takes this one. */
#define STEP_OPTION                                                                                \
    {                                                                                              \
        "step", required_argument, NULL, 'S'                                                       \
    }

bool cli_add_user_code(struct replay_options *options, const char *path, GError **error);

/* Every command that writes a page, a trace or a profile takes this option. */
#define KEEP_TEXT_OPTION                                                                           \
    {                                                                                              \
        "keep-text", no_argument, NULL, 'K'                                                        \
    }
#define KEEP_TEXT_HELP "keep arguments and strings, which may be secret, in the"

struct summary_options {
    char **user_code;
    bool no_export;
    bool keep_text;
    bool is_own; /* this process recorded the capture, and so has printed its notices */
};

/* new_capture.c. The last gives up root, writes the traces of the capture in `dir`, and prints its
 * summary. */
char *cli_default_output(void);
bool cli_check_output(const char *folder, GError **error);
bool cli_summarise(const struct outdir *dir, struct summary_options options, GError **error);
