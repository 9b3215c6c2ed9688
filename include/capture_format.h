/* The capture file. docs/capture-format.md describes it; this is the same in C.
 *
 * Old captures must keep opening. So a record type keeps its number and its meaning, and new fields
 * and strings go at the end, with 0 or absence meaning what old captures meant. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "trace_kinds.h"

#define CAPTURE_FILE_NAME "capture.jscope"
#define CAPTURE_MAGIC "JITSCOPE"
#define CAPTURE_VERSION 1
#define CAPTURE_MAX_CHUNK (4U << 20) /* bytes of records, before compression */

struct capture_header {
    char magic[8];
    uint32_t version;
};

struct chunk_header {
    uint32_t stored_size; /* of the zstd frame that follows */
    uint32_t checksum;    /* CRC-32 of that frame */
};

enum record_type {
    RECORD_START = 1,   /* strings: host, kernel release, machine, jitscope's version */
    RECORD_STOP = 2,    /* absent if the recorder died */
    RECORD_NOTICE = 3,  /* strings: its text, its kind, and each field's name and value */
    RECORD_LOSS = 4,    /* events are missing from here up to the next one */
    RECORD_PROCESS = 5, /* strings: the command line's words */
    RECORD_THREAD = 6,  /* strings: its name */
    RECORD_EXEC = 7,
    RECORD_THREAD_EXIT = 8,
    RECORD_PROCESS_EXIT = 9,
    RECORD_WINDOW = 10, /* strings: the group's name, from GROUP_OWN on */
    RECORD_SWITCH = 11,
    RECORD_WAKING = 12,
    RECORD_BEGIN = 13, /* strings: the name, then each keyword and its value */
    RECORD_END = 14,
    RECORD_ARGUMENTS = 15,  /* as BEGIN, with an empty name: more keywords for an open span */
    RECORD_RUN_ID = 16,     /* replaces the key of the thread's open launch */
    RECORD_RUN_FAILED = 17, /* the run with this key ended in an error */
    RECORD_FRAME = 18,      /* strings: the function, and its file or library */
    RECORD_STACK = 19,
    /* strings: op_name, source file, module, instruction, the module's root scope, its shape,
     * its operands' shapes split by ';', the innermost loop that it is in, and an eager op's
     * classes */
    RECORD_OP = 20,
    RECORD_OP_MEMBER = 21, /* of the latest op; strings: op_name, source file */
    RECORD_SAMPLE = 22,
    RECORD_OP_RUN = 23,       /* its time is the run's end */
    RECORD_THREAD_LABEL = 24, /* strings: what the thread is for */
    RECORD_COST = 25,
    RECORD_GPU_DEVICE = 26, /* strings: its name, its UUID, and its maker unless that is NVIDIA */
    RECORD_GPU_CALL =
        27, /* these four come late and in any order, and have the time of their end */
    RECORD_GPU_WORK = 28,
    RECORD_GPU_NODE = 29,
    RECORD_NVTX_RANGE = 30,
    RECORD_GPU_LOSS = 31,
    RECORD_HLO = 32, /* strings: a piece of an HloProto, in base64 */
    RECORD_IDENTITY =
        33,           /* strings: its container's id and name, its pod, and the pod's namespace */
    RECORD_TICK = 34, /* only its time counts */
    RECORD_WAIT = 35, /* the stack of a thread that leaves its CPU, unless it is a snapshot */
    RECORD_RESIDENT = 36,
    RECORD_LAUNCHES = 37,  /* since the last reading; strings: the modules that share the counter */
    RECORD_READING = 38,   /* of XLA's launch counters; it follows what it found */
    RECORD_NEIGHBOUR = 39, /* strings: its name */
    RECORD_RESERVATION = 40, /* of a place in a GPU's queue, for the thread's next execution */
    RECORD_LAPSE =
        41, /* each window that is on is paused from here, until a record says otherwise */
    RECORD_ARRAYS = 42, /* of the next RECORD_MEMORY; strings: shape, device, holder and module */
    RECORD_ALLOCATOR = 43, /* another; strings: its name */
    RECORD_MEMORY = 44,    /* a snapshot; the last ones come after RECORD_STOP, with its time */
    RECORD_PLAN = 45,      /* of an executable's memory; strings: its module */
    RECORD_BUFFER = 46,    /* live at a module's peak; strings: its name and its shape */
    RECORD_EXHAUSTED = 47, /* strings: the message, and the device */
    RECORD_RANK =
        48, /* of one of a job's several processes; strings: their coordinator's address */
    RECORD_SOURCE =
        49, /* after RECORD_STOP; strings: a Python file's path, and some of its lines */
    RECORD_OP_LAUNCH = 50, /* the thread's next call of the CUDA driver is for this eager op */
    RECORD_GPU_TRACING = 51,
    RECORD_DAMAGE = 52,  /* a reader gives this where a part of the file was damaged */
    RECORD_CHUNK = 53,   /* the first of each chunk; a reader checks it, and does not pass it on */
    RECORD_OFF_CPU = 54, /* a sample of a thread's time off its CPU; its time is the end of that */
    RECORD_COLLECTIVE_CALL = 55, /* the thread's next kernel of NCCL's is for this collective */
    RECORD_GPU_STATE = 56,       /* of a GPU that a process uses; strings: its name and UUID */
    RECORD_GPU_XID = 57,         /* an error that the driver reports of such a GPU */
    RECORD_GROUP_READING = 58,   /* voids the process's earlier standings from this source */
    RECORD_GROUP_STANDING = 59,  /* strings: the collective's name, and its group's */
};

