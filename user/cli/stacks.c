#include <string.h>

#include "analysis/standings.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/glance.h"
#include "cli/target_options.h"
#include "findings/stuck_ranks.h"
#include "replay/replay.h"

#define ROUNDS 4
#define ROUND_US 25000
#define HERTZ 499
#define SECOND_LOOK_US (STANDINGS_LEAST_NS / 1000 * 5 / 4)

struct sighting {
    const struct stack *stack;
    enum wait_reason reason;
    const struct op *op;
    bool is_running;
    bool is_executing;
};

/* A thread on a CPU has only samples, and one off it only snapshots. */
struct collector {
    struct sink sink;
    GHashTable *sightings; /* by thread */
};

static void keep(struct sink *sink, const struct thread *thread, struct sighting sighting)
{
    GHashTable *sightings = ((struct collector *)sink)->sightings;
    const struct sighting *earlier = g_hash_table_lookup(sightings, thread);

    if (!earlier || !earlier->op || sighting.op)
        g_hash_table_insert(sightings, (void *)thread, g_memdup2(&sighting, sizeof(sighting)));
}

static void on_resting(struct sink *sink, const struct resting_stack *resting)
{
    keep(sink, resting->thread,
         (struct sighting){resting->stack, resting->reason, resting->op, false,
                           resting->is_executing});
}

static void on_sample(struct sink *sink, const struct sample *sample)
{
    keep(sink, sample->thread,
         (struct sighting){sample->stack, .op = sample->inferred ? NULL : sample->op,
                           .is_running = true});
}

static const char *kind_of(const struct frame *frame)
{
    return frame_is_python(frame) ? "python" : frame->kind == FRAME_KERNEL ? "kernel" : "native";
}

static void put_thread(json_object *object, const struct thread *thread,
                       const struct sighting *seen)
{
    json_put_count(object, "pid", thread->process->pid);
    json_put_known(object, "rank", thread->process->rank.index, thread->process->rank.count);
    json_put_count(object, "tid", thread->tid);
    json_put_text(object, "name", thread->name);
    json_put_text(object, "state",
                  !seen              ? NULL
                  : seen->is_running ? "running"
                                     : wait_reason_name(seen->reason, false));

    json_object *frames = json_put_array(object, "frames");
    for (const struct stack *at = seen ? seen->stack : NULL; at; at = at->parent) {
        json_object *frame = json_append_object(frames);

        json_put_text(frame, "kind", kind_of(at->frame));
        json_put_filled(frame, "function", at->frame->name);
        json_put_filled(frame, "file", at->frame->file);
        json_put_known(frame, "line", at->frame->line, at->frame->line);
    }
}

static void put_execution(json_object *object, const struct thread *thread, const struct op *op)
{
    g_autofree char *scope = op ? scope_path(op->scope) : NULL;

    json_put_count(object, "pid", thread->process->pid);
    json_put_count(object, "tid", thread->tid);
    json_put_text(object, "module", op ? op->module : NULL);
    json_put_text(object, "op", op ? op->name : NULL);
    json_put_text(object, "scope", scope);
    json_put_text(object, "source",
                  op && op->sources->len ? ((struct source *)op->sources->pdata[0])->name : NULL);
}

G_GNUC_PRINTF(1, 2)
static void print_line(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);

    g_autofree char *safe = text_for_terminal(text);
    puts(safe);
}

static void print_execution(const struct thread *thread, const struct op *op)
{
    g_autofree char *scope = op ? scope_label(op->scope) : NULL;

    if (op)
        print_line("%s%s: thread %u is in the op %s, of %s%s%s",
                   op->eager ? "Running" : "Unfinished execution of ", op->eager ? "" : op->module,
                   thread->tid, op->name, scope, op->sources->len ? ", at " : "",
                   op->sources->len ? ((struct source *)op->sources->pdata[0])->name : "");
    else
        print_line("Unfinished execution: thread %u is in it, but in no op that can be named",
                   thread->tid);
}

