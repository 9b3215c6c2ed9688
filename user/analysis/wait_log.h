/* Time off the CPU, by process, Python line and reason. */
#pragma once

#include "model/busy_time.h"
#include "model/timeline.h"

#define MAX_WAKERS 8

struct wait_row {
    const struct process *process;
    const struct source *source; /* or NULL */
    enum wait_reason reason;
    uint64_t count;
    uint64_t wall_ns;
    uint64_t max_ns;
    uint64_t stalled_ns;  /* in which a stepping thread waited, and nothing was executing */
    uint64_t stepping_ns; /* of threads that launch or step */
    uint64_t fetching_ns; /* the part of `stalled_ns` that was inside a dataset */
    struct stretch reach; /* from the first of them to the last */
    bool is_partial;      /* scheduling had gaps */
    struct {
        const struct thread *thread;
        uint64_t wall_ns;
    } wakers[MAX_WAKERS];
};

/* A set of struct wait_rows. */
GHashTable *wait_log_new(void);
void wait_log_add(GHashTable *log, const struct wait *wait);

/* Appends the rows, first those that stalled the work longest. They stay the log's. */
void wait_log_list(GHashTable *log, GPtrArray *rows);

/* The thread that ended most of the waiting, if one in the recording ended half of it; or NULL. */
const struct thread *wait_row_waker(const struct wait_row *row);
