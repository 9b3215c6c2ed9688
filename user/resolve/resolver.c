#include "resolve/resolver.h"

#include "base/clock.h"
#include "frameworks/xla/attribution.h"
#include "frameworks/xla/compiles.h"
#include "frameworks/xla/inference.h"
#include "frameworks/xla/op_names.h"
#include "frameworks/xla/op_runs.h"
#include "resolve/helper_messages.h"
#include "resolve/samples.h"
#include "resolve/translate.h"

/* A sample that takes longer than this has met functions for the first time. */
#define READING_THRESHOLD_NS 200000

struct resolver {
    struct resolver_context context;
    struct translator translator;
    struct samples *samples;
    GHashTable *processes;
    GHashTable *helpers; /* by pid; their last messages come after their process has gone */
    struct resolver_costs costs;
    uint64_t lost_stacks;
    uint64_t swept_at;
};

struct process_counts *process_counts_new(void)
{
    struct process_counts *counts = g_atomic_rc_box_new0(struct process_counts);

    counts->leases = g_ptr_array_new();
    return counts;
}

static void clear_counts(void *counts)
{
    g_ptr_array_unref(((struct process_counts *)counts)->leases);
}

void process_counts_release(struct process_counts *counts)
{
    g_atomic_rc_box_release_full(counts, clear_counts);
}

struct resolver *resolver_new(const struct loader *loader, struct record_output *output,
                              const GPtrArray *native_probes)
{
    struct resolver *resolver = g_new0(struct resolver, 1);

    resolver->context = (struct resolver_context){loader, definitions_new(output),
                                                  image_cache_new(), &resolver->costs};
    resolver->translator =
        (struct translator){resolver->context.definitions, native_probes, g_string_new(NULL)};
    resolver->samples = samples_new();
    resolver->helpers = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)helper_reader_free);
    resolver->processes =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)resolved_process_free);
    return resolver;
}

void resolver_free(struct resolver *resolver)
{
    if (!resolver)
        return;
    g_hash_table_unref(resolver->processes);
    g_hash_table_unref(resolver->helpers);
    samples_free(resolver->samples);
    g_string_free(resolver->translator.text, true);
    image_cache_free(resolver->context.images);
    definitions_free(resolver->context.definitions);
    g_free(resolver);
}

static struct resolved_process *find_process(const struct resolver *resolver, uint64_t pid,
                                             uint64_t now)
{
    struct resolved_process *process =
        g_hash_table_lookup(resolver->processes, GSIZE_TO_POINTER(pid));

    if (process)
        process->now = now;
    return process;
}

static struct resolved_process *get_process(struct resolver *resolver, uint64_t pid, uint64_t now)
{
    if (!find_process(resolver, pid, now))
        g_hash_table_insert(resolver->processes, GSIZE_TO_POINTER(pid),
                            resolved_process_new(&resolver->context, (pid_t)pid));
    return find_process(resolver, pid, now);
}

void resolver_prepare(struct resolver *resolver, const GArray *pids)
{
    samples_prepare(resolver->samples);
    for (size_t i = 0; pids && i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        struct resolved_process *process = get_process(resolver, (uint64_t)pid, 0);
        g_autoptr(GPtrArray) mappings = maps_read(pid, NULL);
        const struct mapping *jaxlib = mappings ? jaxlib_find_mapping(mappings) : NULL;
        uint64_t address = jaxlib ? jaxlib->start : 0;

        resolved_process_read_code(process);

        struct image *image = code_map_find(process->code, &address);
        if (image)
            image_prepare(image);
    }
}

void resolver_learn(struct resolver *resolver, pid_t pid, uint64_t time,
                    const struct runtime_facts *facts)
{
    if (!process_has_exited(pid))
        resolved_process_learn(get_process(resolver, (uint64_t)pid, time), facts);
}

void resolver_helper(struct resolver *resolver, pid_t pid, uint64_t time, const uint8_t *messages,
                     size_t size)
{
    struct helper_reader *reader = g_hash_table_lookup(resolver->helpers, GINT_TO_POINTER(pid));

    if (size == 0) {
        g_hash_table_remove(resolver->helpers, GINT_TO_POINTER(pid));
        return;
    }
    if (!reader)
        g_hash_table_insert(resolver->helpers, GINT_TO_POINTER(pid),
                            reader = helper_reader_new(resolver->context.definitions, pid));

    uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
    helper_reader_take(reader, messages, size, time);
    resolver->costs.reading_ns += clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
}

const struct resolver_costs *resolver_costs(const struct resolver *resolver)
{
    return &resolver->costs;
}

static void for_each_process(struct resolver *resolver, uint64_t now,
                             void (*action)(struct resolved_process *))
{
    GHashTableIter iterator;
    void *process;

    g_hash_table_iter_init(&iterator, resolver->processes);
    while (g_hash_table_iter_next(&iterator, NULL, &process)) {
        ((struct resolved_process *)process)->now = now;
        action(process);
    }
}

static void forget_tasks(struct resolved_process *process)
{
    attribution_forget_tasks(process->attribution);
}

static void take_stack(struct resolver *resolver, const struct stack_event *event)
{
    struct resolved_process *process = get_process(resolver, event->header.pid, event->header.time);

    if (event->lost_before != resolver->lost_stacks)
        for_each_process(resolver, event->header.time, forget_tasks);
    resolver->lost_stacks = event->lost_before;
    if (event->header.type == EVENT_TASK) {
        samples_take_task(resolver->samples, process, event);
        return;
    }

    uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID) - resolver->costs.reading_ns;
    samples_take(resolver->samples, process, event);

    uint64_t spent = clock_read(CLOCK_THREAD_CPUTIME_ID) - resolver->costs.reading_ns - began;
    if (spent > READING_THRESHOLD_NS)
        resolver->costs.reading_ns += spent;
    else
        resolver->costs.sample_ns += spent;
}