/* Who keeps count of the collectives of a group of ranks. */
enum standing_source {
    STANDING_FROM_NCCL = 0,  /* which numbers those of each name, and does not see them end */
    STANDING_FROM_TORCH = 1, /* whose flight recorder numbers them all together */
    STANDING_SOURCE_COUNT,
};

/* The profiler whose trace a capture was made from. */
enum import_source {
    IMPORTED_FROM_JAX = 1,
    IMPORTED_FROM_TORCH = 2,
};

enum gpu_purpose {
    FOR_COMPUTING = 0,
    FOR_TRANSFER = 1, /* to or from the host, or another GPU */
    FOR_COLLECTIVE = 2,
};

/* Where a device's work stands in a run of its op. */
enum work_place {
    WORK_ANYWHERE = 0,
    WORK_FIRST = 1,
    WORK_LATER = 2,
    WORK_RESUMED = 3, /* the rest of one that had others inside it, as a loop on a TPU has */
};

enum hlo_home {
    HLO_NOWHERE = 0,
    HLO_OF_CPU = 1,
    HLO_OF_GPU = 2,
};

enum gpu_tracing {
    GPU_TRACING_RESUMED = 0,
    GPU_TRACING_PAUSED = 1, /* another profiler has CUPTI */
    GPU_TRACING_CUT = 2,    /* the process went before CUPTI had handed over its last records */
};

/* What NVML says of a GPU. */
enum gpu_gauge {
    GAUGE_USE = 0,   /* the percentage of the time in which a kernel ran */
    GAUGE_CLOCK = 1, /* these two are of its cores, in MHz */
    GAUGE_MAX_CLOCK = 2,
    GAUGE_POWER = 3, /* these three are in mW */
    GAUGE_POWER_LIMIT = 4,
    GAUGE_DEFAULT_POWER_LIMIT = 5,
    GAUGE_TEMPERATURE = 6, /* in degrees Celsius */
    GAUGE_SLOWDOWNS = 7,   /* bits of enum gpu_slowdown, among NVML's other reasons */
    GAUGE_CORRECTED = 8,   /* these two count ECC errors since the driver was loaded */
    GAUGE_UNCORRECTED = 9,
    GAUGE_COUNT,
};

/* Why its clock is held down, as NVML numbers it. */
enum gpu_slowdown {
    SLOWDOWN_POWER_CAP = 0x4,
    SLOWDOWN_HARDWARE = 0x8,
    SLOWDOWN_SOFTWARE_THERMAL = 0x20,
    SLOWDOWN_HARDWARE_THERMAL = 0x40,
    SLOWDOWN_POWER_BRAKE = 0x80,
};

enum gpu_fault {
    GPU_FAULT_LOST = 1,
    GPU_FAULT_NEEDS_RESET = 2,
    GPU_FAULT_REMAPPING = 4, /* a bad row of its memory could not be replaced */
};

enum buffer_kind {
    BUFFER_TEMPORARY = 0,
    BUFFER_ARGUMENT = 1,
    BUFFER_OUTPUT = 2,
    BUFFER_DONATED = 3, /* an argument that becomes an output */
    BUFFER_KIND_COUNT,
};

