/* What the files that find steps keep for each process and thread. */
#pragma once

#include "replay/state.h"

/* A thread's totals at one moment. */
struct reading {
    uint64_t time; /* 0 if there is none */
    uint64_t parts[PART_COUNT];
    uint64_t asides[ASIDE_COUNT];
    uint64_t launches;
    uint64_t compiles;
    uint64_t blind_ns;
    uint64_t unprobed_ns; /* the part of that in which launches were not probed */
    uint64_t unseen_collectives_ns;
    uint64_t op_ns; /* sampled, in its whole process */
    uint64_t cpu_ns;
    uint64_t queued_ns;     /* execution on a GPU */
    uint64_t awaited_ns;    /* the part of that in which the thread may have been waiting for it */
    uint64_t overlapped_ns; /* the part in which it was not seen to wait for a result */
};

/* A thread that has called a jitted function or begun a step. */
struct stepping_thread {
    struct reading now;
    struct reading before_tracing;
    uint32_t dispatches; /* these three are open */
    uint32_t compiling;
    uint32_t executions;
    uint32_t function_id; /* of its outermost dispatch */

    const struct open_span *annotation; /* the present step's, while it is open */
    struct backlog *backlog;
    struct step_sharing *sharing;
    uint32_t waiting_begins;
    uint64_t unbooked_ns;        /* of ops that were sampled while it was blocked */
    enum step_part sampled_part; /* what its latest sample was, if its process is eager */
    bool is_saving;              /* a checkpoint, going by its latest stack */
    uint64_t sighted_at; /* that stack's time, and how much since then was in a gap of scheduling */
    uint64_t unsighted_ns;
    uint64_t progress_at; /* when the backlog last moved, or was last empty */
    bool has_executed;    /* one of its launches has, since the probes went on */
    bool runs_ahead;      /* by more than a step */
    char *name;
    int64_t number;
    struct reading began;
    struct reading ended;
};

struct stepping {
    GPtrArray *steppers; /* threads */
    uint32_t executions;
    bool is_annotated;
    struct function_ids *ids;
    GHashTable *functions; /* by those */
    uint64_t op_ns;
    uint64_t sampled_at; /* these two are of the latest sample of any of its threads */
    uint64_t period;
    const struct step_function *leader;
    uint64_t halved_at;
    uint64_t updates; /* calls of any optimizer, which fade as the functions' times do */
};

/* Makes it at the first call. */
struct stepping *stepping_of(const struct process *process);
void stepping_free(struct stepping *stepping);

/* Moves a reading to the time of another. What was launched and compiled stays with the step that
 * asked for it. */
void reading_postpone(struct reading *reading, const struct reading *now);
