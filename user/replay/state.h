/* The working state of a replay, shared by the files of user/replay/ and no others. */
#pragma once

#include "base/clock.h"
#include "model/jax_annotations.h"
#include "model/timeline.h"
#include "replay/gpu/gpu_endings.h"

struct open_span {
    enum span_kind kind;
    uint32_t group;
    struct thread *thread;
    uint64_t begin;
    uint64_t cpu_at_begin;
    uint64_t halted_at_begin;
    uint64_t stack;
    uint64_t key;
    uint64_t device;
    uint64_t queued_ns; /* of a collective */
    uint64_t program;
    uint64_t launch_id;
    uint64_t flow_out;
    uint64_t flow_in;
    char *name;
    const struct stack *callers; /* of a dispatch, its executions, or a compilation */
    char *function;              /* of the dispatch around a compilation */
    uint32_t function_id;        /* of a dispatch, or 0 */
    uint64_t launched_at;        /* of an execution; 0 if its launch was not seen */
    bool is_repeat;              /* as for a span */
    bool has_reservation;        /* of an execution on a GPU: see gpu_queue.c */
    enum jax_annotation jax;
    uint64_t place; /* of a collective */
    bool is_eager;
    bool has_traced; /* these three are a dispatch's */
    char *traced_annotation;
    uint64_t compiling_ns;
    GPtrArray *keywords; /* keys and values in turn, or NULL */
    uint64_t numbers;    /* bit n: the nth value is a number */
};

static inline const char *span_keyword(const struct open_span *open, const char *key)
{
    for (size_t i = 0; open->keywords && i < open->keywords->len; i += 2)
        if (g_str_equal(open->keywords->pdata[i], key))
            return open->keywords->pdata[i + 1];
    return NULL;
}

static inline bool span_is_compiling(const struct open_span *open)
{
    return open->kind == SPAN_COMPILE || open->jax == JAX_TRACING || open->jax == JAX_LOWERING;
}

/* What a thread is queueing for a GPU. The names are the catalog's, or NULL. */
struct launcher {
    const char *module;
    const char *op;
    uint64_t program;
    const struct source *source; /* that launched the module */
    const struct op *eager_op;   /* in place of all those, or NULL */
};

/* What was asked of a library of collectives, for one kernel. */
struct collective_call {
    const struct collective_site *site; /* NULL if nothing was seen */
    uint64_t bytes;
    uint32_t meeting; /* as for the work */
};

/* What a thread does, as a cause of a GPU's idle time. */
struct activity {
    enum idle_cause cause;
    enum wait_reason reason;
    const struct source *source; /* these two may be NULL */
    const char *annotation;
    bool is_estimate;
};

/* How things stood on a thread from `time` on. */
struct moment {
    uint64_t time;
    struct launcher launcher;
    struct activity activity;
    bool is_edge; /* of a span */
    bool is_sample;
};

struct thread_work {
    GPtrArray *open;        /* struct open_spans, in the order that they began */
    GArray *lane_ends;      /* when each lane past 0 is free again */
    uint64_t first_span_at; /* 0 until it has had one */
    uint64_t last_span_at;
    uint32_t kinds_begun; /* one bit for each enum span_kind */
    uint64_t running_since;
    uint64_t runnable_since;
    uint64_t asleep_since;
    uint64_t delay_ns; /* its last wait for a CPU, and that of the thread that woke it */
    uint64_t own_delay_ns;
    bool is_throttled;
    bool is_halted;
    const struct stack *wait_stack; /* NULL if it was not copied */
    enum wait_reason wait_reason;
    const struct op *wait_op;         /* that goes with `wait_stack`, or NULL */
    const struct stack *latest_stack; /* of a sample or a wait */
    uint64_t seen_until;              /* its time is in the samples up to then */
    bool is_clocked;                  /* and each wait from then on will be */
    uint64_t sampled_tracing_ns;      /* these two are since its last compilation */
    uint64_t sampled_lowering_ns;
    uint64_t lowering_begin; /* the latest, until its compilation ends */
    uint64_t lowering_end;
    GArray *moments;         /* struct moments, or NULL */
    struct activity sampled; /* the latest */
    uint64_t called_at;      /* the end of its last call of the driver */
    GQueue op_launches;      /* see eager_kernels.h */
    GQueue collective_calls; /* see gpu_collectives.h */
    uint64_t sampled_at;
    uint32_t op_lane; /* where its last sample was drawn */
};

