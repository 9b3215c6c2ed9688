#include "frameworks/xla/stacks/inference.h"

#include "base/bounded.h"
#include "base/clock.h"

#define MEMORY_SIZE 64
#define MAX_FUNCTIONS 4096
#define MAX_POOLED_OPS 65536
#define RECENT (3 * NS_PER_SECOND)
#define MAX_AGE (15 * NS_PER_SECOND)
#define MODULE_SLOTS 256

/* A module has stopped if only others have been seen for this long. */
#define MODULE_MEMORY (150 * NS_PER_MS)

/* Tasks that were scheduled in a gap go on running for a moment after it. */
#define GAP_TAIL (20 * NS_PER_MS)

struct sighting {
    uint64_t time;
    enum sample_role role;
    uint32_t op;
    guint module;
};

struct recent_ops {
    struct sighting latest[MEMORY_SIZE];
    size_t seen;
    size_t dealt;
};

enum evidence {
    CODE_IN_TASK,
    CODE_INLINE,
    KIND_SAMPLED,
    KIND_PROBED,
    EVIDENCE_COUNT
};

struct inference {
    GHashTable *sightings[EVIDENCE_COUNT]; /* a function to its struct recent_ops */
    GHashTable *pooled_ops;                /* the ids of those that schedule tasks */
    uint64_t gap_end;
    uint64_t module_seen_at[MODULE_SLOTS];
    uint64_t any_seen_at;
};

struct inference *inference_new(void)
{
    struct inference *inference = g_new0(struct inference, 1);

    for (enum evidence each = 0; each < EVIDENCE_COUNT; each++)
        inference->sightings[each] = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    inference->pooled_ops = g_hash_table_new(NULL, NULL);
    return inference;
}

void inference_free(struct inference *inference)
{
    for (enum evidence each = 0; each < EVIDENCE_COUNT; each++)
        g_hash_table_unref(inference->sightings[each]);
    g_hash_table_unref(inference->pooled_ops);
    g_free(inference);
}

void inference_set_paused(struct inference *inference, bool paused, uint64_t now)
{
    inference->gap_end = paused ? UINT64_MAX : MIN(inference->gap_end, now + GAP_TAIL);
}

void inference_forget(struct inference *inference)
{
    for (enum evidence each = 0; each < EVIDENCE_COUNT; each++)
        g_hash_table_remove_all(inference->sightings[each]);
}

void inference_see_module(struct inference *inference, guint module, uint64_t now)
{
    inference->module_seen_at[module % MODULE_SLOTS] = inference->any_seen_at = now;
}

static bool is_current(const struct inference *inference, const struct sighting *sighting)
{
    return !sighting->op ||
           inference->any_seen_at <
               inference->module_seen_at[sighting->module % MODULE_SLOTS] + MODULE_MEMORY;
}

/* The next in turn of those that were made after `since`, or NULL. */
static const struct sighting *deal(const struct inference *inference, struct recent_ops *recent,
                                   uint64_t since)
{
    size_t count = MIN(recent->seen, MEMORY_SIZE);

    for (size_t i = 0; i < count; i++) {
        const struct sighting *sighting = &recent->latest[recent->dealt++ % count];

        if (sighting->time > since && is_current(inference, sighting))
            return sighting;
    }
    return NULL;
}

/* On a busy machine, the latest windows may have had no sample of this function. */
static const struct sighting *recall(const struct inference *inference, enum evidence evidence,
                                     const struct function *function, uint64_t now)
{
    struct recent_ops *recent = g_hash_table_lookup(inference->sightings[evidence], function);
    const struct sighting *sighting =
        recent ? deal(inference, recent, now - MIN(RECENT, now)) : NULL;

    return sighting || !recent ? sighting : deal(inference, recent, now - MIN(MAX_AGE, now));
}

/* The windows may have caught one odd moment, such as a first run, while the executor is sampled
 * all the time. So where it has more samples of this code, those divide it among the ops that they
 * show. An op that they do not show keeps its share. */
static const struct sighting *refine(const struct inference *inference, const struct function *code,
                                     const struct sighting *sighting, uint64_t now)
{
    const struct recent_ops *in_tasks =
        g_hash_table_lookup(inference->sightings[CODE_IN_TASK], code);
    const struct recent_ops *inlined = g_hash_table_lookup(inference->sightings[CODE_INLINE], code);
    const struct sighting *better = NULL;

    for (size_t i = 0; inlined && inlined->seen > in_tasks->seen && i < MEMORY_SIZE; i++)
        if (sighting->op && inlined->latest[i].op == sighting->op) {
            better = recall(inference, CODE_INLINE, code, now);
            break;
        }
    return better ? better : sighting;
}

static void learn(struct inference *inference, enum evidence evidence,
                  const struct function *function, uint64_t now, const struct verdict *verdict)
{
    struct recent_ops *recent = g_hash_table_lookup(inference->sightings[evidence], function);

    if (!function)
        return;
    if (!recent)
        insert_within(inference->sightings[evidence], MAX_FUNCTIONS, (void *)function,
                      recent = g_new0(struct recent_ops, 1));
    recent->latest[recent->seen++ % MEMORY_SIZE] = (struct sighting){
        .time = now, .role = verdict->role, .op = verdict->op, .module = verdict->module};
}

void inference_see_task(struct inference *inference, struct inference_clues clues, uint64_t now,
                        const struct verdict *verdict)
{
    void *op = GUINT_TO_POINTER(verdict->op);

    if (!op)
        return;
    if (!g_hash_table_contains(inference->pooled_ops, op))
        insert_within(inference->pooled_ops, MAX_POOLED_OPS, op, op);
    learn(inference, CODE_IN_TASK, clues.code, now, verdict);
    learn(inference, KIND_PROBED, clues.task_kind, now, verdict);
}

bool inference_apply(struct inference *inference, struct inference_clues clues, uint64_t now,
                     struct verdict *verdict)
{
    if (!verdict->in_task) {
        if (g_hash_table_contains(inference->pooled_ops, GUINT_TO_POINTER(verdict->op)))
            learn(inference, CODE_INLINE, clues.code, now, verdict);
        return false;
    }
    if (verdict->role != ROLE_UNATTRIBUTED) {
        learn(inference, CODE_IN_TASK, clues.code, now, verdict);
        learn(inference, KIND_SAMPLED, clues.task_kind, now, verdict);
        return false;
    }

    for (enum evidence each = 0; now <= inference->gap_end && each < EVIDENCE_COUNT; each++) {
        const struct sighting *sighting =
            recall(inference, each, each >= KIND_SAMPLED ? clues.task_kind : clues.code, now);

        if (sighting && each == CODE_IN_TASK)
            sighting = refine(inference, clues.code, sighting, now);
        if (sighting) {
            verdict->role = sighting->role;
            verdict->op = sighting->op;
            return true;
        }
    }
    return false;
}
