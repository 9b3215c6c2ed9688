/* What a replay makes of a capture, as plain data: processes, threads, and the spans, waits,
 * samples and other events that it hands to each sink. */
#pragma once

#include "base/containers.h"
#include "capture/notice.h"
#include "model/frontend.h"
#include "model/gpu_activity.h"
#include "model/ids.h"
#include "model/memory.h"
#include "model/programs.h"
#include "model/source_texts.h"
#include "target/credentials.h"

/* What is not known is "". */
struct identity {
    struct credentials credentials;
    const char *container; /* its id */
    const char *name;
    const char *pod;
    const char *namespace;
};

/* For people, or "". Free with g_free(). */
char *identity_describe(const struct identity *identity);

static inline const char *identity_container(const struct identity *identity)
{
    return *identity->name ? identity->name : identity->container;
}

/* A process's place among those of a distributed job. */
struct membership {
    const char *job; /* the address of their coordinator */
    uint32_t index;
    uint32_t count; /* 0 if it is not known to have one */
};

/* How far a process has come in a group's collectives, as its record has it. */
struct standing {
    enum standing_source source;
    const char *name; /* these two are the catalog's */
    const char *group_name;
    uint64_t group;
    uint64_t number;
    uint64_t read_at; /* in Unix time */
    uint64_t still_ns;
    uint64_t pending_ns;
    uint64_t bytes;
    bool has_all;
};

struct process {
    uint32_t pid;
    uint32_t index; /* in timeline.processes; a pid can be used twice */
    const struct process *parent;
    char **command; /* NULL if it was gone before we could read it */
    struct identity identity;
    struct membership rank;
    GArray *standings; /* from the latest readings, or NULL */
    bool has_probes;
    bool exited;
    bool out_of_memory;
    uint64_t exited_at;
    int exit_status;              /* as given to exit(), or 0 */
    char *death;                  /* NULL unless a signal ended it */
    uint64_t gap_ns[GROUP_COUNT]; /* how long each group's probes were paused */
    uint64_t readings;            /* of XLA's launch counters */
    uint64_t read_at;             /* the latest of those */
    uint64_t nameless_launches;   /* that were counted in those gaps, and may be any module's */
    uint64_t uncounted_gap_ns;    /* the part of the gaps in launches that no two of those span */

    bool is_fully_counted;    /* no launch came after the last reading */
    bool has_missed_readings; /* between two of them, so the counters lack some launches */
    bool has_losses;
    bool uses_gpu;
    bool queues_eager_ops; /* some of its eager ops have had work on a GPU */
    bool is_imported;      /* as for the timeline */
    uint64_t halted_ns;    /* stopped, or in a frozen cgroup */
    bool has_op_gaps;
    bool sees_collections;         /* its samples say whether they are in a garbage collection */
    bool sees_collectives;         /* they were probed without a gap */
    bool counts_annotations;       /* and so were the starts of these */
    uint64_t starts_missed_at;     /* the end of the latest gap in which one may have been */
    uint64_t counted_since;        /* the counters have missed no launch from then to `read_at` */
    uint32_t windows[GROUP_COUNT]; /* changes wherever that group may have missed a hit */
    uint64_t probed_since;     /* no launch or start has been missed since then; 0 during a gap */
    uint64_t unprobed_since;   /* or 0 */
    uint64_t unprobed_ns;      /* before that */
    struct process_work *work; /* private */
};

/* All the time in which its launches or the starts of its annotations have had gaps. */
static inline uint64_t process_unprobed_ns(const struct process *process, uint64_t now)
{
    return process->unprobed_ns + (process->unprobed_since && now > process->unprobed_since
                                       ? now - process->unprobed_since
                                       : 0);
}

struct thread {
    uint32_t tid;
    uint32_t index;          /* in timeline.threads */
    struct process *process; /* known by the thread's first span, but maybe not its first switch */
    char *name;
    uint64_t begin; /* its life within the recording; `end` is 0 while it lasts */
    uint64_t end;
    uint64_t found_at; /* later than `begin` if its process became a target only then */
    bool runs_python;
    bool dispatches; /* it was seen to call a jitted function, or to begin a step */
    uint64_t cpu_ns;
    uint64_t runnable_ns;  /* waiting for a CPU */
    uint64_t throttled_ns; /* the part of that for its CPU quota */
    uint64_t displaced_ns; /* the part in which a process outside the recording had its CPU */
    uint64_t switches;     /* times that it got one */
    bool estimated;        /* it ran in a gap of the scheduler's events, where only samples count */
    struct thread_work *work; /* private */
};