/* The first frames of the kernel's are the scheduler's own. */
static void print_frames(const struct stack *stack)
{
    for (; stack; stack = stack->parent) {
        const struct frame *frame = stack->frame;

        if (frame_is_python(frame))
            print_line("    %s (%s:%u)", *frame->name ? frame->name : frame->label, frame->file,
                       frame->line);
        else if (!*frame->name && stack->parent && stack->parent->frame == frame)
            continue;
        else if (!*frame->name)
            print_line("      %s", frame->label);
        else if (frame->kind != FRAME_KERNEL || !strstr(frame->name, "schedule"))
            print_line("      %.160s [%s]", frame->label, frame->file);
    }
}

static bool look_alike(const struct sighting *a, const struct sighting *b)
{
    return a && b && a->stack == b->stack && a->reason == b->reason &&
           a->is_running == b->is_running;
}

static bool are_peers(const struct process *a, const struct process *b)
{
    return a == b || (a->rank.count && b->rank.count && a->rank.job == b->rank.job);
}

/* A pool's threads are shown once, and so is a stack that several ranks have. */
static void print_threads(const GPtrArray *threads, GHashTable *sightings)
{
    g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);

    for (size_t i = 0; i < threads->len; i++) {
        const struct thread *thread = threads->pdata[i];
        const struct sighting *seen = g_hash_table_lookup(sightings, thread);
        g_autoptr(GString) others = g_string_new(NULL);
        g_autoptr(GString) ranks = g_string_new(NULL);
        g_autoptr(GHashTable) peers = g_hash_table_new(NULL, NULL);

        if (!thread->process || g_hash_table_contains(done, thread))
            continue;
        for (size_t k = i + 1; k < threads->len; k++) {
            const struct thread *other = threads->pdata[k];

            if (!other->process || !are_peers(thread->process, other->process) ||
                !look_alike(seen, g_hash_table_lookup(sightings, other)) ||
                !g_hash_table_add(done, (void *)other))
                continue;
            if (other->process == thread->process)
                g_string_append_printf(others, ", %u", other->tid);
            else if (g_hash_table_add(peers, other->process))
                g_string_append_printf(ranks, "%s%u", ranks->len ? ", " : "",
                                       other->process->rank.index);
        }
        putchar('\n');
        print_line("Process %u, thread%s %u%s (%s): %s%s", thread->process->pid,
                   others->len ? "s" : "", thread->tid, others->str, thread->name,
                   !seen              ? "did not hold still to be read"
                   : seen->is_running ? "running"
                                      : "waiting for ",
                   seen && !seen->is_running ? wait_reason_name(seen->reason, true) : "");
        if (ranks->len)
            print_line("  That is rank %u. The same in rank%s %s.", thread->process->rank.index,
                       plural(g_hash_table_size(peers)), ranks->str);
        print_frames(seen ? seen->stack : NULL);
    }
}

static void print_stuck_ranks(const GPtrArray *ranks, json_object *array)
{
    for (guint first = 0, end; first < ranks->len; first = end) {
        end = ranks_end_of_job(ranks, first);

        struct rank_row **job = (struct rank_row **)ranks->pdata + first;
        g_autofree char *text = stuck_ranks_describe_mismatch(job, end - first);

        if (!text)
            text = stuck_ranks_describe(job, end - first);
        if (text && array)
            json_append_text(array, text);
        else if (text)
            print_line("%s", text);
    }
}

static void print(const struct timeline *timeline, GHashTable *sightings, json_object *document)
{
    json_object *threads = document ? json_put_array(document, "threads") : NULL;
    json_object *executions = document ? json_put_array(document, "executions") : NULL;
    bool has_execution = false;

    for (size_t i = 0; i < timeline->threads->len; i++) {
        const struct thread *thread = timeline->threads->pdata[i];
        const struct sighting *seen = g_hash_table_lookup(sightings, thread);
        bool executes = seen && (seen->op || seen->is_executing);

        if (!thread->process)
            continue;
        has_execution |= executes;
        if (document)
            put_thread(json_append_object(threads), thread, seen);
        if (executes && document)
            put_execution(json_append_object(executions), thread, seen->op);
        else if (executes)
            print_execution(thread, seen->op);
    }
    if (document) {
        json_print(document);
        return;
    }
    if (!has_execution)
        puts("No thread is in an execution on the CPU.");
    print_threads(timeline->threads, sightings);
}

