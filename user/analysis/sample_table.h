/* The one table: each thread's samples, on its CPU and off it. Past a limit neighbours are merged,
 * and one of them is drawn by its weight to stand for both. */
#pragma once

#include "analysis/work_ticks.h"

#define RUNNING WAIT_REASON_COUNT

enum part {
    PART_EXECUTION,
    PART_COMPILE, /* with tracing and lowering */
    PART_DISPATCH,
    PART_PYTHON,
    PART_BLOCKED,
    PART_RUNNABLE,
    PART_COUNT
};

struct row {
    uint64_t end; /* a row that was sampled is as wide as its weight */
    uint64_t begin;
    double ns;
    const struct stack *stack; /* these three may be NULL */
    const struct op *op;
    const struct thread *waker;
    const struct wait_place *place; /* of a short wait, or NULL */
    float working;  /* the share of it in which its process had work in flight on other threads */
    float doubt_ns; /* times `ns`, the variance of that time */
    float grain_ns; /* as for weights_add() */
    float waits;    /* how many it stands for */
    uint32_t collection; /* these two are as in a sample */
    uint32_t full_collections;
    uint8_t reason; /* enum wait_reason, or RUNNING */
    uint8_t role;   /* enum sample_role */
    uint8_t part;   /* from here on, the account fills them in for its drivers */
    bool is_unseen : 1;
    bool is_collecting : 1;
    bool is_queued : 1; /* a GPU had work */
    bool is_idle : 1;
    bool is_claimed : 1; /* by a finding */
};

struct thread_row {
    struct row row;
    const struct thread *thread;
};

/* When a process had work in flight on threads of its runtime, and so on. */
enum busy_kind {
    BUSY_WORKING,
    BUSY_QUEUED, /* for a GPU, as far as the probes saw */
    BUSY_COLLECTING,
    BUSY_EXCHANGING,
    BUSY_EXPOSED, /* one of its GPUs was in a collective, and computed nothing */
    BUSY_KIND_COUNT
};

struct sample_table;

struct sample_table *sample_table_new(void);
void sample_table_free(struct sample_table *table);
void sample_table_add_sample(struct sample_table *table, const struct sample *sample);
void sample_table_add_wait(struct sample_table *table, const struct wait *wait);
void sample_table_add_busy(struct sample_table *table, const struct process *process,
                           enum busy_kind kind, struct stretch stretch);
void sample_table_finish(struct sample_table *table);

/* In the order of their ends. */
GArray *sample_table_rows(struct sample_table *table, const struct thread *thread);

/* A process's struct thread_rows that are in Python which an op called, in the same order. */
const GArray *sample_table_callbacks(struct sample_table *table, const struct process *process);

uint64_t sample_table_busy_ns(const struct sample_table *table, const struct process *process,
                              enum busy_kind kind, struct stretch stretch);

#define EACH_ROW(name, rows)                                                                       \
    for (struct row * (name) = (struct row *)(rows)->data;                                         \
         (name) && (name) < (struct row *)(rows)->data + (rows)->len; (name)++)

static inline const struct source *row_source(const struct row *row)
{
    return row->stack ? row->stack->source : NULL;
}

/* A sampled row tells of one instant. */
static inline struct stretch row_instant(const struct row *row)
{
    uint64_t middle = row->begin + (row->end - row->begin) / 2;

    return row->grain_ns > 0 ? (struct stretch){middle, middle + 1000}
                             : (struct stretch){row->begin, row->end};
}

/* A time in which a pool had no thread. */
static inline bool row_is_vacant(const struct row *row)
{
    return row->reason == WAIT_WORK && !row->stack;
}

static inline bool row_is_runnable(const struct row *row)
{
    return row->reason == WAIT_CPU || row->reason == WAIT_QUOTA;
}

static inline bool row_is_asleep(const struct row *row)
{
    return row->reason != RUNNING && !row_is_runnable(row);
}
