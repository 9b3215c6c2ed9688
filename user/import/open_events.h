/* The events that are under way on each of a trace's threads. */
#pragma once

#include "import/contexts.h"

struct open_event {
    struct trace_event event;
    struct context context; /* see `known` */
    enum span_kind span;    /* or 0 */
    uint64_t key;           /* of that span */
    guint first_to_end;
    bool is_in_runtime; /* these two count the event itself */
    bool is_in_launch;
};

struct host_thread {
    struct trace_thread *thread;
    GArray *open;
    guint known;            /* how many of those have their context worked out */
    uint64_t seen_at;       /* when an event last began or ended */
    uint64_t waiting_since; /* or 0 */
    uint64_t gil_ns;        /* of the wait for the GIL that its latest samples show, or 0 */
    uint64_t gil_until;
    uint32_t gil_stack;
};

struct forward {
    uint64_t key;
    struct origin origin;
};

struct host_process {
    struct executions *executions;
    GPtrArray *lanes;         /* threads for the executions that are on none */
    struct forward *forwards; /* by the low bits of their keys; or NULL */
    unsigned open_backwards;  /* on the engine's own threads */
};

struct host_threads {
    struct converter *converter;
    struct thread_ids *ids;
    GPtrArray *all;
    GPtrArray *active;
    uint64_t period;
    uint64_t tick_begin; /* of the period that has the next tick */
    uint64_t next_tick;
    uint64_t spans;
    GRand *random;
};

#define OPEN(work, index) (&g_array_index((work)->open, struct open_event, index))

/* Where the forward op with this event's key is kept. */
struct forward *open_events_forward(const struct trace_event *event);

/* Inside the thread's first `count` open events. */
struct context open_events_context(struct host_threads *threads, struct host_thread *work,
                                   guint count);