static void take_stacks(struct recorder *recorder)
{
    for (int round = 0; round < ROUNDS; round++) {
        recorder_take_stacks(recorder);
        g_usleep(ROUND_US);
    }
}

static void take_stacks_later(struct recorder *recorder)
{
    g_usleep(SECOND_LOOK_US);
    take_stacks(recorder);
}

struct look {
    struct timeline *timeline;
    GHashTable *sightings;
    GPtrArray *ranks;
};

static void clear_look(struct look *look)
{
    g_clear_pointer(&look->ranks, g_ptr_array_unref);
    g_clear_pointer(&look->sightings, g_hash_table_unref);
    g_clear_pointer(&look->timeline, timeline_free);
}

static bool take_look(struct look *look, const struct recorder_options *options,
                      void (*take)(struct recorder *recorder), GError **error)
{
    g_autoptr(Tally) tally = tally_new();

    clear_look(look);
    look->sightings = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    look->ranks = ranks_new();

    struct collector collector = {{.resting = on_resting, .sample = on_sample}, look->sightings};
    look->timeline =
        glance(options, take, (struct sink *[]){&collector.sink, &tally->sink, NULL}, error);
    if (!look->timeline)
        return false;
    ranks_collect(look->ranks, look->timeline, tally, false);
    ranks_match(look->ranks);
    return true;
}

/* NCCL's counters have no times, so only a longer look tells a hang from a rank that is a little
 * ahead. */
static bool needs_second_look(const struct look *look)
{
    EACH (const struct rank_row, rank, look->ranks)
        if (rank->may_wait && !rank->is_in_collective && !rank->odd_call)
            return true;
    return false;
}

static int run(int argc, char **argv)
{
    static const struct option known[] = {
        {"pid", required_argument, NULL, 'p'}, {"json", no_argument, NULL, 'j'}, HELP_OPTION, {0}};
    g_autoptr(GError) error = NULL;
    __attribute__((cleanup(clear_look))) struct look look = {0};
    g_auto(RecorderOptions) options;
    bool json = false;

    target_options_init(&options);
    options.governor = (struct governor_options){DEFAULT_OVERHEAD, .hertz = HERTZ};
    options.stacks_only = true;
    for (int option;
         (option = cli_next_option(&stacks_command, argc, argv, ":p:h", known)) != -1;) {
        json |= option == 'j';
        if (option == 'p' && !target_options_take(&options, option, &error))
            return cli_usage(&stacks_command, "%s", error->message);
    }
    if (optind < argc || options.selection.pids->len == 0)
        return cli_usage(&stacks_command, "stacks needs a process, as -p PID");

    if (!take_look(&look, &options, take_stacks, &error) ||
        (needs_second_look(&look) && !take_look(&look, &options, take_stacks_later, &error)))
        return cli_fail(error);

    json_object *document = json ? json_document() : NULL;
    print_stuck_ranks(look.ranks, json ? json_put_array(document, "collectives") : NULL);
    print(look.timeline, look.sightings, document);
    return EXIT_SUCCESS;
}

const struct command_info stacks_command = {
    .name = "stacks",
    .summary = "Say what each thread of a job is doing or waiting for, now",
    .help =
        "Usage: jitscope stacks -p PID[,PID...] [--json]\n\n"
        "Prints any unfinished execution, and the stack of every thread of the process and its\n"
        "children, the innermost frame first. It neither stops nor wakes them. Needs root.\n\n"
        "Example:\n"
        "  sudo jitscope stacks -p 4242\n",
    .run = run,
    .privileges = PRIVILEGES_FOR_PROBING,
};
