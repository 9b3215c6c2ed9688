#include "resolve/resolver.h"

#include "base/clock.h"
#include "kernel/native_probe.h"
#include "resolve/helper_messages.h"
#include "resolve/kept_pages.h"
#include "resolve/samples.h"
#include "resolve/translate.h"

/* A sample that takes longer than this has met functions for the first time. The budget pays for
 * that, but later samples are not expected to cost as much. */
#define READING_THRESHOLD_NS 50000
#define TIMED_ONE_IN 5 /* reading that clock is a system call */

struct resolver {
    struct job_context context;
    const GPtrArray *native_probes;
    struct native_stack native;
    struct samples *samples;
    GHashTable *helpers;    /* by pid; their last messages come after their process has gone */
    GHashTable *kept_pages; /* by pid */
    struct resolver_costs costs;
    uint64_t lost_stacks;
    uint64_t samples_taken;
    uint64_t swept_at;
    uint64_t stopped_at;
};

struct resolver *resolver_new(const struct loader *loader, struct mapping_log *mappings,
                              struct record_output *output, const GPtrArray *native_probes)
{
    struct resolver *resolver = g_new0(struct resolver, 1);

    resolver->context =
        (struct job_context){loader,           definitions_new(output), image_cache_new(),
                             &resolver->costs, &resolver->native,       mappings};
    resolver->native_probes = native_probes;
    resolver->samples = samples_new();
    resolver->helpers = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)helper_reader_free);
    resolver->kept_pages = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)kept_pages_free);
    resolver->context.jobs = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)job_free);
    return resolver;
}

void resolver_free(struct resolver *resolver)
{
    if (!resolver)
        return;
    g_hash_table_unref(resolver->context.jobs);
    g_hash_table_unref(resolver->helpers);
    g_hash_table_unref(resolver->kept_pages);
    samples_free(resolver->samples);
    image_cache_free(resolver->context.images);
    definitions_free(resolver->context.definitions);
    g_free(resolver);
}

static struct job *find_job(const struct resolver *resolver, uint64_t pid, uint64_t now)
{
    struct job *job = g_hash_table_lookup(resolver->context.jobs, GSIZE_TO_POINTER(pid));

    if (job)
        job_advance(job, now);
    return job;
}

/* `program` is that of the target, or 0. A later one than the job's means that an exec, or an exit
 * and a fork, was lost. */
static struct job *get_job(struct resolver *resolver, uint64_t pid, uint64_t program, uint64_t now)
{
    struct job *job = find_job(resolver, pid, now);

    if (!job || (job->program && job->program < program)) {
        if (job)
            job_take_change(job, JOB_ENDS);
        job = job_new(&resolver->context, (pid_t)pid);
        job->program = program ? 0 : now;
        job->now = now;
        g_hash_table_insert(resolver->context.jobs, GSIZE_TO_POINTER(pid), job);
    }
    job->program = job->program ? job->program : program;
    return job;
}

void resolver_prepare(struct resolver *resolver, const GArray *pids)
{
    for (size_t i = 0; pids && i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        struct job *job = get_job(resolver, (uint64_t)pid, 0, 0);
        g_autoptr(GPtrArray) mappings = maps_read(pid, NULL);
        const struct mapping *library = mappings ? frameworks_find_mapping(mappings) : NULL;
        uint64_t address = library ? library->start : 0;

        job_read_code(job);

        struct image *image = code_map_find(job->code, &address);
        if (image)
            image_prepare(image, code_map_quota(job->code));
    }
}

void resolver_learn(struct resolver *resolver, pid_t pid, uint64_t time, const struct facts *facts)
{
    const struct job *known = find_job(resolver, (uint64_t)pid, time);

    /* The frameworks point into the facts of the program that they were attached to. */
    if (known && known->facts.counts && known->facts.counts != facts->counts)
        g_hash_table_remove(resolver->context.jobs, GINT_TO_POINTER(pid));
    if (!process_has_exited(pid))
        job_take_facts(get_job(resolver, (uint64_t)pid, facts->counts->program, time), facts);
}

