/* What the samples say of a process's garbage collections, its checkpoints, its datasets and XLA's
 * executor. */
#pragma once

#include "model/busy_time.h"
#include "model/timeline.h"

/* The line that has most of some time, if any has most of it. */
struct leading_line {
    const struct source *source;
    uint64_t lead_ns;
};

struct pauses {
    uint64_t count;
    uint64_t ns;
    uint64_t longest_ns;
};

struct collections {
    struct pauses full; /* of every generation */
    struct pauses young;
    struct pauses open; /* the latest, until a later sample says which it was */
    uint64_t stalled_ns;
    struct leading_line line;
    uint64_t number; /* these two are of the open one */
    uint64_t full_before;
};

/* CPU time of all its threads, while its loop was held up by a save. */
struct saving {
    uint64_t copying_ns;
    uint64_t serialising_ns;
    uint64_t writing_ns;
    uint64_t stepping_ns; /* that its stepping threads spent in saves */
    uint64_t asleep_ns;   /* and that they were seen to wait in them */
    struct stretch reach; /* from the first of those waits to the last */
    enum frontend frontend;
    struct leading_line line;
};

struct holdups {
    const struct process *process;
    struct collections collections;
    struct saving saving;
    uint64_t host_ns;     /* these two are CPU time of its stepping threads: outside ops */
    uint64_t fetching_ns; /* and inside a dataset */
    struct leading_line fetching_line;
    uint64_t executor_ns; /* between ops, and in those that only run others */
    uint64_t spinning_ns;
    struct pauses silences; /* in which none of its threads ran, and after which its loop went on */
    struct pauses late_silences; /* after which it has not yet */
};

/* A process to its struct holdups. */
GHashTable *holdup_log_new(void);
void holdup_log_add_sample(GHashTable *log, const struct sample *sample);
void holdup_log_add_wait(GHashTable *log, const struct wait *wait);

/* All zeros if it has none. */
struct holdups holdup_log_find(GHashTable *log, const struct process *process);