struct span_arg {
    const char *key;
    enum {
        ARG_TEXT,
        ARG_LABEL, /* text that comes up again and again */
        ARG_INT,
        ARG_UINT,
        ARG_DOUBLE
    } type;
    union {
        const char *text;
        int64_t integer;
        uint64_t natural;
        double real;
    };
};

#define MAX_SPAN_ARGS 40

/* Spans are handed over as they end. On one lane of one thread they nest properly, and no two
 * begin at the same time. Lane 0 has all that fit; a span that crosses another gets a higher one.
 */
struct span {
    enum span_kind kind;
    const char *name;
    const struct thread *thread;
    uint32_t group;
    uint32_t lane;
    uint64_t begin;
    uint64_t end;
    uint64_t cpu_ns;    /* of its own thread */
    uint64_t halted_ns; /* of an execution: while its process was stopped or frozen */
    bool truncated;     /* its true begin or end was not seen */
    bool is_step;       /* an annotation that the job numbered as one */
    bool unnamed;       /* it began before its probes did, so `name` only says that */
    bool is_repeat;     /* an execution whose launch has had one on another device */
    uint64_t flow_out;  /* a dispatch and the executions that it caused share an id; 0 is none */
    uint64_t flow_in;
    const struct span_arg *args;
    size_t arg_count;
};

/* Handed over once for each launch, when it is known which module it ran. */
struct launch {
    const struct process *process;
    const char *module;
    uint64_t time;
    bool guessed;                /* no execution has confirmed the name */
    const char *function;        /* or "" */
    const struct stack *callers; /* or NULL */
    bool is_eager;               /* its function is one of the framework's own */
    uint32_t tid;
    uint32_t function_id; /* tells apart functions of one name; or 0 */
    uint32_t window;      /* its process's, as it was launched */
};

/* When the work of a launch was done. */
struct completion {
    const struct process *process;
    const char *module; /* or NULL */
    uint64_t launched_at;
    uint64_t done_at;
    uint64_t busy_ns;
    bool is_unseen; /* its probes went off at `done_at`, before its work was done */
};

/* An annotation begins. Its span may not be probed. */
struct annotation_start {
    const struct thread *thread;
    const char *name;
    uint64_t time;
    enum step_claim claim;
    uint32_t place;
    bool is_numbered; /* the job declared it a step, with this number */
    int64_t number;
    uint32_t window;
    bool is_counted; /* it is from GROUP_STARTS */
};

/* A time in which a process had work queued for a GPU. */
struct queued_work {
    const struct process *process;
    struct stretch stretch;
};

/* What one of XLA's counters says, between two readings. It includes the launches that were probed.
 */
struct counted_launches {
    const struct process *process;
    const char *const *modules; /* several if they share the counter */
    size_t module_count;
    uint64_t count;
    uint64_t program;
    bool is_partial; /* there may have been more */
    uint64_t time;
    uint64_t length_ns; /* between the two readings, and the part of it in which probes were off */
    uint64_t gap_ns;
};

struct compilation {
    const struct process *process;
    const struct thread *thread;
    const char *function;
    const struct source *source; /* or NULL */
    char **arguments;            /* or NULL */
    const char *cause; /* these two are as COMPILE_CAUSE and COMPILE_REASON have them, or NULL */
    const char *reason;
    uint64_t end;
    uint64_t tracing_ns; /* these two are 0 if they are unknown */
    uint64_t lowering_ns;
    uint64_t xla_ns;
    bool from_cache;
    bool truncated;
    bool begun_before; /* the recording */
    enum frontend frontend;
};