void resolver_helper(struct resolver *resolver, pid_t pid, uint64_t time, const uint8_t *messages,
                     size_t size)
{
    struct helper_reader *reader = g_hash_table_lookup(resolver->helpers, GINT_TO_POINTER(pid));

    if (size == 0) {
        if (reader)
            helper_reader_finish(reader);
        g_hash_table_remove(resolver->helpers, GINT_TO_POINTER(pid));
        return;
    }
    if (!reader)
        g_hash_table_insert(resolver->helpers, GINT_TO_POINTER(pid),
                            reader = helper_reader_new(resolver->context.definitions, pid));

    uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
    helper_reader_take(reader, messages, size, time);
    resolver->costs.helper_ns += clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
}

void resolver_memory(struct resolver *resolver, uint64_t time, struct memory_snapshot *snapshot)
{
    const struct job *job =
        g_hash_table_lookup(resolver->context.jobs, GINT_TO_POINTER(snapshot->pid));

    /* One that was read before an exit must not bring its process back. */
    if (!job)
        return;

    struct kept_pages *kept =
        g_hash_table_lookup(resolver->kept_pages, GINT_TO_POINTER(snapshot->pid));
    if (kept && snapshot->part == MEMORY_PAGES)
        kept_pages_list(kept, snapshot);
    memory_snapshot_write(snapshot, resolver->context.definitions,
                          resolver->stopped_at ? resolver->stopped_at : time);
}

const struct resolver_costs *resolver_costs(const struct resolver *resolver)
{
    return &resolver->costs;
}

static void change_all(struct resolver *resolver, uint64_t now, enum job_change change)
{
    GHashTableIter iterator;
    struct job *job;

    g_hash_table_iter_init(&iterator, resolver->context.jobs);
    while (g_hash_table_iter_next(&iterator, NULL, (void **)&job)) {
        job->now = now;
        job_take_change(job, change);
    }
}

static void note_lost_stacks(struct resolver *resolver, const struct stack_event *event)
{
    if (event->lost_before != resolver->lost_stacks)
        change_all(resolver, event->header.time, JOB_LOST_STACKS);
    resolver->lost_stacks = event->lost_before;
}

static void take_sample(struct resolver *resolver, struct job *job, const struct stack_event *event)
{
    if (resolver->samples_taken++ % TIMED_ONE_IN != 0) {
        samples_take(resolver->samples, job, event);
        return;
    }

    uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID) - resolver->costs.reading_ns;
    samples_take(resolver->samples, job, event);

    uint64_t spent = clock_read(CLOCK_THREAD_CPUTIME_ID) - resolver->costs.reading_ns - began;
    if (spent > READING_THRESHOLD_NS)
        resolver->costs.reading_ns += TIMED_ONE_IN * spent;
    else
        resolver->costs.sample_ns += TIMED_ONE_IN * spent;
}

static void take_plain_probe(const struct resolver *resolver, const struct job *job,
                             const struct probe_event *event)
{
    struct record record = job_span_record(event);
    const struct native_probe *probe =
        event->kind == SPAN_NATIVE && record.type == RECORD_BEGIN
            ? resolver->native_probes->pdata[event->group - GROUP_NATIVE]
            : NULL;

    job_write_span(job, record, event, probe ? probe->symbol : NULL);
}

static void count_launch(const struct job *job, const struct probe_event *event)
{
    if (job->facts.counts)
        job->facts.counts->launches += event->kind == SPAN_EXECUTION || event->kind == SPAN_DRIVER;
}

static void take_fault(struct resolver *resolver, struct job *job, const struct event_header *event)
{
    void *pid = GINT_TO_POINTER(job->pid);

    if (!g_hash_table_contains(resolver->kept_pages, pid))
        g_hash_table_insert(resolver->kept_pages, pid, kept_pages_new());

    struct kept_pages *kept = g_hash_table_lookup(resolver->kept_pages, pid);
    if (event->type == EVENT_FAULT)
        kept_pages_take(kept, job, (const struct fault_event *)event);
    else
        kept_pages_take_written(kept, (const struct written_event *)event);
}

