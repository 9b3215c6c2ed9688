#include "analysis/holdup_log.h"

#include "model/frame_marks.h"

GHashTable *holdup_log_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

static struct holdups *get(GHashTable *log, const struct process *process)
{
    struct holdups *holdups = g_hash_table_lookup(log, process);

    if (!holdups)
        g_hash_table_insert(log, (void *)process,
                            holdups = g_memdup2(&(struct holdups){process}, sizeof(*holdups)));
    return holdups;
}

static void vote(struct leading_line *line, const struct source *source, uint64_t ns)
{
    if (line->source == source)
        line->lead_ns += ns;
    else if (line->lead_ns >= ns)
        line->lead_ns -= ns;
    else
        *line = (struct leading_line){source, ns - line->lead_ns};
}

static void add_pauses(struct pauses *sum, struct pauses more)
{
    sum->count += more.count;
    sum->ns += more.ns;
    sum->longest_ns = MAX(sum->longest_ns, more.longest_ns);
}

static void move_pauses(struct pauses *to, struct pauses *from)
{
    add_pauses(to, *from);
    *from = (struct pauses){0};
}

/* A full collection is counted when it ends, so the next sample tells. */
static void close_pause(struct collections *collections, uint64_t full_now)
{
    move_pauses(full_now > collections->full_before ? &collections->full : &collections->young,
                &collections->open);
}

static void add_collection(struct collections *collections, const struct sample *sample)
{
    if (sample->collection ? sample->collection != collections->number
                           : sample->full_collections > collections->full_before)
        close_pause(collections, sample->full_collections);
    if (!sample->collection)
        return;
    collections->number = sample->collection;
    collections->full_before = sample->full_collections;
    collections->open.count = 1;
    collections->open.longest_ns = collections->open.ns += sample->period;
    collections->stalled_ns += sample->is_stalled ? sample->period : 0;
    vote(&collections->line, sample->source, sample->period);
}

static void note_frontend(struct saving *saving, const struct stack *stack)
{
    if (stack_has_mark(stack, MARK_TORCH))
        saving->frontend = FRONTEND_TORCH;
}

static void add_saving(struct saving *saving, const struct sample *sample)
{
    *(stack_has_mark(sample->stack, MARK_WRITING)   ? &saving->writing_ns
      : stack_has_mark(sample->stack, MARK_TO_HOST) ? &saving->copying_ns
                                                    : &saving->serialising_ns) += sample->period;
    note_frontend(saving, sample->stack);
    if (sample->is_stepping)
        vote(&saving->line, sample->source, sample->period);
}

void holdup_log_add_sample(GHashTable *log, const struct sample *sample)
{
    struct holdups *holdups = get(log, sample->thread->process);

    if (sample->silence_ns)
        add_pauses(&holdups->late_silences,
                   (struct pauses){1, sample->silence_ns, sample->silence_ns});
    if (sample->op || sample->is_stepping)
        move_pauses(&holdups->silences, &holdups->late_silences);
    if (sample->full_collections)
        add_collection(&holdups->collections, sample);
    if (sample->is_saving && !sample->op && sample->role != ROLE_POOL)
        add_saving(&holdups->saving, sample);
    holdups->host_ns += sample->is_stepping && !sample->op ? sample->period : 0;
    if (sample->is_stepping && stack_has_mark(sample->stack, MARK_CHECKPOINT))
        holdups->saving.stepping_ns += sample->period;
    if (sample->is_stepping && !sample->collection &&
        stack_has_mark(sample->stack, MARK_FETCHING)) {
        holdups->fetching_ns += sample->period;
        vote(&holdups->fetching_line, sample->stack->source, sample->period);
    }
    if (sample->op ? sample->op->is_control_flow
                   : sample->role == ROLE_RUNTIME && stack_has_mark(sample->stack, MARK_EXECUTOR))
        holdups->executor_ns += sample->period;
    holdups->spinning_ns += sample->role == ROLE_POOL ? sample->period : 0;
}

void holdup_log_add_wait(GHashTable *log, const struct wait *wait)
{
    if (!wait->is_stepping || !stack_has_mark(wait->stack, MARK_CHECKPOINT))
        return;

    struct saving *saving = &get(log, wait->thread->process)->saving;
    note_frontend(saving, wait->stack);
    saving->asleep_ns += wait->end - wait->begin;
    stretch_widen(&saving->reach, (struct stretch){wait->begin, wait->end});
    vote(&saving->line, wait->source, wait->end - wait->begin);
    if (wait->reason == WAIT_RESULT && stack_has_mark(wait->stack, MARK_TO_HOST))
        saving->copying_ns += wait->end - wait->begin;
}

struct holdups holdup_log_find(GHashTable *log, const struct process *process)
{
    const struct holdups *found = g_hash_table_lookup(log, process);

    return found ? *found : (struct holdups){process};
}