struct window {
    enum window_state state;
    uint64_t since;
    bool awaited;         /* it is paused only because the process has just been forked */
    bool has_lapsed;      /* or because of a lapse or a failure */
    uint64_t opened_at;   /* 0 after a gap or a loss, when an end with no begin says nothing */
    bool is_suspended;    /* it was on where the capture's damage began */
    uint64_t known_after; /* how many gaps of damage there were when its state was last shown */
};

/* Of the capture itself. */
struct damage {
    uint64_t first_at; /* 0 if there is none */
    uint64_t bytes;    /* that could not be read */
    uint64_t gaps;
    uint64_t gap_begin; /* of the latest */
    bool is_in_gap;
    bool is_in_trace; /* that was imported, and a notice says so */
};

/* One group's windows, summed over all processes. */
struct coverage {
    uint64_t on_ns;
    uint64_t paused_ns;
    uint64_t awaited_ns;
    uint64_t lapsed_ns; /* a part of `paused_ns` */
};

#define RECENT_EXECUTIONS 64
#define MAX_PERIOD_NS NS_PER_SECOND /* no timer is slower */

/* A release follows its work by this much at most, so until then a busy host may not be waiting. */
#define RELEASE_DELAY NS_PER_MS

/* An execution's place in a GPU's queue: see gpu_queue.c. */
struct reservation {
    uint64_t object;
    const struct thread *thread; /* that made it, until its execution has ended */
    const char *module;
    uint64_t launched_at;
    uint64_t begin;     /* of its execution, or 0 */
    uint64_t queued_at; /* the end of that, or 0 */
    uint64_t done_at;   /* as CUPTI says, or 0 */
};

struct process_work {
    GPtrArray *threads; /* those that are alive */
    struct window windows[GROUP_COUNT];
    struct record *identity;  /* has the strings */
    GHashTable *function_ids; /* see launches_identify_function() */
    uint32_t last_function_id;
    uint32_t launching_tid;  /* of the latest launch, or eager op of Python's */
    uint64_t done_launch_at; /* when the latest launch whose work is done was made */
    uint64_t last_launch_at;
    uint32_t halted_threads;
    uint64_t halted_since;
    uint32_t collectives; /* that are open, and since when their time is uncounted */
    uint64_t collectives_since;
    const struct op *sampled_op; /* the latest, at that time */
    uint64_t sampled_op_at;
    bool had_executions;
    bool had_cpu_executions;
    size_t python_threads; /* seen so far; the helper's records can come after a thread's exit */
    GArray *gpu_queue;     /* or NULL */
    uint64_t released_at;
    struct stretch earlier_work; /* on a GPU, that was queued before the probes first went on */
    uint64_t early_op_at;        /* the first sample of an op, if no execution had begun by then */
    bool has_early_notice;
    uint64_t gap_at_reading;       /* the gaps in launches up to then */
    uint64_t gap_at_first_reading; /* and in stretches whose readings were lost */
    bool has_lost_readings;        /* since the latest */
    GHashTable *annotations;       /* address to open_span, or to NULL once it has ended */
    GQueue waiting;                /* launches whose execution has not begun */
    GQueue started;                /* the latest others, which more devices may yet join */
    struct recent_execution {
        uint64_t run_id;
        uint64_t device;
    } recent[RECENT_EXECUTIONS]; /* by the low bits of the run id */
    GHashTable *modules;         /* a jitted function's name to the module that it last ran */
    GHashTable *callers;         /* a module's name to the stack of its latest launch */
    struct gpu_calls *gpu_calls; /* or NULL */
    GHashTable *kernel_ops;      /* see eager_kernels.h; or NULL */
    GHashTable *launch_lines;    /* see launch_lines.h; or NULL */
    const struct gpu_device *meeting_device; /* the one whose collectives are matched, or NULL */
    uint64_t exchanged_until;                /* the end of its latest collective on a GPU */
    struct op_tracks *op_tracks;             /* or NULL */
    struct memory_state *snapshots[MEMORY_PART_COUNT]; /* whose records are coming, or NULL */
    uint64_t snapshot_at[MEMORY_PART_COUNT];           /* when the latest whole one was taken */
};