/* A probe's event, a page fault, a sample, or the stack of a thread that waits. */
static void take_for_job(struct resolver *resolver, const struct event_header *event, size_t size)
{
    struct job *job = get_job(
        resolver, event->pid,
        event_has_stack(event) ? ((const struct stack_event *)event)->program : 0, event->time);

    if (event->type == EVENT_SAMPLE || event->type == EVENT_TASK)
        note_lost_stacks(resolver, (const struct stack_event *)event);
    if (event->type == EVENT_PROBE)
        count_launch(job, (const struct probe_event *)event);

    if (frameworks[event->framework]->events)
        frameworks[event->framework]->events->take_event(job->states[event->framework], event,
                                                         size);
    else if (event->type == EVENT_SAMPLE)
        take_sample(resolver, job, (const struct stack_event *)event);
    else if (event->type == EVENT_WAIT)
        samples_take_wait(resolver->samples, job, (const struct stack_event *)event);
    else if (event->type == EVENT_FAULT || event->type == EVENT_WRITTEN)
        take_fault(resolver, job, event);
    else if (event->type == EVENT_PROBE)
        take_plain_probe(resolver, job, (const struct probe_event *)event);
}

static void drop_job(struct resolver *resolver, const struct event_header *event)
{
    struct job *job = find_job(resolver, event->pid, event->time);

    if (job)
        job_take_change(job, JOB_ENDS);
    g_hash_table_remove(resolver->context.jobs, GSIZE_TO_POINTER(event->pid));
    g_hash_table_remove(resolver->kept_pages, GSIZE_TO_POINTER(event->pid));
}

static void take_thread(struct resolver *resolver, const struct thread_event *event)
{
    const struct event_header *header = &event->header;
    bool forked = header->type == EVENT_FORK && header->pid == header->tid;
    const struct job *parent = forked ? find_job(resolver, event->parent, header->time) : NULL;

    if (forked || header->type == EVENT_EXEC || event->last)
        drop_job(resolver, header);
    if (header->type == EVENT_EXIT)
        samples_forget_thread(resolver->samples, header->tid);
    if (parent)
        job_inherit(get_job(resolver, header->pid, 0, header->time), parent);
}

void resolver_event(struct resolver *resolver, const struct event_header *event, size_t size)
{
    switch (event->type) {
    case EVENT_FORK:
    case EVENT_EXEC:
    case EVENT_EXIT:
        take_thread(resolver, (const struct thread_event *)event);
        translate_event(resolver->context.definitions, event);
        break;
    case EVENT_SWITCH:
    case EVENT_WAKING:
    case EVENT_RENAME:
        translate_event(resolver->context.definitions, event);
        break;
    case EVENT_OFF_CPU:
        samples_take_off_cpu(resolver->samples, resolver->context.definitions,
                             (const struct off_cpu_event *)event);
        break;
    default:
        take_for_job(resolver, event, size);
    }
}

void resolver_record(struct resolver *resolver, const struct record *record)
{
    struct job *job =
        record->type == RECORD_WINDOW ? find_job(resolver, record->window.pid, record->time) : NULL;

    EACH_FRAMEWORK (id, events)
        if (job)
            frameworks[id]->events->take_window(job->states[id], (unsigned)record->window.group,
                                                (enum window_state)record->window.state);
    if (record->type == RECORD_LOSS || record->type == RECORD_STOP)
        change_all(resolver, record->time,
                   record->type == RECORD_LOSS ? JOB_LOST_EVENTS : JOB_ENDS);
    if (record->type == RECORD_STOP)
        resolver->stopped_at = record->time;
    if (record->type == RECORD_PROCESS_EXIT) {
        g_hash_table_remove(resolver->context.jobs, GSIZE_TO_POINTER(record->exit.pid));
        g_hash_table_remove(resolver->kept_pages, GSIZE_TO_POINTER(record->exit.pid));
    }
    if (record->time > resolver->swept_at + SWEEP_INTERVAL) {
        image_cache_sweep(resolver->context.images);
        resolver->swept_at = record->time;
    }
    if (record->type == RECORD_NOTICE)
        definitions_write_notice(resolver->context.definitions, record);
    else
        definitions_write(resolver->context.definitions, record);
}
