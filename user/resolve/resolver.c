#include "resolve/resolver.h"

#include "base/clock.h"
#include "resolve/attribution.h"
#include "resolve/compiles.h"
#include "resolve/helper_messages.h"
#include "resolve/inference.h"
#include "resolve/op_names.h"
#include "resolve/op_runs.h"
#include "resolve/samples.h"
#include "resolve/translate.h"

/* A sample that takes longer than this has met functions for the first time. */
#define READING_THRESHOLD_NS 200000

struct resolver {
    struct resolver_context context;
    struct translator translator;
    struct samples *samples;
    GHashTable *subjects;
    GHashTable *helpers; /* by pid; their last messages come after their process has gone */
    struct resolver_costs costs;
    uint64_t lost_stacks;
    uint64_t swept_at;
};

struct census *census_new(void)
{
    struct census *census = g_atomic_rc_box_new0(struct census);

    census->leases = g_ptr_array_new();
    return census;
}

static void clear_census(void *census)
{
    g_ptr_array_unref(((struct census *)census)->leases);
}

void census_release(struct census *census)
{
    g_atomic_rc_box_release_full(census, clear_census);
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
    resolver->subjects = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)subject_free);
    return resolver;
}

void resolver_free(struct resolver *resolver)
{
    if (!resolver)
        return;
    g_hash_table_unref(resolver->subjects);
    g_hash_table_unref(resolver->helpers);
    samples_free(resolver->samples);
    g_string_free(resolver->translator.text, true);
    image_cache_free(resolver->context.images);
    definitions_free(resolver->context.definitions);
    g_free(resolver);
}

static struct subject *find_subject(const struct resolver *resolver, uint64_t pid, uint64_t now)
{
    struct subject *subject = g_hash_table_lookup(resolver->subjects, GSIZE_TO_POINTER(pid));

    if (subject)
        subject->now = now;
    return subject;
}

static struct subject *get_subject(struct resolver *resolver, uint64_t pid, uint64_t now)
{
    if (!find_subject(resolver, pid, now))
        g_hash_table_insert(resolver->subjects, GSIZE_TO_POINTER(pid),
                            subject_new(&resolver->context, (pid_t)pid));
    return find_subject(resolver, pid, now);
}

void resolver_prepare(struct resolver *resolver, const GArray *pids)
{
    samples_prepare(resolver->samples);
    for (size_t i = 0; pids && i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        struct subject *subject = get_subject(resolver, (uint64_t)pid, 0);
        g_autoptr(GPtrArray) mappings = maps_read(pid, NULL);
        const struct mapping *jaxlib = mappings ? jaxlib_find_mapping(mappings) : NULL;
        uint64_t address = jaxlib ? jaxlib->start : 0;

        subject_read_code(subject);

        struct image *image = code_map_find(subject->code, &address);
        if (image)
            image_prepare(image);
    }
}

void resolver_learn(struct resolver *resolver, pid_t pid, uint64_t time,
                    const struct runtime_facts *facts)
{
    if (!process_has_exited(pid))
        subject_learn(get_subject(resolver, (uint64_t)pid, time), facts);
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

static void for_each_subject(struct resolver *resolver, uint64_t now,
                             void (*action)(struct subject *))
{
    GHashTableIter iterator;
    void *subject;

    g_hash_table_iter_init(&iterator, resolver->subjects);
    while (g_hash_table_iter_next(&iterator, NULL, &subject)) {
        ((struct subject *)subject)->now = now;
        action(subject);
    }
}

static void forget_tasks(struct subject *subject)
{
    attribution_forget_tasks(subject->attribution);
}

static void take_stack(struct resolver *resolver, const struct stack_event *event)
{
    struct subject *subject = get_subject(resolver, event->header.pid, event->header.time);

    if (event->lost_before != resolver->lost_stacks)
        for_each_subject(resolver, event->header.time, forget_tasks);
    resolver->lost_stacks = event->lost_before;
    if (event->header.type == EVENT_TASK) {
        samples_take_task(resolver->samples, subject, event);
        return;
    }

    uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID) - resolver->costs.reading_ns;
    samples_take(resolver->samples, subject, event);

    uint64_t spent = clock_read(CLOCK_THREAD_CPUTIME_ID) - resolver->costs.reading_ns - began;
    if (spent > READING_THRESHOLD_NS)
        resolver->costs.reading_ns += spent;
    else
        resolver->costs.sample_ns += spent;
}

static void note_running(struct subject *subject, const struct probe_event *execution)
{
    char name[MAX_NAME_SIZE];

    *(char *)mempcpy(name, execution->name, MIN(execution->name_size, sizeof(name) - 1)) = '\0';
    op_names_check_module(subject, execution->module, name, execution->only_copies);
    inference_see_module(subject->inference, g_str_hash(name), subject->now);
}

