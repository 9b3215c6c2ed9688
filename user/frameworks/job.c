#include "frameworks/job.h"

#include "base/clock.h"

#define MAP_READ_INTERVAL (50 * NS_PER_MS)

struct reading_timer reading_begin(const struct job *job)
{
    return (struct reading_timer){job->context->costs, clock_read(CLOCK_THREAD_CPUTIME_ID)};
}

void reading_end(const struct reading_timer *timer)
{
    timer->costs->reading_ns += clock_read(CLOCK_THREAD_CPUTIME_ID) - timer->began;
}

static bool has_unseen_frees(const struct job *job)
{
    return job->facts.counts && job->marked_at < job->facts.counts->frees_seen_from;
}

static uint64_t mark_code(const struct job *job)
{
    uint64_t mark = 0;

    EACH_FRAMEWORK (id, code)
        mark += frameworks[id]->code->mark_code(job->states[id]);
    return mark;
}

bool job_is_unchanged(const struct job *job)
{
    return MAX(loader_last_free(job->context->loader, job->pid), job->mark_changed_at) < job->now &&
           (!has_unseen_frees(job) || mark_code(job) == job->code_mark);
}

/* One look vouches for all events before it. The first has nothing to be compared with, and nothing
 * has been learnt before it. */
static void look_for_frees(struct job *job)
{
    uint64_t began = clock_now();
    uint64_t mark = mark_code(job);
    bool has_changed = job->marked_at && mark != job->code_mark;

    job->code_mark = mark;
    job->marked_at = began;
    if (has_changed) {
        job->mark_changed_at = clock_now();
        job_take_change(job, JOB_LOST_EVENTS);
    }
}

const struct place *job_find_place(const struct job *job, uint64_t address)
{
    struct image *image = code_map_find(job->code, &address);

    EACH_FRAMEWORK (id, code)
        image = image ? image : frameworks[id]->code->find_code(job->states[id], address);
    if (image && !image_is_prepared(image)) {
        BOOK_AS_READING(job);
        image_prepare(image, code_map_quota(job->code));
    }
    return image ? image_place(image, address, code_map_quota(job->code)) : NULL;
}

static void note_change(void *pid, void *job, void *mapped)
{
    const struct mapped_code *code = mapped;

    code_map_note_change(((struct job *)job)->code, code->start, code->end, code->time,
                         code->is_anonymous);
}

static void take_mapped(void *jobs, const struct mapped_code *code)
{
    struct job *job = g_hash_table_lookup(jobs, GUINT_TO_POINTER(code->pid));

    if (job)
        note_change(NULL, job, (void *)code);
    else if (!code->pid)
        g_hash_table_foreach(jobs, note_change, (void *)code);
}

static void read_mapping_log(const struct job *job, uint64_t until)
{
    if (job->context->mappings)
        mapping_log_read(job->context->mappings, until, take_mapped, job->context->jobs);
    code_map_advance(job->code, job->now);
}

void job_advance(struct job *job, uint64_t now)
{
    job->now = now;
    read_mapping_log(job, now);
    if (now > job->marked_at && has_unseen_frees(job))
        look_for_frees(job);
}

void job_read_maps(struct job *job)
{
    if (!code_map_is_stale(job->code))
        return;

    BOOK_AS_READING(job);
    code_map_refresh(job->code);
    read_mapping_log(job, UINT64_MAX);
}

void job_read_code(struct job *job)
{
    job_read_maps(job);
    EACH_FRAMEWORK (id, code)
        frameworks[id]->code->look_for_code(job->states[id], true);
}

static const struct place *find_place(struct code_finder *finder, uint64_t address, bool is_guess)
{
    struct job *job = (struct job *)finder;
    const struct place *place = job_find_place(job, address);

    if (place || is_guess)
        return place;
    EACH_FRAMEWORK (id, code)
        frameworks[id]->code->look_for_code(job->states[id], false);
    if (!job_find_place(job, address) && job->now >= job->code_checked_at + MAP_READ_INTERVAL) {
        job->code_checked_at = job->now;
        job_read_code(job);
    }
    return job_find_place(job, address);
}

static const struct place *guess_place(struct code_finder *finder, uint64_t address)
{
    const struct job *job = (struct job *)finder;
    const struct place *place = NULL;

    EACH_FRAMEWORK (id, code)
        place = place ? place : frameworks[id]->code->guess_code(job->states[id], address);
    return place;
}

