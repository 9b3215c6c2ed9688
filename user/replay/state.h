/* The working state of a replay, shared by the files of user/timeline/ and no others. */
#pragma once

#include "model/jax_annotations.h"
#include "model/timeline.h"
#include "replay/gpu_endings.h"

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
    uint64_t program;
    uint64_t launch_id;
    uint64_t flow_out;
    uint64_t flow_in;
    char *name;
    const struct stack *callers; /* of a dispatch, its executions, or a compilation */
    char *function;              /* of the dispatch around a compilation */
    uint32_t function_id;        /* of a dispatch, or of the one behind an execution; or 0 */
    bool is_repeat;              /* as for a span */
    bool has_reservation;        /* of an execution on a GPU: see gpu_queue.c */
    enum jax_annotation jax;
    bool is_in_steps;
    bool has_traced; /* these three are a dispatch's */
    char *traced_annotation;
    uint64_t compiling_ns;
    GPtrArray *keywords; /* keys and values in turn, or NULL */
    uint64_t numbers;    /* bit n: the nth value is a number */
};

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
    bool runs_python;
    const struct stack *wait_stack; /* NULL if it was not copied */
    enum wait_reason wait_reason;
    uint64_t blocked_before;
    uint64_t lowering_begin; /* the latest, until its compilation ends */
    uint64_t lowering_end;
    struct driver *driver;   /* or NULL */
    GArray *history;         /* struct moments, or NULL */
    struct activity sampled; /* the latest */
    uint64_t called_at;      /* the end of its last call of the driver */
    uint64_t sampled_at;
    uint32_t op_lane; /* where its last sample was drawn */
};

struct window {
    enum window_state state;
    uint64_t since;
    bool awaited;            /* it is paused only because the process has just been forked */
    uint64_t opened_at;      /* 0 after a gap or a loss, when an end with no begin says nothing */
    uint64_t undisturbed_ns; /* of the last window: its length less what the probes took */
    uint64_t earlier_ns;     /* the same of the one before it */
    uint64_t gap_ns;         /* that goes to that window's account */
};

/* One group's windows, summed over all processes. */
struct coverage {
    uint64_t on_ns;
    uint64_t paused_ns;
    uint64_t awaited_ns;
};

#define RECENT_EXECUTIONS 64

struct process_work {
    GPtrArray *threads; /* those that are alive */
    struct window windows[GROUP_COUNT];
    struct record *identity;   /* has the strings */
    struct stepping *stepping; /* or NULL */
    uint32_t halted_threads;
    uint64_t halted_since;
    bool had_executions;
    bool had_cpu_executions;
    uint32_t launching_tid; /* of the latest launch */
    GArray *gpu_queue;      /* or NULL */
    uint64_t released_at;
    uint64_t early_op_at; /* the first sample of an op, if no execution had begun by then */
    bool has_early_notice;
    uint64_t read_at;        /* of the latest reading of the launch counters */
    uint64_t gap_at_reading; /* the gaps in launches up to then */
    uint64_t gap_at_first_reading;
    uint64_t nameless_launches;
    GHashTable *annotations; /* address to open_span, or to NULL once it has ended */
    GQueue waiting;          /* launches whose execution has not begun */
    GQueue started;          /* the latest others, which more devices may yet join */
    struct recent_execution {
        uint64_t run_id;
        uint64_t device;
    } recent[RECENT_EXECUTIONS]; /* by the low bits of the run id */
    GHashTable *modules;         /* a jitted function's name to the module that it last ran */
    GHashTable
        *callers; /* a module's name to the Python stack that launched its latest execution */
    struct gpu_calls *gpu_calls; /* or NULL */
    struct op_tracks *op_tracks; /* or NULL */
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
    struct window sched;
    struct coverage coverage[GROUP_COUNT];
    uint64_t loss_begin; /* 0 unless events have been missing since then */
    uint64_t loss_size;
    uint64_t late_forks; /* processes that ran jaxlib before their probes were on */

    uint64_t longest_unnamed_ns;
    uint64_t unnamed_executions;
    uint64_t unseen_executions;
    uint64_t unnamed_runs;
    uint64_t estimated_ops;
    uint64_t undrawn_ops;
    bool catalog_full;
    bool has_helpers;
    bool lacks_hlo;
    GHashTable *gpus_by_ordinal;
    GArray *held_work;
    struct gpu_endings *gpu_endings;
    uint64_t next_done_at; /* no queued execution is known to end sooner */
    uint64_t late_releases;
    uint64_t gpu_executions;
    uint64_t gpu_ns_without_op;
    uint64_t gpu_ns_without_line;
    uint64_t gpu_ns_without_module;
    uint64_t wrong_correlations;
};