static void note_running(struct resolved_process *process, const struct probe_event *execution)
{
    char name[MAX_NAME_SIZE];

    *(char *)mempcpy(name, execution->name, MIN(execution->name_size, sizeof(name) - 1)) = '\0';
    op_names_check_module(process, execution->module, name, execution->only_copies);
    inference_see_module(process->inference, g_str_hash(name), process->now);
}

static void take_probe(struct resolver *resolver, const struct probe_event *event)
{
    struct resolved_process *process = get_process(resolver, event->header.pid, event->header.time);
    uint32_t callers = 0;
    uint32_t program = 0;

    if (process->facts.counts)
        process->facts.counts->launches +=
            event->kind == SPAN_EXECUTION || event->kind == SPAN_DRIVER;
    switch (event->action) {
    case ACTION_MODULE_FREE:
        if (event->group == GROUP_GPU_LAUNCH)
            g_hash_table_remove_all(process->gpu_programs);
        else
            resolved_process_module_freed(process, (uint32_t)event->key);
        return;
    case ACTION_JIT_CHANGE:
        resolved_process_jit_changed(process, event->key);
        return;
    case ACTION_RESERVE:
    case ACTION_RELEASE:
        definitions_write(resolver->context.definitions,
                          &(struct record){RECORD_RESERVATION, event->header.time,
                                           .reservation = {event->header.pid, event->header.tid,
                                                           event->key, event->module}});
        return;
    case ACTION_COMPILE:
        compiles_take(process, (const struct compile_event *)event);
        return;
    case ACTION_DISPATCH:
        callers = samples_python_stack(process, &((const struct dispatch_event *)event)->callers);
        break;
    case ACTION_EXECUTION:
        note_running(process, event);
        break;
    case ACTION_GPU_EXECUTION:
        program = resolved_process_gpu_program(process, event->module);
        break;
    case ACTION_END:
        if (event->kind == SPAN_EXECUTION)
            op_runs_end_execution(process, event->header.tid);
        if (event->kind == SPAN_COMPILE) {
            compiles_end(process, event->header.tid);
            op_names_module_made(process->op_names);
        }
        break;
    default:
        break;
    }
    translate_probe(&resolver->translator, event, callers, program);
}

static void drop_process(struct resolver *resolver, const struct event_header *event)
{
    struct resolved_process *process = find_process(resolver, event->pid, event->time);

    if (process)
        op_runs_cut(process);
    g_hash_table_remove(resolver->processes, GSIZE_TO_POINTER(event->pid));
}

static void take_thread(struct resolver *resolver, const struct thread_event *event)
{
    const struct event_header *header = &event->header;
    bool forked = header->type == EVENT_FORK && header->pid == header->tid;
    const struct resolved_process *parent =
        forked ? find_process(resolver, event->parent, header->time) : NULL;

    if (forked || header->type == EVENT_EXEC || event->last)
        drop_process(resolver, header);
    if (header->type == EVENT_EXIT)
        samples_forget_thread(resolver->samples, header->tid);
    if (parent)
        resolved_process_learn(get_process(resolver, header->pid, header->time),
                               &(struct runtime_facts){.python = parent->facts.python});
}

void resolver_event(struct resolver *resolver, const struct event_header *event, size_t size)
{
    switch (event->type) {
    case EVENT_PROBE:
        take_probe(resolver, (const struct probe_event *)event);
        return;
    case EVENT_SAMPLE:
    case EVENT_TASK:
        take_stack(resolver, (const struct stack_event *)event);
        return;
    case EVENT_WAIT:
        samples_take_wait(resolver->samples, get_process(resolver, event->pid, event->time),
                          (const struct stack_event *)event);
        return;
    case EVENT_OP:
        op_runs_take(get_process(resolver, event->pid, event->time),
                     (const struct op_event *)event);
        return;
    case EVENT_FORK:
    case EVENT_EXEC:
    case EVENT_EXIT:
        take_thread(resolver, (const struct thread_event *)event);
        break;
    default:
        break;
    }
    translate_event(&resolver->translator, event, size);
}

void resolver_record(struct resolver *resolver, const struct record *record)
{
    struct resolved_process *process =
        record->type == RECORD_WINDOW ? find_process(resolver, record->window.pid, record->time)
                                      : NULL;

    if (process && record->window.group == GROUP_TASK) {
        forget_tasks(process);
        inference_set_paused(process->inference, record->window.state == WINDOW_PAUSED,
                             record->time);
    }
    if (process && record->window.group == GROUP_GPU_LAUNCH)
        g_hash_table_remove_all(process->gpu_programs);
    if (process && record->window.group == GROUP_OP)
        op_runs_cut(process);
    if (record->type == RECORD_LOSS || record->type == RECORD_STOP)
        for_each_process(resolver, record->time,
                         record->type == RECORD_LOSS ? resolved_process_forget : op_runs_cut);
    if (record->type == RECORD_PROCESS_EXIT)
        g_hash_table_remove(resolver->processes, GSIZE_TO_POINTER(record->exit.pid));
    if (record->time > resolver->swept_at + SWEEP_INTERVAL) {
        image_cache_sweep(resolver->context.images);
        resolver->swept_at = record->time;
    }
    if (record->type == RECORD_NOTICE)
        definitions_write_notice(resolver->context.definitions, record);
    else
        definitions_write(resolver->context.definitions, record);
}
