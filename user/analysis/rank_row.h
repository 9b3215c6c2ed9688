/* What is known of one process of a distributed job. */
#pragma once

#include "model/timeline.h"

/* It holds copies, and outlasts its capture's timeline. */
struct rank_row {
    char *host;
    char *job; /* its coordinator's address, or "" */
    uint32_t pid;
    uint32_t index;
    uint32_t count; /* of its job's processes; 0 if this and `index` are unknown */
    uint64_t duration_ns;
    uint64_t steps;
    uint64_t step_ns; /* the median */
    uint64_t collective_ns;
    GArray *exchanges;           /* of struct exchange */
    uint64_t exchanging_ns;      /* from the first of those to the last */
    uint64_t unprobed_ns;        /* in which collectives would not have been seen, or kept */
    double exchanges_per_second; /* of those that were matched */
    GHashTable *activities;      /* as activity_describe() has them, to their part of that time */

    /* As its capture ended. */
    char *whereabouts;    /* what it was doing instead of executing, or NULL */
    char *held_in;        /* the execution or collective that it was in, or NULL */
    char *held_line;      /* or NULL */
    uint64_t held_ns;     /* for how long */
    uint64_t usual_ns;    /* for an execution of that module, or 0 */
    bool held_from_start; /* so at least that long */
    bool is_in_collective;
    bool is_running; /* an op */
    char *line;      /* of the thread that steps, or NULL */
    GArray *standings;
    GStringChunk *texts; /* of those */

    /* From ranks_match(). */
    uint64_t matched;  /* rounds of collectives that another rank has too */
    double late_ns;    /* by how much the others waited longer in each; negative if it is early */
    double waited_ns;  /* how much longer it took over each than the rank that came last */
    bool may_wait;     /* by its standings, though not for long enough to tell */
    bool is_bystander; /* they show others to wait, but not for it */
    const struct standing *odd_call; /* where the ranks of a group have called different things */
};
