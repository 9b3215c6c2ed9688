#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/spelling.h"
#include "cli/cli.h"
#include "cli/sudo_line.h"
#include "kernel/keeper.h"
#include "kernel/keeper_main.h"
#include "version.h"

static const struct command_info *const commands[] = {
    &record_command, &report_command, &import_command,   &export_command, &view_command,
    &diff_command,   &top_command,    &stacks_command,   &memory_command, &agent_command,
    &dump_command,   &ps_command,     &perf_map_command, &helper_command, &doctor_command,
};

static void print_help(FILE *out)
{
    fputs("Usage: jitscope COMMAND [OPTIONS]\n\n"
          "Profiles a running JAX or PyTorch job, with no restart and no change to its code.\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(out, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nExamples:\n"
          "  sudo jitscope ps\n"
          "  sudo jitscope record -p 4242 -d 5s -o out\n"
          "  jitscope report out --by module\n\n"
          "'jitscope COMMAND --help' describes a command, and --version prints the version.\n",
          out);
}

static const struct command_info *find_command(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    return NULL;
}

static int refuse_command(const char *typed)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        g_ptr_array_add(names, (char *)commands[i]->name);

    g_autofree char *refusal = spelling_refuse("command", typed, names);
    return cli_usage(NULL, "%s", refusal);
}

static int run(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
        strcmp(argv[1], "help") == 0) {
        const struct command_info *topic = argc > 2 ? find_command(argv[2]) : NULL;

        if (argc > 2 && !topic)
            return refuse_command(argv[2]);
        if (topic)
            fputs(topic->help, stdout);
        else
            print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("jitscope " JITSCOPE_VERSION);
        return EXIT_SUCCESS;
    }

    const struct command_info *command = find_command(argv[1]);
    if (!command)
        return refuse_command(argv[1]);
    sudo_line_remember(argv);
    if (command->privileges != UINT64_MAX && command->privileges & CAPABILITY(CAP_BPF))
        privileges_raise_priority();
    if (command->privileges != UINT64_MAX)
        privileges_keep(command->privileges);
    return command->run(argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[0], KEEPER_NAME) == 0)
        return keeper_main(argv[1]);

    int status = run(argc, argv);

    if ((fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE && status == EXIT_SUCCESS) {
        say("cannot write to standard output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