struct unwound_stack job_unwind(struct job *job, const struct stack_event *event,
                                bool (*stop)(struct function *function))
{
    struct unwound_stack stack = {
        event,
        job->context->native,
        {event->stack_address, (const uint8_t *)event + event->stack_offset, event->stack_size}};

    job->finder.stop = stop;
    unwind(&job->finder, (const uint64_t *)event->registers, &stack.copy, job->context->native);
    if (quota_has_refused(code_map_quota(job->code)))
        define_notice(
            job->context->definitions, "code_limit pid",
            "process %d has used up its share of the " G_STRINGIFY(
                QUOTA_MIB) " MiB and " G_STRINGIFY(QUOTA_FILES) " files that jitscope keeps of all "
                                                                "jobs' code, so "
                                                                "some of its stacks lack names or "
                                                                "end early",
            job->pid);
    return stack;
}

struct job *job_new(const struct job_context *context, pid_t pid)
{
    struct job *job = g_new(struct job, 1);

    *job = (struct job){
        .finder = {find_place, guess_place},
        .context = context,
        .pid = pid,
        .memory = process_memory(pid),
        .code = code_map_new(context->images, pid),
    };
    EACH_FRAMEWORK (id, attach)
        job->states[id] = frameworks[id]->attach(job);
    return job;
}

void job_inherit(struct job *job, const struct job *parent)
{
    struct facts facts = {0};

    facts.of[FRAMEWORK_INTERPRETER] = parent->facts.of[FRAMEWORK_INTERPRETER];
    job_take_facts(job, &facts);
    job->parent = parent->pid;
    job->parent_program = parent->program;
    if (job->context->mappings) {
        code_map_inherit(job->code, parent->code, job->now);
        mapping_log_repeat(job->context->mappings, (uint32_t)job->pid, job->now, take_mapped,
                           job->context->jobs);
    }
}

struct job *job_parent(const struct job *job)
{
    struct job *parent = g_hash_table_lookup(job->context->jobs, GINT_TO_POINTER(job->parent));

    return parent && parent->program == job->parent_program ? parent : NULL;
}

void job_free(struct job *job)
{
    EACH_FRAMEWORK (id, detach)
        frameworks[id]->detach(job->states[id]);
    code_map_free(job->code);
    g_clear_pointer(&job->facts.counts, process_counts_release);
    g_free(job);
}

void job_take_facts(struct job *job, const struct facts *facts)
{
    g_clear_pointer(&job->facts.counts, process_counts_release);
    job->facts = *facts;
    job->facts.counts = facts->counts ? g_atomic_rc_box_acquire(facts->counts) : NULL;
    job_take_change(job, JOB_HAS_NEW_FACTS);
}

void job_take_change(struct job *job, enum job_change change)
{
    EACH_FRAMEWORK (id, events)
        frameworks[id]->events->take_change(job->states[id], change);
}

void job_ask_for_snapshot(const struct job *job)
{
    if (!job->facts.counts || !job->context->loader)
        return;
    job->facts.counts->wants_snapshot = true;
    loader_wake(job->context->loader);
}

struct record job_span_record(const struct probe_event *event)
{
    static const enum end_reason reasons[FIRST_OWN_ACTION] = {[ACTION_END_CUT] = END_CUT,
                                                              [ACTION_END_IF_LEFT] = END_IF_LEFT,
                                                              [ACTION_CATCH] = END_CAUGHT};
    bool is_end = event->action >= ACTION_END && event->action < FIRST_OWN_ACTION;

    return (struct record){is_end ? RECORD_END : RECORD_BEGIN, event->header.time,
                           .span = {event->header.pid, event->header.tid, event->kind, event->group,
                                    event->stack, event->key,
                                    is_end ? reasons[event->action] : event->detail}};
}

void job_write_span(const struct job *job, struct record record, const struct probe_event *event,
                    const char *name)
{
    char own[MAX_NAME_SIZE + sizeof("…")];

    g_stpcpy(mempcpy(own, event->name, MIN(event->name_size, MAX_NAME_SIZE)),
             event->name_cut ? "…" : "");
    name = name ? name : own;
    if (event->kind == SPAN_EXHAUSTED) {
        record = (struct record){RECORD_EXHAUSTED, record.time,
                                 .exhausted = {event->header.pid, event->header.tid}};
        job_ask_for_snapshot(job);
    }
    record.strings = &name;
    record.string_count = *name != '\0';
    definitions_write(job->context->definitions, &record);
}
