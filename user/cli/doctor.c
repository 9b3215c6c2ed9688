#include <inttypes.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/table.h"
#include "capture/notice.h"
#include "cli/glance.h"
#include "cli/target_options.h"
#include "frameworks/cuda/probes.h"
#include "frameworks/xla/readers_check.h"
#include "kernel/loader.h"
#include "kernel/requirements.h"
#include "kernel/uprobes.h"
#include "replay/replay.h"
#include "target/process.h"

#define TRIAL_NS NS_PER_SECOND
#define MOST_UNEXPLAINED_IN_TRIAL 0.25 /* a second has few samples */
#define OTHER_BUILD " (docs/compatibility.md lists the builds of jaxlib that work)"

enum verdict {
    FINE,
    LIMITED,
    FAILED
};

struct checkup {
    struct table *table;
    json_object *rows; /* NULL for a table */
    bool failed;
};

G_GNUC_PRINTF(4, 5)
static void add(struct checkup *checkup, enum verdict verdict, const char *name, const char *format,
                ...)
{
    static const char *const words[] = {"ok", "limited", "failed"};
    va_list args;

    va_start(args, format);
    g_autofree char *detail = g_strdup_vprintf(format, args);
    va_end(args);

    checkup->failed |= verdict == FAILED;
    if (checkup->rows) {
        json_object *row = json_append_object(checkup->rows);

        json_put_text(row, "name", name);
        json_put_text(row, "status", words[verdict]);
        json_put_text(row, "detail", detail);
    } else {
        table_add(checkup->table, "%s", name);
        table_add(checkup->table, "%s", words[verdict]);
        table_add(checkup->table, "%s", detail);
    }
}

static bool can_load(GError **error)
{
    g_autoptr(Loader) loader = loader_new(error);

    return loader;
}