#define EMIT(replay, callback, event)                                                              \
    for (struct sink *const *sink_ = (replay)->sinks; *sink_; sink_++)                             \
        if ((*sink_)->callback)                                                                    \
    (*sink_)->callback(*sink_, event)

/* timeline.c */
void replay_notice(struct replay *replay, uint64_t time, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* For a record that has the time of an end. */
uint64_t replay_begin_of(const struct replay *replay, const struct record *record,
                         uint64_t duration);

/* quality.c: the notices at the end. */
void quality_explain(struct replay *replay, uint64_t unread_bytes);

/* tasks.c: processes and threads. The getters create what they do not find. */
struct process *tasks_process(struct replay *replay, uint64_t pid);
struct thread *tasks_thread(struct replay *replay, uint64_t pid, uint64_t tid);
void tasks_take(struct replay *replay, const struct record *record);
void tasks_finish(struct replay *replay);
void tasks_free_process(void *process);
void tasks_free_thread(void *thread);

/* windows.c: when each group's probes were on. A NULL process closes the scheduler's. */
void windows_take(struct replay *replay, const struct record *record);
uint64_t windows_gap_ns(const struct process *process, uint32_t group, uint64_t time); /* so far */
void windows_inherit(struct process *child, uint64_t time);
void windows_disinherit(struct process *child);
void windows_close(struct replay *replay, struct process *process, uint64_t time);

/* spans.c: pairing begins with ends. */
#define ALL_GROUPS GROUP_COUNT
void spans_take(struct replay *replay, const struct record *record);
void spans_cut_thread(struct replay *replay, struct thread *thread, uint32_t group, uint64_t time);
void spans_cut_process(struct replay *replay, struct process *process, uint32_t group,
                       uint64_t time);

/* span_output.c: a finished span's name and arguments. `span` has the rest filled in. */
void span_output(struct replay *replay, const struct open_span *open, struct span span);

/* launches.c: tying executions to launches. `dispatch` is the span around the launch, or NULL. */
void launches_begin(struct replay *replay, struct open_span *launch, struct open_span *dispatch);
void launches_rekey(struct open_span *launch, uint64_t key);
void launches_execute(struct replay *replay, struct open_span *execution);
void launches_fail(struct replay *replay, struct process *process, const struct record *record);
void launches_notice_running(struct replay *replay, const struct process *process,
                             const char *module);
void launches_pause(struct replay *replay, const struct process *process);
void launches_take_counted(struct replay *replay, const struct record *record);
void launches_take_reading(struct replay *replay, const struct record *record);
void launches_flush(struct replay *replay, struct process *process);
const struct stack *launches_callers(const struct process *process, const char *module);

/* steps.c. Advance a thread before any change to its state. A `flow` of 0 is of a launch that came
 * before the probes did. */
void steps_advance(const struct replay *replay, const struct thread *thread, uint64_t time);
void steps_advance_process(const struct replay *replay, const struct process *process,
                           uint64_t time);
void steps_begin_span(struct replay *replay, struct open_span *open);
void steps_end_span(struct replay *replay, const struct open_span *open, const struct span *span);
void steps_finish_launch(struct replay *replay, const struct process *process, uint64_t flow,
                         uint64_t time);
void steps_credit_function(const struct process *process, uint32_t function_id, uint64_t ns);
void steps_take_op_sample(const struct replay *replay, const struct process *process,
                          const struct sample *sample);
void steps_cut(struct replay *replay, struct thread *thread, uint32_t group);
uint64_t steps_blocked_ns(const struct thread *thread);
void steps_free(struct stepping *stepping);

/* compilations.c. A span is not among its thread's open ones at either call. */
void compilations_begin_span(struct replay *replay, const struct open_span *open);
void compilations_end_span(struct replay *replay, const struct open_span *open,
                           const struct span *span, bool is_unfinished);

/* waits.c: as a thread leaves its CPU, is woken, and gets a CPU or is lost sight of. */
void waits_begin(struct thread *thread, uint32_t state, bool throttled, uint64_t time);
void waits_wake(struct replay *replay, struct thread *thread, const struct thread *waker,
                uint64_t time);
void waits_end(struct replay *replay, struct thread *thread, uint64_t time);
void waits_set_halted(struct replay *replay, struct thread *thread, bool is_halted, uint64_t time);
uint64_t waits_halted_ns(const struct process *process, uint64_t time); /* so far */
void waits_take(struct replay *replay, const struct record *record);

/* profile.c: samples and the runs of ops. */
void profile_take_sample(struct replay *replay, const struct record *record);
void profile_take_run(struct replay *replay, const struct record *record);
void profile_take_label(struct replay *replay, const struct record *record);

/* op_tracks.c: drawing them. An execution's end closes its module's slices; NULL closes all. */
void op_tracks_add_run(struct replay *replay, struct process *process, const struct op_run *run);
void op_tracks_add_sample(struct replay *replay, struct thread *thread,
                          const struct sample *sample);
void op_tracks_add_gpu_work(struct replay *replay, struct op_tracks *tracks,
                            const struct gpu_work *work);
void op_tracks_close(struct replay *replay, const struct process *process, struct op_tracks *tracks,
                     const char *module);
struct op_tracks *op_tracks_new(const struct gpu_device *device); /* NULL for the CPU */
void op_tracks_free(struct op_tracks *tracks);

/* Fills in the arguments that name an op, or only its module, and returns how many. */
#define MAX_OP_ARGS 7
size_t op_describe(const struct op *op, bool is_known, struct span_arg *args);

/* history.c. Note a thread after each change to it; `sample` may be NULL. history_describe() says
 * what took longest in `stretch` and in `dispatch_ns` more. */
void history_note_span(struct replay *replay, struct thread *thread, uint64_t time);
void history_note(struct replay *replay, struct thread *thread, uint64_t time,
                  const struct sample *sample);
struct moment history_at(const struct thread *thread, uint64_t time);
bool history_has_edge(const struct thread *thread, uint64_t begin, uint64_t end);
struct activity history_describe(const struct thread *thread, struct stretch stretch,
                                 uint64_t dispatch_ns);

/* gpu_queue.c. The last says how much of a stretch that ends now the GPUs surely had work in. */
void gpu_queue_take(struct replay *replay, const struct record *record);
void gpu_queue_begin_execution(struct open_span *execution);
void gpu_queue_advance(struct replay *replay, uint64_t time);
void gpu_queue_end_execution(struct replay *replay, const struct open_span *execution,
                             uint64_t time);
void gpu_queue_forget(struct process *process);
uint64_t gpu_queue_working_ns(const struct process *process, struct stretch stretch,
                              bool host_is_asleep);

/* gpu_idle.c. `launcher` is the Python thread behind a call. Work comes in the order that it began.
 */
struct idle_finder *idle_finder_new(const struct gpu_device *device);
void idle_finder_free(struct idle_finder *finder);
void idle_take_call(const struct replay *replay, struct idle_finder *finder,
                    const struct thread *launcher, struct stretch call,
                    const struct source *source);
void idle_take_work(struct replay *replay, struct idle_finder *finder, const struct gpu_work *work);
void idle_finish(struct replay *replay, struct idle_finder *finder);

/* gpu_calls.c */
void gpu_take_call(struct replay *replay, const struct record *record);
void gpu_take_node(struct replay *replay, const struct record *record);
void gpu_find_origin(struct replay *replay, struct process *process, uint64_t correlation,
                     struct gpu_work *work);
void gpu_calls_free(struct gpu_calls *calls);

/* gpu.c */
struct idle_finder *gpu_idle_finder(const struct gpu_device *device);
const struct gpu_device *gpu_device(struct replay *replay, uint64_t pid, uint64_t ordinal);
void gpu_take_device(struct replay *replay, const struct record *record);
void gpu_take_work(struct replay *replay, const struct record *record);
void gpu_finish(struct replay *replay);
void gpu_free_device(void *device);

/* sched.c: who is on each CPU. */
void sched_take(struct replay *replay, const struct record *record);
void sched_take_neighbour(struct replay *replay, const struct record *record);
void sched_forget(struct replay *replay, uint64_t time);
uint64_t sched_cpu_time(const struct thread *thread, uint64_t time);

static inline uint64_t elapsed(uint64_t from, uint64_t to)
{
    return to > from ? to - from : 0;
}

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