/* A sample of a thread's time off its CPU. */
struct wait {
    const struct thread *thread;
    const struct thread *waker; /* NULL unless a target ended it */
    const struct stack *stack;  /* or NULL */
    const struct op *op;        /* or NULL */
    enum wait_reason reason;
    uint64_t begin;
    uint64_t end;
    uint64_t weight_ns; /* the time that it stands for: its own length, or more if it was sampled */
    bool is_unseen;     /* only a lack of samples shows it, so it may be many waits, of any kind */
};

const char *wait_reason_name(enum wait_reason reason, bool for_people);

/* A snapshot of a thread that is off its CPU. */
struct resting_stack {
    const struct thread *thread;
    const struct stack *stack;
    enum wait_reason reason;
    const struct op *op; /* or NULL */
    bool is_executing;
};

/* An exchange with other processes, on one or more of a process's devices. */
struct collective {
    const struct process *process;
    uint64_t begin;
    uint64_t end;
    uint64_t busy_ns; /* these add up to the process's time in any collective */
    uint32_t run_id;  /* of its execution, or PyTorch's number for it */
    bool has_run_id;
    bool is_from_queueing; /* `begin` is when it was asked for, and not when a thread was free */
    bool joins;            /* its caller went on without waiting for the one before it */
    bool truncated;
};

/* Where a process stands as the recording ends. Its texts are the catalog's. */
struct final_state {
    const struct process *process;
    uint64_t since;    /* when its present execution or collective began, or 0 if it is in none */
    bool began_before; /* that, as far as is known */
    bool is_collective;
    bool is_running; /* an op, which otherwise waits */
    bool is_stopped;
    const char *module; /* these three may be NULL */
    const char *collective;
    const struct op *op;
    const struct stack *stack; /* of the thread that steps, or NULL */
    bool is_asleep;            /* these two are that thread's too */
    enum wait_reason reason;
};

struct resident {
    const struct process *process;
    uint64_t time;
    uint64_t bytes;
};

/* On each CPU, `from` is the `to` of the switch before. A NULL thread is TID_IDLE or TID_OTHER. */
struct sched_change {
    uint32_t cpu;
    uint64_t time;
    uint32_t from_tid; /* for a wake-up: the waker */
    uint32_t to_tid;
    const struct thread *from;
    const struct thread *to;
    uint32_t state;   /* of `from`, after a switch */
    int32_t priority; /* of `to`, as the kernel counts */
    uint64_t since;   /* when `from` got the CPU */
};

struct sample {
    const struct thread *thread;
    uint32_t cpu;
    uint64_t time;
    uint64_t period; /* the CPU time that it stands for */
    enum sample_role role;
    const struct op *op;         /* if the role is ROLE_OP */
    bool inferred;               /* the role and the op are right only on average */
    const struct frame *code;    /* the generated kernel or the function that it was in, or NULL */
    const struct source *source; /* the line that its thread was at or that launched it, or NULL */
    bool is_unprobed;            /* its process's launches were not being probed */
    bool is_called_back; /* it is in Python that its op called, and `source` is a line of that */
    const struct stack *stack; /* as it was */
    const struct stack *path;  /* Python caller, module, scopes, op, native code; never empty */
    uint64_t collection;       /* these two are as in its record */
    uint64_t full_collections;
};

const char *role_name(enum sample_role role);

struct op_run {
    const struct process *process;
    const struct op *op;
    uint64_t begin;
    uint64_t end;
    bool truncated;
};

struct gpu_device {
    uint32_t number; /* below MAX_GPUS: its ordinal, unless another GPU has that */
    char *name;
    char *uuid;
    char *vendor;
    uint64_t clock_khz, cores, bandwidth, memory, major, minor;
    struct device_work *work; /* private */
};

/* The collectives on a GPU that agree in all this. Its texts are the catalog's. */
struct collective_site {
    const char *name;            /* such as "AllReduce" */
    const char *group;           /* or NULL */
    const struct source *source; /* or NULL */
    uint32_t ranks;              /* or 0 */
};

struct gpu_reading; /* these two are in model/gpu_health.h */
struct gpu_xid;

/* A kernel, a copy or a memset. These are handed over late, and mostly in the order that they
 * began. */