static void check_machine(struct checkup *checkup)
{
    static const struct {
        const char *name;
        bool (*passes)(GError **error);
        const char *if_so;
    } checks[] = {
        {"privileges", require_privileges, "jitscope may load BPF and read other processes"},
        {"procfs", process_check_procfs, "it shows this PID namespace"},
        {"btf", require_btf, "the kernel describes its own types"},
        {"uprobes", require_uprobes, "the kernel has them"},
        {"bpf", can_load, "the programs load and attach"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++) {
        g_autoptr(GError) error = NULL;

        if (checks[i].passes == can_load && checkup->failed)
            return;
        if (checks[i].passes(&error))
            add(checkup, FINE, checks[i].name, "%s", checks[i].if_so);
        else
            add(checkup, FAILED, checks[i].name, "%s", error->message);
    }
    if (checkup->failed)
        return;
    if (uprobes_have_multi())
        add(checkup, FINE, "multi_uprobe", "probes come off quickly");
    else
        add(checkup, LIMITED, "multi_uprobe",
            "missing, so probes take a few seconds to come off (Linux 6.10 has them)");
}

static void check_probes(struct checkup *checkup, const struct inspection *inspection)
{
    for (unsigned group = 0; group < GROUP_NATIVE; group++) {
        const GArray *probes = inspection->groups[group].probes;

        if (probes)
            add(checkup, FINE, probe_group_name(group), "%u probes, of which %zu single-step",
                probes->len, probes_count_stepped(probes));
    }
    if (inspection->plugin) {
        bool can_fetch =
            xla_describe_for_helper(inspection->plugin, inspection->plugin_bias).manager;

        add(checkup, can_fetch ? FINE : LIMITED, "GPU HLO",
            can_fetch ? "--gpu can fetch the plugin's modules"
                      : "the plugin lacks a function that --gpu needs for scopes and lines");

        struct helper_plugin found =
            cuda_plugin_describe_for_helper(inspection->plugin, inspection->plugin_bias);
        bool can_name = found.enable_annotations && found.get_annotation && found.evict_graphs;
        add(checkup, can_name ? FINE : LIMITED, "GPU kernels",
            can_name ? "--gpu can have the plugin name each kernel's op"
                     : "the plugin lacks a function that --gpu needs to give every kernel its op");
    }
    for (size_t i = 0; i < inspection->notices->len; i++)
        add(checkup, LIMITED, "runtime", "%s", notice_text(inspection->notices->pdata[i]));
}

static void check_readers(struct checkup *checkup, pid_t pid, const struct inspection *inspection)
{
    g_autoptr(GError) error = NULL;

    if (!inspection->groups[GROUP_OP].probes || !inspection->python_view.frames.interpreters)
        return; /* the inspection's notices have said why */

    g_autofree char *found = readers_check(pid, inspection, &error);
    if (found)
        add(checkup, FINE, "modules", "%s", found);
    else
        add(checkup, FAILED, "modules", "%s" OTHER_BUILD, error->message);
}

static void watch_briefly(struct recorder *recorder)
{
    for (uint64_t end = clock_now() + TRIAL_NS; clock_now() < end;)
        g_usleep(MIN(recorder_poll(recorder).next_poll_ns, TRIAL_NS / 10) / 1000);
}

static void check_samples(struct checkup *checkup, pid_t pid)
{
    g_autoptr(GError) error = NULL;
    g_auto(RecorderOptions) options;

    target_options_init(&options);
    options.governor = (struct governor_options){DEFAULT_OVERHEAD, .duration = TRIAL_NS};
    g_array_append_val(options.selection.pids, pid);

    g_autoptr(Timeline) timeline = glance(&options, watch_briefly, (struct sink *[]){NULL}, &error);
    if (!timeline) {
        add(checkup, FAILED, "samples", "%s", error->message);
        return;
    }

    const struct quality *quality = &timeline->quality;
    uint64_t samples = quality->op_samples + quality->unattributed_samples;
    if (quality_unattributed_share(quality) > MOST_UNEXPLAINED_IN_TRIAL)
        add(checkup, FAILED, "samples", "%.0f%% of XLA's work could not be given an op" OTHER_BUILD,
            100 * quality_unattributed_share(quality));
    else if (quality_scopeless_share(quality) > MOST_UNEXPLAINED_IN_TRIAL)
        add(checkup, FAILED, "samples", "%.0f%% of the ops' time has no scope" OTHER_BUILD,
            100 * quality_scopeless_share(quality));
    else if (samples >= QUALITY_LEAST_SAMPLES)
        add(checkup, FINE, "samples", "%" PRIu64 " of %" PRIu64 " samples of XLA's work have an op",
            quality->op_samples, samples);
    else
        add(checkup, FINE, "samples",
            "recording works; XLA ran too little on the CPU in one second to judge its samples");
}

static void check_process(struct checkup *checkup, pid_t pid)
{
    bool can_record = !checkup->failed;
    g_autoptr(GError) error = NULL;
    g_autoptr(Inspector) inspector = inspector_new(NULL);
    g_autoptr(Inspection) inspection =
        process_check(pid, &error) ? inspect(inspector, pid, &error) : NULL;

    if (!inspection) {
        add(checkup, FAILED, "process", "%s", error->message);
    } else if (!inspection->jaxlib_version) {
        add(checkup, LIMITED, "process",
            "%d has no XLA in it, so only its scheduling can be recorded (`jitscope ps` lists the "
            "JAX processes)",
            pid);
    } else {
        g_autofree char *python = cpython_version(&inspection->python);

        add(checkup, FINE, "process", "%d runs jaxlib %s on Python %s", pid,
            inspection->jaxlib_version, python ? python : "of an unknown version");
        check_probes(checkup, inspection);
        check_readers(checkup, pid, inspection);
        if (can_record)
            check_samples(checkup, pid);
    }
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        {"pid", required_argument, NULL, 'p'}, {"json", no_argument, NULL, 'j'}, HELP_OPTION, {0}};
    g_autoptr(GError) error = NULL;
    pid_t pid = 0;
    bool json = false;

    for (int option;
         (option = cli_next_option(&doctor_command, argc, argv, ":p:h", options)) != -1;) {
        if (option == 'j')
            json = true;
        else if (!cli_parse_pid(optarg, &pid, &error))
            return cli_usage(&doctor_command, "%s", error->message);
    }
    if (optind < argc)
        return cli_usage(&doctor_command, "doctor takes no arguments; give a process with -p");

    g_autoptr(Table) table = table_new("CHECK,RESULT,DETAIL");
    json_object *document = json ? json_document() : NULL;
    struct checkup checkup = {table, json ? json_put_array(document, "checks") : NULL, false};

    check_machine(&checkup);
    if (pid)
        check_process(&checkup, pid);
    if (json)
        json_print(document);
    else
        table_print(table, stdout);
    return checkup.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command_info doctor_command = {
    .name = "doctor",
    .summary = "Check what this machine and a job allow, and say how to mend it",
    .help = "Usage: jitscope doctor [-p PID] [--json]\n\n"
            "Checks that this machine can record and, with -p, what can be recorded in a job.\n"
            "For that it reads one of the job's modules, and records the job for a second.\n"
            "Exits with 1 if a check fails.\n\n"
            "Examples:\n"
            "  sudo jitscope doctor\n"
            "  sudo jitscope doctor -p 4242\n",
    .run = run,
    .privileges = PRIVILEGES_FOR_PROBING,
};
