#include "replay/step_functions.h"

#include "replay/step_parts.h"

#define MAX_FUNCTIONS 256
#define HALF_LIFE (10 * NS_PER_SECOND) /* of a function's claim to be the step */

/* A range that is named like a step is one only if it comes with one update in this many. */
#define MOST_UPDATES_APART 4

struct step_function {
    uint64_t execution_ns;
    const struct thread *caller;
    struct reading called;
    enum step_claim claim;
    int64_t steps;
    uint64_t updates;      /* that it ran in, or since the one before */
    int64_t leaders_steps; /* as of its last call */
    bool is_open;
    bool has_run;        /* since the last update */
    bool has_alternated; /* a leader has taken a step between two of its calls */
};

static void fade(void *id, void *data, void *unused)
{
    struct step_function *function = data;

    function->execution_ns /= 2;
    function->updates /= 2;
}

static void count_update(void *id, void *data, void *unused)
{
    struct step_function *function = data;

    function->updates += function->has_run;
    function->has_run = function->is_open;
}

static gboolean is_not(void *id, void *function, void *kept)
{
    return function != kept;
}

static struct step_function *get_function(struct stepping *stepping, int64_t id)
{
    struct step_function *function = g_hash_table_lookup(stepping->functions, GSIZE_TO_POINTER(id));

    if (!function) {
        if (g_hash_table_size(stepping->functions) == MAX_FUNCTIONS)
            g_hash_table_foreach_remove(stepping->functions, is_not, (void *)stepping->leader);
        g_hash_table_insert(stepping->functions, GSIZE_TO_POINTER(id),
                            function = g_new0(struct step_function, 1));
    }
    return function;
}

/* Validation and logging have such names too, and most updates go by without them. */
static enum step_claim claim_of(const struct stepping *stepping,
                                const struct step_function *function)
{
    bool is_occasional =
        (function->updates + function->has_run) * MOST_UPDATES_APART < stepping->updates;

    return function->claim == CLAIM_NAMED_STEP && is_occasional ? CLAIM_RANGE : function->claim;
}

/* It began when the leader had stopped, as a loop does after a warm-up on another line. */
static bool is_successor(const struct step_function *function)
{
    return !function->steps && !function->has_alternated;
}

/* A higher claim lapses once its time has faded away. */
static bool beats_leader(const struct stepping *stepping, const struct step_function *function)
{
    const struct step_function *leader = stepping->leader;
    enum step_claim own = claim_of(stepping, function);
    enum step_claim leaders = claim_of(stepping, leader);

    /* Each optimizer's steps are a series of their own, so a change has to be worth it. The one
     * that is called less often is more likely to mark the loop. */
    int64_t between = leader->steps - function->leaders_steps;
    if (own == CLAIM_OPTIMIZER && leaders == CLAIM_OPTIMIZER)
        return is_successor(function) ||
               (between != 1 && function->execution_ns > (between ? 1 : 2) * leader->execution_ns);
    if (own == leaders || (own < leaders && !leader->execution_ns))
        return function->execution_ns > leader->execution_ns;
    return own > leaders;
}

void step_functions_call(struct replay *replay, const struct thread *thread,
                         const struct step_call *call, const struct reading *reading)
{
    struct stepping *stepping = thread->process->work->stepping;
    struct step_function *function = get_function(stepping, call->id);

    if (reading->time > stepping->halved_at + HALF_LIFE) {
        g_hash_table_foreach(stepping->functions, fade, NULL);
        stepping->updates /= 2;
        stepping->halved_at = reading->time;
    }
    if (function->called.time && function->caller != thread)
        return;
    function->claim = call->claim;
    function->is_open = function->has_run = true;
    if (call->claim == CLAIM_OPTIMIZER) {
        g_hash_table_foreach(stepping->functions, count_update, NULL);
        stepping->updates++;
    }
    if (function->called.time && stepping->leader)
        function->has_alternated |= stepping->leader->steps != function->leaders_steps;
    if (function->called.time && (!stepping->leader || beats_leader(stepping, function)))
        stepping->leader = function;
    if (function == stepping->leader)
        step_parts_emit(replay,
                        (struct step){.thread = thread,
                                      .name = call->name,
                                      .is_annotated = call->claim == CLAIM_NAMED_STEP,
                                      .is_chosen = true,
                                      .site = call->claim == CLAIM_OPTIMIZER ? call->id : 0,
                                      .number = function->steps++},
                        &function->called, reading);
    function->leaders_steps = stepping->leader ? stepping->leader->steps : 0;
    function->caller = thread;
    function->called = *reading;
}

void step_functions_credit(const struct process *process, uint32_t id, uint64_t ns)
{
    struct step_function *function =
        g_hash_table_lookup(stepping_of(process)->functions, GSIZE_TO_POINTER(id));

    if (!function)
        return;
    function->execution_ns += ns;
    function->is_open = false;
}

static void postpone_call(void *id, void *data, void *thread)
{
    struct step_function *function = data;

    if (function->caller == thread)
        reading_postpone(&function->called, &function->caller->work->stepper->now);
}

void step_functions_postpone(struct thread *thread)
{
    g_hash_table_foreach(thread->process->work->stepping->functions, postpone_call, thread);
}

static void forget_call(void *id, void *data, void *thread)
{
    struct step_function *function = data;

    if (function->caller == thread)
        function->called.time = 0;
}

void step_functions_forget(struct thread *thread)
{
    g_hash_table_foreach(thread->process->work->stepping->functions, forget_call, thread);
}

static void forget_annotation(void *id, void *function, void *thread)
{
    if (((struct step_function *)function)->claim != CLAIM_FUNCTION)
        forget_call(id, function, thread);
}

void step_functions_forget_annotations(struct thread *thread)
{
    g_hash_table_foreach(thread->process->work->stepping->functions, forget_annotation, thread);
}