/* A process's memory is read in parts, each at a pace of its own. */
enum memory_part {
    MEMORY_ARRAYS = 0,     /* JAX's arrays, allocators and executables */
    MEMORY_ALLOCATORS = 1, /* PyTorch's */
    MEMORY_OBJECTS = 2,    /* what Python's objects hold, with PyTorch's tensors */
    MEMORY_PAGES = 3,      /* private bytes, and the stacks that touched pages which are kept */
    MEMORY_PART_COUNT,
};

enum memory_role {
    MEMORY_NO_ROLE = 0,
    MEMORY_PARAMETER = 1,
    MEMORY_GRADIENT = 2,
    MEMORY_OPTIMIZER = 3,
    MEMORY_BUFFER = 4,
    MEMORY_ACTIVATION = 5,
    MEMORY_OTHER = 6,
    MEMORY_HOST = 7, /* no array explains it, and it is in no total of arrays */
    MEMORY_ROLE_COUNT,
};

/* In place of a shape, for MEMORY_HOST. */
#define HELD_OBJECTS "Python objects"
#define HELD_NUMPY "NumPy arrays"
#define HELD_NODES "autograd nodes"
#define HELD_BLOCKS "allocator's blocks"
#define HELD_PAGES "new pages"
#define HELD_REUSED "reused pages" /* which no longer hold what their stack wrote */

/* In place of a holder. */
#define HOLDER_NOT_FOUND "(no holder found)"
#define HOLDER_OF_BLOCKS "(no tensor)"

/* In place of an allocator's largest free block. */
#define FREE_NOT_KNOWN UINT64_MAX

enum frame_kind {
    FRAME_NATIVE = 0,
    FRAME_GENERATED = 1,
    FRAME_KERNEL = 2,
    FRAME_PYTHON = 3,
    FRAME_PYTHON_LIBRARY = 4, /* in the standard library, jax or jaxlib */

    FRAME_GPU = 5, /* a kernel, a copy, a call or a range; its file holds its details */

    /* The timeline adds these. They are never stored. */
    FRAME_MODULE, /* named as its root scope; its file is the module's own name */
    FRAME_SCOPE,  /* its file is the class of a numbered module, or "" */
    FRAME_OP,
    FRAME_ROLE,
};

/* What a sampled thread was working for. */
enum sample_role {
    ROLE_OTHER = 0,
    ROLE_PYTHON = 1,
    ROLE_COMPILER = 2,
    ROLE_OP = 3,
    ROLE_RUNTIME = 4, /* dispatch, launch, and the executor between ops */
    ROLE_POOL = 5,    /* a pool's thread that has no task */
    ROLE_UNATTRIBUTED = 6,
    ROLE_TORCH_COMPILER = 7,
    ROLE_GPU,  /* never stored: a GPU's work that no module is known for */
    ROLE_SYNC, /* nor is this: the thread spins until a GPU has done its work */
    ROLE_COUNT,
};

enum wait_reason {
    WAIT_OTHER = 0,
    WAIT_RESULT = 1,
    WAIT_GIL = 2,
    WAIT_PIPE = 3,
    WAIT_DISK = 4,
    WAIT_SLEEP = 5,
    WAIT_LOCK = 6,
    WAIT_CHILD = 7,
    WAIT_COMPILER = 8,
    WAIT_WORK = 9,
    WAIT_STOPPED = 10,
    WAIT_CPU = 11,
    WAIT_QUOTA, /* never stored: the scheduler's records say this */
    WAIT_REASON_COUNT,
};

/* What probes have shown of the shapes of an eager call. A reader keeps the highest. */
enum shape_check {
    SHAPES_CHECKED, /* it was sampled while they were probed */
    SHAPES_ASSUMED, /* it was sampled while they were not */
    SHAPES_VARY,
};

/* An eager op is in no execution. Its op_name is its scopes and its name, taken as they are. */
enum eager_pass {
    NOT_EAGER = 0,
    EAGER_FORWARD = 1,
    EAGER_BACKWARD = 2,
};

/* How surely a step begins each time that something recurs. The highest wins. */
enum step_claim {
    CLAIM_NONE = 0,
    CLAIM_RANGE = 1,
    CLAIM_FUNCTION = 2, /* never stored: every dispatch has it */
    CLAIM_OPTIMIZER = 3,
    CLAIM_NAMED_STEP = 4,
};

/* The keyword of an annotation that the job has numbered as a step. */
#define STEP_KEYWORD "step_num"

/* The name of the Python frame that stands for those that a stack had no room for. */
#define CUT_FRAME "(outer frames cut)"