struct gpu_work {
    uint64_t begin;
    uint64_t end;
    const struct process *process;
    const struct gpu_device *device;
    uint32_t stream;
    uint32_t lane; /* on one lane of a stream, none overlap */
    enum gpu_work_kind kind;
    const struct frame *code;
    uint64_t node;
    uint64_t bytes;       /* of a collective too, if its call was seen */
    uint64_t correlation; /* the flow of the call that queued it, or 0 */
    enum gpu_purpose purpose;
    const struct collective_site *site; /* if that is FOR_COLLECTIVE */
    uint32_t meeting;                   /* the same for that collective in every rank; or 0 */
    const struct source *source;        /* the line that launched it, or NULL */
    const struct op *op;                /* NULL if even the module is unknown */
    bool op_is_known;
    bool is_inferred; /* the op is right only on average */
    bool is_first;    /* of its call's */
    enum work_place place;
    bool begins_run; /* of its op, which may have several kernels */
    const struct span_arg *args;
    size_t arg_count;
};

enum idle_cause {
    IDLE_UNKNOWN,
    IDLE_DISPATCH,
    IDLE_PYTHON,
    IDLE_INPUT,
    IDLE_COMPILE,
    IDLE_TRANSFER,
    IDLE_COLLECTIVE,
    IDLE_SCHEDULER,
    IDLE_QUEUED,
};

const char *idle_cause_name(enum idle_cause cause);

/* A time in which a GPU computed nothing. */
struct gpu_idle {
    const struct gpu_device *device;
    uint64_t begin;
    uint64_t end;
    const char *name; /* the cause in words, with its line and its GPU */
    enum idle_cause cause;
    const struct source *source; /* or NULL */
    bool is_estimate;
    bool has_work;                 /* a transfer or a collective ran all through it */
    const struct process *process; /* these two are of that work, or of the next */
    const struct collective_site *site;
};

/* A slice on a track that is not a thread's. Marks on one track nest as spans do, and an instant
 * has `end` equal to `begin`. */
struct mark {
    const struct process *process; /* NULL for the whole recording */
    const char *track;
    bool on_gpu; /* it shows the scope or the line of a GPU's work, which xprof derives by itself */
    uint32_t rank;        /* where a viewer lets us choose, the tracks are in this order */
    const char *category; /* NULL for jitscope's own remarks */
    const char *text;
    uint64_t begin;
    uint64_t end;
    const struct span_arg *args;
    size_t arg_count;
    /* Marks that share this, if it is not NULL, their process and their rank differ only in time.
     */
    const void *series;
};

/* A process outside the recording that ran on the targets' CPUs. */
struct other_process {
    uint32_t pid; /* 0 stands for all in other PID namespaces; see also SMALL_NEIGHBOURS */
    uint64_t cpu_ns;
    char name[];
};

struct quality {
    uint64_t lost_events;
    uint64_t truncated_spans;
    uint64_t samples;
    uint64_t sampled_ns;
    uint64_t lost_samples;
    uint64_t host_busy_ns;    /* of all the machine's CPUs; 0 if it is not known */
    uint64_t host_stolen_ns;  /* which the hypervisor kept from them, on top of that */
    uint64_t unnamed_samples; /* whose innermost function has no name */
    uint64_t broken_stacks;
    uint64_t gpu_executions;
    uint64_t gpu_records;
    uint64_t lost_gpu_records;
    uint64_t gpu_ns; /* of all the work */
    uint64_t inferred_samples;
    uint64_t op_samples; /* these two are the samples of XLA's work */
    uint64_t unattributed_samples;
    uint64_t scopeless_samples; /* of the first: whose op has no scope */
    double coverage; /* the share of time with launch and annotation probes on, and the timers */
    double sched_coverage;
    double overhead; /* the recorder's estimate of the slowdown; negative if it made none */
    bool complete;   /* the recorder stopped in good order */
};

/* Of XLA's work, and of its ops. Each is 0 if there are too few samples to tell. */
#define QUALITY_LEAST_SAMPLES 30
double quality_unattributed_share(const struct quality *quality);
double quality_scopeless_share(const struct quality *quality);