static void take_probe(struct resolver *resolver, const struct probe_event *event)
{
    struct subject *subject = get_subject(resolver, event->header.pid, event->header.time);
    uint32_t callers = 0;
    uint32_t program = 0;

    if (subject->facts.census)
        subject->facts.census->launches +=
            event->kind == SPAN_EXECUTION || event->kind == SPAN_DRIVER;
    switch (event->action) {
    case ACTION_MODULE_FREE:
        if (event->group == GROUP_GPU_LAUNCH)
            g_hash_table_remove_all(subject->gpu_programs);
        else
            subject_module_freed(subject, (uint32_t)event->key);
        return;
    case ACTION_JIT_CHANGE:
        subject_jit_changed(subject, event->key);
        return;
    case ACTION_RESERVE:
    case ACTION_RELEASE:
        definitions_write(resolver->context.definitions,
                          &(struct record){RECORD_RESERVATION, event->header.time,
                                           .reservation = {event->header.pid, event->header.tid,
                                                           event->key, event->module}});
        return;
    case ACTION_COMPILE:
        compiles_take(subject, (const struct compile_event *)event);
        return;
    case ACTION_DISPATCH:
        callers = samples_python_stack(subject, &((const struct dispatch_event *)event)->callers);
        break;
    case ACTION_EXECUTION:
        note_running(subject, event);
        break;
    case ACTION_GPU_EXECUTION:
        program = subject_gpu_program(subject, event->module);
        break;
    case ACTION_END:
        if (event->kind == SPAN_EXECUTION)
            op_runs_end_execution(subject, event->header.tid);
        if (event->kind == SPAN_COMPILE) {
            compiles_end(subject, event->header.tid);
            op_names_module_made(subject->op_names);
        }
        break;
    default:
        break;
    }
    translate_probe(&resolver->translator, event, callers, program);
}

static void drop_subject(struct resolver *resolver, const struct event_header *event)
{
    struct subject *subject = find_subject(resolver, event->pid, event->time);

    if (subject)
        op_runs_cut(subject);
    g_hash_table_remove(resolver->subjects, GSIZE_TO_POINTER(event->pid));
}

static void take_task(struct resolver *resolver, const struct task_event *event)
{
    const struct event_header *header = &event->header;
    bool forked = header->type == EVENT_FORK && header->pid == header->tid;
    const struct subject *parent =
        forked ? find_subject(resolver, event->parent, header->time) : NULL;

    if (forked || header->type == EVENT_EXEC || event->last)
        drop_subject(resolver, header);
    if (header->type == EVENT_EXIT)
        samples_forget_thread(resolver->samples, header->tid);
    if (parent)
        subject_learn(get_subject(resolver, header->pid, header->time),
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
        samples_take_wait(resolver->samples, get_subject(resolver, event->pid, event->time),
                          (const struct stack_event *)event);
        return;
    case EVENT_OP:
        op_runs_take(get_subject(resolver, event->pid, event->time),
                     (const struct op_event *)event);
        return;
    case EVENT_FORK:
    case EVENT_EXEC:
    case EVENT_EXIT:
        take_task(resolver, (const struct task_event *)event);
        break;
    default:
        break;
    }
    translate_event(&resolver->translator, event, size);
}

void resolver_record(struct resolver *resolver, const struct record *record)
{
    struct subject *subject = record->type == RECORD_WINDOW
                                  ? find_subject(resolver, record->window.pid, record->time)
                                  : NULL;

    if (subject && record->window.group == GROUP_TASK) {
        forget_tasks(subject);
        inference_set_paused(subject->inference, record->window.state == WINDOW_PAUSED,
                             record->time);
    }
    if (subject && record->window.group == GROUP_GPU_LAUNCH)
        g_hash_table_remove_all(subject->gpu_programs);
    if (subject && record->window.group == GROUP_OP)
        op_runs_cut(subject);
    if (record->type == RECORD_LOSS || record->type == RECORD_STOP)
        for_each_subject(resolver, record->time,
                         record->type == RECORD_LOSS ? subject_forget : op_runs_cut);
    if (record->type == RECORD_PROCESS_EXIT)
        g_hash_table_remove(resolver->subjects, GSIZE_TO_POINTER(record->exit.pid));
    if (record->time > resolver->swept_at + SWEEP_INTERVAL) {
        image_cache_sweep(resolver->context.images);
        resolver->swept_at = record->time;
    }
    if (record->type == RECORD_NOTICE)
        define_notice(resolver->context.definitions, "%s", record_string(record, 0));
    else
        definitions_write(resolver->context.definitions, record);
}