/* The keyword, once or more, of a compilation's argument types. Spaces split them. */
#define COMPILE_ARGUMENTS "arguments"

/* Two more, if it is known why the function was compiled again: one of these words, and a sentence.
 */
#define COMPILE_CAUSE "cause"
#define COMPILE_REASON "reason"
#define COMPILE_PUBLIC_REASON                                                                      \
    "public_reason" /* of a static argument: the same, without strings                             \
                     */
#define CAUSE_SHAPE "shape"
#define CAUSE_TYPE "type"
#define CAUSE_STRUCTURE "structure"
#define CAUSE_STATIC "static_argument"
#define CAUSE_SHARDING "sharding"
#define CAUSE_FUNCTION "new_function"
#define CAUSE_GUARD "guard"
#define CAUSE_LIMIT "limit" /* it had been compiled too often, so this time it was not */

enum window_state {
    WINDOW_OFF = 0,    /* there is nothing left to probe */
    WINDOW_ON = 1,     /* every hit is recorded */
    WINDOW_PAUSED = 2, /* a gap: the job goes on unseen */
};

enum end_reason {
    END_NORMAL = 0,
    END_CUT = 1,     /* the work goes on past this point */
    END_FREED = 2,   /* an annotation object was destroyed, whether or not it had ended */
    END_CAUGHT = 3,  /* a C++ exception was caught: every span at or below this stack is over */
    END_IF_LEFT = 4, /* as END_CUT, but only if the stack is as at the begin */
};

/* The recorder stops using a stack's id before it has defined this many more. */
#define STACK_ID_LIFE 120000

#define MAX_STACK_DEPTH 2048

/* In place of a pid: all that ran too little to be listed, under the name of the busiest. */
#define SMALL_NEIGHBOURS UINT32_MAX

#define RECORD_MAX_FIELDS 17
#define RECORD_MAX_STRINGS 64
#define RECORD_MAX_STRING_SIZE 8192