struct timeline {
    char *host;
    char *kernel;
    char *machine;
    uint32_t cpus;
    unsigned frontends;  /* a bit for each that was seen */
    bool is_exact;       /* it was recorded with --exact */
    bool is_imported;    /* from another profiler's trace, which has no scheduler's events */
    bool is_redacted;    /* it is for an output that may be passed on: see replay/redaction.h */
    bool lacks_evidence; /* that took away something which a report would print */
    uint64_t begin;
    uint64_t end;
    uint64_t unix_begin;
    const char *step_name;    /* as --step has it, or NULL */
    uint64_t sampled_from;    /* when the timers first went on */
    uint64_t period;          /* of the latest sample, or 0 */
    struct busy_time *lapses; /* in which nothing was sampled */
    GPtrArray *processes;
    GPtrArray *threads;
    GPtrArray *notices;            /* see capture/notice.h */
    GPtrArray *traced_annotations; /* the first few names */
    GHashTable *neighbours;        /* a pid to its struct other_process */
    GPtrArray *gpus;
    GHashTable *collective_sites;
    GPtrArray *gpu_health; /* see model/gpu_health.h */
    struct gpu_activity *gpu_activity;
    struct programs *programs;
    struct source_texts *source_texts;
    struct catalog *catalog;
    struct ids *ids;
    struct quality quality;
};

/* Whose words a report uses. With both frontends or neither, that is JAX. */
static inline enum frontend timeline_frontend(const struct timeline *timeline)
{
    return timeline->frontends == 1U << FRONTEND_TORCH ? FRONTEND_TORCH : FRONTEND_JAX;
}

/* Embed this in a sink's own struct. Any callback may be NULL. Pointers to threads, processes and
 * what is in the catalog last as long as the timeline; all others only for the call. */
struct sink {
    struct sink *next; /* another that is handed each event after this one, or NULL */
    void (*start)(struct sink *sink, const struct timeline *timeline);
    /* At its first probes, a change of its identity, and its exit. */
    void (*process)(struct sink *sink, const struct process *process);
    void (*finish)(struct sink *sink, struct timeline *timeline); /* it may add notices */
    void (*annotation_start)(struct sink *sink, const struct annotation_start *start);
    void (*completion)(struct sink *sink, const struct completion *completion);
    void (*queued)(struct sink *sink, const struct queued_work *queued);
    void (*compilation)(struct sink *sink, const struct compilation *compilation);
    void (*wait)(struct sink *sink, const struct wait *wait);
    void (*resting)(struct sink *sink, const struct resting_stack *resting);
    void (*collective)(struct sink *sink, const struct collective *collective);
    void (*final_state)(struct sink *sink, const struct final_state *final_state);
    void (*resident)(struct sink *sink, const struct resident *resident);
    void (*gpu_reading)(struct sink *sink, const struct gpu_reading *reading);
    void (*gpu_xid)(struct sink *sink, const struct gpu_xid *xid); /* also drawn, as a mark */
    void (*memory)(struct sink *sink, const struct memory_state *state);
    void (*memory_failed)(struct sink *sink, const struct memory_state *state);
    void (*memory_withdrawn)(struct sink *sink, const struct process *process); /* all so far */
    void (*plan)(struct sink *sink, const struct memory_plan *plan);
    void (*buffer)(struct sink *sink, const struct peak_buffer *buffer);
    void (*failed_allocation)(struct sink *sink, const struct failed_allocation *failure);
    void (*span)(struct sink *sink, const struct span *span);
    void (*launch)(struct sink *sink, const struct launch *launch);
    void (*counted)(struct sink *sink, const struct counted_launches *counted);
    void (*sched_switch)(struct sink *sink, const struct sched_change *event);
    void (*waking)(struct sink *sink, const struct sched_change *event);
    void (*mark)(struct sink *sink, const struct mark *mark);
    void (*gpu_work)(struct sink *sink, const struct gpu_work *work);
    void (*gpu_idle)(struct sink *sink, const struct gpu_idle *idle); /* also drawn, as a mark */
    void (*sample)(struct sink *sink, const struct sample *sample);
    void (*op_run)(struct sink *sink, const struct op_run *run); /* it is also drawn, as marks */
};

static inline void sink_attach(struct sink *sink, struct sink *follower)
{
    follower->next = sink->next;
    sink->next = follower;
}
