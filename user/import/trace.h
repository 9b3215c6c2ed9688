/* Other profilers' traces in one form. A reader adds events in any order, and they are then taken
 * out in the order of their begins. All texts are the trace's own, so equal ones have one address.
 */
#pragma once

#include "base/clock.h"
#include "base/containers.h"
#include "base/spool.h"
#include "capture_format.h"

#define EARLIEST_UNIX_TIME (1000000000 * NS_PER_SECOND) /* an earlier time has no date */

enum event_kind {
    /* These are on a thread. */
    EVENT_PYTHON,   /* a call of a function: see python_names.h */
    EVENT_MODULE,   /* a call of an nn.Module */
    EVENT_RANGE,    /* an annotation; its keywords follow it, or `key` is its step's number */
    EVENT_EAGER_OP, /* `key` is its number in autograd's order plus 1, or 0 */
    EVENT_BACKWARD, /* a node of the backward pass, with the `key` of its forward op */
    EVENT_XLA_OP,   /* on a CPU */
    EVENT_DISPATCH,
    EVENT_LAUNCH, /* `key` is XLA's run id if `has_key` */
    EVENT_COMPILE,
    EVENT_RUNTIME, /* any other call of the framework or the driver */
    EVENT_CALL,    /* one of those that may queue work, with its correlation id as `key` */

    EVENT_EXECUTION,  /* of the module `name`, on `device`; `key` is as for a launch */
    EVENT_WORK,       /* on `device`; `key` is its call's, or on a TPU its execution's */
    EVENT_COLLECTIVE, /* the calls of `thread` are for one while this lasts */
    EVENT_GAP,        /* in jitscope's own export: the probes of the group `key` were off */
    EVENT_COUNT,      /* and the module `name` had `key` launches */
    EVENT_ALLOCATOR,  /* `name` has `bytes` in use, and `key` in its pool */
    EVENT_HLO,        /* a piece, from `key` on, of `bytes` bytes; it follows the event */
};

/* An op of XLA's. Each text may be "". */
struct trace_op {
    const char *module;
    const char *name;
    uint64_t program; /* XLA's id for the module plus 1, or 0 */
    const char *op_name;
    const char *sources; /* "FILE:LINE" on each line, the outermost first */
    const char *shape;
    const char *operands;
    uint64_t flops;
    uint64_t bytes;
    enum gpu_purpose purpose;
    bool is_described; /* by the trace itself, so its HLO is not needed */
    bool is_control_flow;
    uint32_t id; /* in the capture, or 0 */
};

/* It follows an EVENT_COLLECTIVE, and may follow work. */
struct trace_collective {
    const char *name;
    const char *group; /* or "" */
    uint64_t bytes;    /* these three are 0 if they are not known */
    uint64_t number;
    uint64_t ranks;
};

struct trace_thread {
    struct trace_process *process;
    const char *name;
    uint64_t own_id; /* as the file has it */
    uint32_t tid;    /* in the capture */
    uint64_t begin;  /* of its events */
    uint64_t end;
    uint64_t events;
    bool has_python;                    /* the trace has its Python calls */
    bool runs_ops;                      /* or dispatches */
    bool runs_python;                   /* whether or not it has those */
    struct host_thread *work;           /* see host_threads.h */
    struct trace_collective collective; /* its latest, which lasts until this time */
    uint64_t collective_end;
};

struct trace_device {
    struct trace_process *process;
    struct record record; /* a RECORD_GPU_DEVICE, without its strings */
    const char *name;
    const char *vendor;
    bool has_work;
    bool is_written;
    bool nests;   /* its work may hold other work, as a TPU's loops do */
    GArray *open; /* see device_work.h */
};

/* One file's. */
struct trace_process {
    enum import_source source;
    const char *file;
    const char *host; /* or "" */
    uint32_t pid;     /* 0 until it is known */
    uint32_t rank;
    uint32_t ranks; /* 0 if it is not known to be one of several */
    uint64_t epoch; /* the Unix time that its events count from, or 0 */
    uint64_t begin; /* of its events, as Unix times once the file has been read */
    uint64_t end;
    uint64_t stopped_at; /* when Python told the profiler to stop, which can take seconds; or 0 */
    uint64_t work_end;   /* of all but Python's calls */
    GHashTable *threads; /* by their own ids */
    GHashTable *devices; /* by their ordinals */
    GHashTable *ops;
    GHashTable *modules; /* the names of those whose HLO it has */
    uint64_t kinds;      /* a bit for each enum event_kind that it has */
    uint64_t skipped;    /* events that could not be read, or had times that cannot be */
    bool is_cut;
    bool is_damaged;
    bool has_shapes;
    bool has_lines;
    enum hlo_home hlo;
    struct host_process *work; /* see host_threads.h */
    uint64_t step;             /* the number of its latest step plus 1, or 0 */
    uint64_t collectives;      /* in that step so far */
};

struct trace_event {
    uint64_t begin;
    uint64_t end;
    struct trace_process *process;
    struct trace_thread *thread; /* these three may be NULL */
    struct trace_device *device;
    struct trace_op *op;
    const char *name;
    const char *detail; /* an op's shapes, work's details or a launch's module; or NULL */
    uint64_t key;
    uint64_t bytes;  /* or an eager op's FLOPs, the `key` of an execution's work, or a bit for each
                        of a range's keywords that is a number */
    uint32_t stream; /* or an execution's device */
    uint8_t kind;
    uint8_t work_kind; /* enum gpu_work_kind */
    uint8_t wait;      /* enum wait_reason, if `is_wait` */
    bool is_wait : 1;
    bool has_key : 1;
};

struct trace {
    GPtrArray *processes;
    GPtrArray *warnings; /* that the files hold */
    struct spool *spool;
    GStringChunk *texts;
    GHashTable *known_texts;
    size_t text_bytes;
    uint64_t serial;
    bool is_full; /* some names, threads or ops were left out */
};

struct trace *trace_new(void);
void trace_free(struct trace *trace);

typedef struct trace Trace;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trace, trace_free)

/* Starts afresh with events, and takes over `scratch`, an empty file. */
void trace_begin(struct trace *trace, int scratch);

const char *trace_text(struct trace *trace, const char *text);
const char *trace_sized_text(struct trace *trace, const char *text, size_t size);

struct trace_process *trace_add_process(struct trace *trace, const char *file);

/* Call it after a file's last event. It moves their times by the process's epoch. */
void trace_end_file(struct trace *trace, struct trace_process *process);

/* These add one if it is new, and return NULL if there are too many. */
struct trace_thread *trace_thread(struct trace *trace, struct trace_process *process, uint64_t id);
struct trace_device *trace_device(struct trace *trace, struct trace_process *process,
                                  uint64_t ordinal);
struct trace_op *trace_op(struct trace *trace, struct trace_process *process, const char *module,
                          const char *name, uint64_t program);

/* Leaves out an event that the process has no room for or whose times cannot be, and counts it. */
#define TRACE_MAX_EXTRA 6000
void trace_add(struct trace *trace, const struct trace_event *event, const void *extra,
               size_t extra_size);

struct sorted_event {
    struct trace_event event;
    uint64_t turn; /* these rise. Work has its turn a little late, after the call that queued it */
    const char *extra;
    size_t extra_size;
};

/* Returns false at the end. `extra` lasts until the next call. */
bool trace_next(struct trace *trace, struct sorted_event *next);

static inline bool process_has(const struct trace_process *process, enum event_kind kind)
{
    return process->kinds >> kind & 1;
}