struct device_work {
    struct idle_finder *idle;
    GHashTable *first_codes; /* by op: the kernel that its runs are counted by */
    GHashTable *lanes;       /* by process and stream: when each lane is free */
    GHashTable *canvases;    /* by process: its struct op_tracks */
};

struct cpu {
    uint32_t tid;
    struct thread *thread;
    uint64_t since; /* 0 before its first switch */
};

struct replay {
    struct timeline *timeline;
    struct sink *const *sinks;
    char *const *user_code;
    GHashTable *processes; /* the latest with each pid */
    GHashTable *threads;   /* the latest with each tid */
    GArray *cpus;
    uint64_t last_flow;
    struct window shared[GROUP_COUNT]; /* for the groups that are no one process's */
    struct coverage coverage[GROUP_COUNT];
    const char *group_names[GROUP_COUNT]; /* from GROUP_OWN on, where the capture has one */
    uint64_t loss_begin;                  /* 0 unless events have been missing since then */
    uint64_t loss_size;
    struct damage damage;
    uint64_t late_forks; /* processes that ran jaxlib before their probes were on */

    uint64_t longest_unnamed_ns;
    uint64_t unnamed_executions;
    uint64_t unseen_executions;
    uint64_t unnamed_runs;
    uint64_t estimated_ops;
    uint64_t undrawn_ops;
    bool catalog_full;
    bool has_helpers;
    bool draws; /* some sink takes marks, and the arguments of work */
    bool lacks_hlo;
    GHashTable *gpus_by_ordinal;
    GArray *held_work;
    struct gpu_endings *gpu_endings;
    uint64_t next_done_at; /* no queued execution is known to end sooner */
    uint64_t late_releases;
    uint64_t inferred_gpu_ns;
    uint64_t gpu_ns_without_op;
    uint64_t gpu_ns_without_line;
    uint64_t gpu_ns_without_module;
    uint64_t wrong_correlations;
    uint64_t gpu_calls;
    bool has_rebuilt_collectives;
};

#define ALL_GROUPS GROUP_COUNT

#define EMIT(replay, callback, event)                                                              \
    for (struct sink *const *first_ = (replay)->sinks; *first_; first_++)                          \
        for (struct sink *sink_ = *first_; sink_; sink_ = sink_->next)                             \
            if (sink_->callback)                                                                   \
    sink_->callback(sink_, event)

#define MAX_SIDE_LANES 4096

/* Books the first lane that is free before `begin`. `ends` says when each one is. */
static inline uint32_t take_lane(GArray *ends, uint64_t begin, uint64_t end)
{
    uint32_t lane = 0;

    while (lane < MIN(ends->len, MAX_SIDE_LANES) && g_array_index(ends, uint64_t, lane) >= begin)
        lane++;
    if (lane == ends->len)
        g_array_set_size(ends, lane + 1);
    g_array_index(ends, uint64_t, lane) = end;
    return lane;
}

/* For a record that has the time of an end. */
static inline uint64_t replay_begin_of(const struct replay *replay, const struct record *record,
                                       uint64_t duration)
{
    return record->time - MIN(duration, record->time - replay->timeline->begin);
}

/* These three count up to `time`. */
static inline uint64_t sched_cpu_time(const struct thread *thread, uint64_t time)
{
    uint64_t since = thread->work->running_since;

    return thread->cpu_ns + (since ? elapsed(since, time) : 0);
}

static inline uint64_t waits_halted_ns(const struct process *process, uint64_t time)
{
    return process->halted_ns +
           (process->work->halted_threads ? elapsed(process->work->halted_since, time) : 0);
}

static inline uint64_t windows_gap_ns(const struct process *process, uint32_t group, uint64_t time)
{
    const struct window *window = &process->work->windows[group];

    return process->gap_ns[group] +
           (window->state == WINDOW_PAUSED && !window->awaited ? elapsed(window->since, time) : 0);
}