/* One record in memory. The members of each struct are its fields in their order on disk. */
struct record {
    uint64_t type;
    uint64_t time; /* CLOCK_BOOTTIME, ns */
    union {
        uint64_t fields[RECORD_MAX_FIELDS];
        struct {
            uint64_t unix_time, cpus, exact, has_helpers;
            uint64_t
                follows_gap; /* of a flight recorder's segment: the one before it is incomplete */
            uint64_t is_thinned; /* of a segment too: some user's processes were taken out of it */
            uint64_t imported;   /* bits of enum import_source */
        } start;
        struct {
            uint64_t unix_time;
            uint64_t is_partial; /* some of an imported trace could not be read */
        } stop;
        struct {
            uint64_t events;
        } loss;
        struct {
            uint64_t bytes; /* that could not be read; 0 if the damage was mended */
        } damage;
        struct {
            uint64_t offset; /* in the file, as it was written */
        } chunk;
        struct {
            uint64_t is_total; /* all records are missing; otherwise compiles and lives go on */
        } lapse;
        struct {
            uint64_t pid, parent, is_new;
        } process; /* also EXEC */
        struct {
            uint64_t pid, tid, is_new;
        } thread; /* also THREAD_EXIT */
        struct {
            uint64_t pid, status, out_of_memory;
            uint64_t unseen; /* it is no longer a target; this also follows an exit that was seen */
        } exit;
        struct {
            uint64_t pid, owner, inner_pid;
            uint64_t birth; /* tells it from others with its pid, in any boot; or 0 */
            /* the rest of its struct credentials */
            uint64_t group, capabilities, pid_namespace, user_namespace, debuggers;
            uint64_t user; /* where `owner` is 0 because that user could not debug it */
        } identity;
        struct {
            uint64_t pid, tid, stack, reason, op, is_snapshot;
            uint64_t is_executing; /* it works on an execution, whether or not `op` is known */
        } wait;
        struct {
            uint64_t pid, tid, stack, reason, op;
            uint64_t asleep_ns, asleep_weight; /* a weight is the time that it stands for, or 0 */
            uint64_t runnable_ns, runnable_weight; /* which came after the sleep */
            uint64_t displaced_ns; /* the last part of that, in which another process had the CPU */
            uint64_t is_throttled;
            uint64_t waker; /* a target's thread, or 0 */
        } off_cpu;
        struct {
            uint64_t pid, bytes;
        } resident;
        struct {
            uint64_t pid, index;
            uint64_t traced_in; /* as for an op: the stack that made them, or 0 */
            uint64_t count, bytes;
            uint64_t dip; /* how far they were seen to fall below the last snapshot's bytes */
            uint64_t part, role;
        } arrays;
        struct {
            uint64_t pid, index, in_use, peak, limit;
            uint64_t pool, largest_free; /* `pool` is 0 if these two are not known */
            uint64_t part;
            uint64_t retries; /* plus 1, or 0 if it keeps no count */
        } allocator;
        struct {
            uint64_t pid, array_records, allocator_records;
            uint64_t taken_at; /* a flight recorder repeats the latest with a later time */
            uint64_t resident, executables;
            uint64_t is_torn;    /* arrays came or went while they were read */
            uint64_t withdraws;  /* it is no snapshot, and the process's earlier ones are void */
            uint64_t has_failed; /* the arrays could not be read, and `taken_at` is 0 */
            uint64_t part;
            uint64_t private_bytes, is_fork; /* of MEMORY_PAGES */
            uint64_t is_ending;              /* its interpreter had begun to free its objects */
        } memory;
        struct {
            uint64_t pid, serial, argument_bytes, output_bytes, temp_bytes, alias_bytes;
        } plan;
        struct {
            uint64_t pid, op, bytes, kind, is_for_backward, could_be_donated;
        } buffer;
        struct {
            uint64_t pid, tid;
            uint64_t traced_in;    /* as for an op: the stack that asked, or 0 */
            uint64_t in_use, pool; /* of the allocator, if `pool` is not 0 */
        } exhausted;
        struct {
            uint64_t pid, index, count;
        } rank;
        struct {
            uint64_t pid, first_line;
            uint64_t is_newer;  /* the file was changed after the process began */
            uint64_t error;     /* an errno, if it could not be read */
            uint64_t continues; /* its first line is the rest of the last record's last */
        } source;
        struct {
            uint64_t pid, count;
            uint64_t program;    /* as for an op, if one executable has the counter */
            uint64_t is_partial; /* it was made or freed between two readings */
        } launches;
        struct {
            uint64_t pid;
            uint64_t is_last; /* no launch of the recording comes after it */
        } reading;
        struct {
            uint64_t pid;    /* 0 if it is in another PID namespace; or SMALL_NEIGHBOURS */
            uint64_t cpu_ns; /* on the targets' CPUs, since its last record */
        } neighbour;
        struct {
            uint64_t pid, group, state;
            uint64_t cost;       /* at a pause: how much of the window the probes themselves took */
            uint64_t has_failed; /* a pause that the kernel caused, and not the budget */
        } window;
        struct {
            uint64_t id, kind, line;
            uint64_t caller; /* a frame, in the stack that an op was traced under; or 0 */
        } frame;             /* ids of each sort count up from 1, and come before their first use */
        struct {
            uint64_t id, parent, frame;
        } stack;
        struct {
            uint64_t id, line, is_control_flow, pid;
            uint64_t program;   /* XLA's id for its module, plus 1; or 0 */
            uint64_t traced_in; /* the innermost frame of that stack; without it, `line` counts */
            uint64_t work;      /* an estimate, which divides the op's time among its members */
            uint64_t bytes;
            uint64_t is_inherited;   /* its scope and line are those of its neighbours */
            uint64_t runs_once;      /* in each execution: it is in no loop and no branch */
            uint64_t loop_traced_in; /* the `traced_in` of its loop */
            uint64_t eager;          /* enum eager_pass */
            uint64_t call;           /* eager ops of one `call` share their shapes; or 0 */
            uint64_t shape_check;    /* enum shape_check, of that call so far */
            uint64_t flops;          /* of one run, if a trace says */
            uint64_t purpose;        /* enum gpu_purpose */
            uint64_t in_hlo;         /* enum hlo_home: that module says the rest, if it is there */
        } op;                        /* also OP_MEMBER */
        struct {
            uint64_t pid, tid, cpu, period, stack;
            uint64_t
                inner; /* how many of the frames lie inside the op, or whatever gave the role */
            uint64_t role, op;
            uint64_t broken; /* the stack does not reach its thread's first frame */
            uint64_t
                inferred; /* the role and the op are drawn from other samples in the same code */
            uint64_t collection;       /* which garbage collection it is in, from 1; or 0 */
            uint64_t full_collections; /* those of every generation that have ended, plus 1; or 0 */
        } sample;
        struct {
            uint64_t pid, op, duration, truncated;
        } run; /* an `op` of 0 could not be named */
        struct {
            uint64_t pid, tid, op;
        } op_launch;
        struct {
            uint64_t pid, tid, stack, bytes;
            uint64_t group;       /* the same in all its ranks, or 0 if it is not known */
            uint64_t number;      /* among the group's collectives of this name, plus 1; or 0 */
            uint64_t rank, ranks; /* in the group; `ranks` is 0 if they are not known */
        } collective; /* the strings are its name, such as "AllReduce", and maybe its group's */
        struct {
            uint64_t pid, source, group;
            uint64_t number;   /* of a collective that it has called, from 1; 0 before the first */
            uint64_t still_ns; /* for which it has called no other in that group */
            uint64_t pending_ns; /* for which this one is known to have been unfinished, or 0 */
            uint64_t bytes;      /* if they must be the same in all ranks; or 0 */
            uint64_t has_all;    /* the group is known to have each rank of the job */
        } standing;              /* also GROUP_READING */
        struct {
            uint64_t spent, lost_samples;
            uint64_t busy, stolen; /* of all the machine's CPUs, as in struct host_load */
        } cost;                    /* totals since the start */
        struct {
            uint64_t pid, ordinal, clock_khz, cores, bandwidth, memory, major, minor;
        } device;
        struct {
            uint64_t pid, tid, duration, frame, correlation, device;
            uint64_t origin; /* a frame, or 0: the op, with the module as its file and the program
                                as its line */
        } call;              /* also NVTX_RANGE */
        struct {
            uint64_t pid, device, stream, duration, frame, correlation, kind, node, bytes;
            uint64_t op;    /* or 0, and then its call tells */
            uint64_t place; /* enum work_place */
        } work;
        struct {
            uint64_t pid, tid, id, original;
            uint64_t origin; /* as for a call */
        } node;
        struct {
            uint64_t pid, state; /* enum gpu_tracing */
        } gpu_tracing;
        struct {
            uint64_t pid, index;  /* which is NVML's, and not the process's ordinal */
            uint64_t round;       /* the same for each process that shares the reading */
            uint64_t is_presumed; /* NVML does not say which processes use it */
            uint64_t silent_ns;   /* for which NVML has not answered; there are no gauges then */
            uint64_t faults;      /* bits of enum gpu_fault */
            uint64_t gauges[GAUGE_COUNT]; /* each plus 1, or 0 if it is not known */
        } gpu_state;
        struct {
            uint64_t pid, index, code;
        } gpu_xid;
        struct {
            uint64_t pid, tid, object;
            uint64_t moved_from; /* 0 at its end, when the GPU has done the work */
        } reservation;
        struct {
            uint64_t numbers;     /* bit n: the nth field is a number */
            uint64_t is_recorded; /* the recorder gave it, and printed it then */
        } notice;
        struct {
            uint64_t pid, on_gpu, offset, total;
        } hlo;
        struct {
            uint64_t cpu, tid, next_tid, state;
            uint64_t priority;  /* of the next thread, less DEFAULT_PRIORITY, as zigzag */
            uint64_t throttled; /* the thread that leaves, or is woken */
        } sched;                /* SWITCH from `tid`; WAKING by `tid` */
        struct {
            uint64_t pid, tid, kind, group, stack, key;
            uint64_t detail;   /* END: enum end_reason. Execution: the device. Annotation: bit n is
                                * set if the nth value is a number. Dispatch and compile: the stack of
                                * its Python  callers. Collective: how long it was queued, or 0. */
            uint64_t program;  /* of an execution on a GPU, as for an op */
            uint64_t is_eager; /* a dispatch of one of the framework's own functions */
            uint64_t step_claim; /* of an annotation: enum step_claim */
            uint64_t place;      /* tells apart the annotations of one name that claim steps; of a
                                    collective, 1 if its caller did not wait for the one before */
        } span;                  /* BEGIN, END, ARGUMENTS, RUN_ID and RUN_FAILED */
    };
    const char *const *strings;
    size_t string_count;
};

static inline const char *record_string(const struct record *record, size_t index)
{
    return index < record->string_count ? record->strings[index] : "";
}

/* The helper's records come whenever CUPTI hands them over. */
static inline bool record_is_in_time_order(const struct record *record)
{
    return record->type == RECORD_BEGIN || record->type == RECORD_END ||
           record->type == RECORD_SWITCH || record->type == RECORD_WAKING ||
           record->type == RECORD_SAMPLE || record->type == RECORD_WINDOW ||
           record->type == RECORD_RESERVATION || record->type == RECORD_OFF_CPU;
}
