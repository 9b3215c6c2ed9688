/* The contract between the BPF programs and the recorder: map values, attach cookies and the
 * events in the ring buffer. None of it is stored, so it can change freely. */
#pragma once

#include <linux/types.h>

#include "machine.h"
#include "trace_kinds.h"

#define MAX_TARGETS 16384
#define MAX_ATTACHMENTS 16384

/* What a uprobe does when it is hit. */
enum probe_action {
    ACTION_BEGIN,       /* a span with no name or key to read */
    ACTION_END,         /* the normal way out of any span but an annotation */
    ACTION_END_CUT,     /* a tail call: the work goes on where we cannot see its end */
    ACTION_END_IF_LEFT, /* a computed jump, which may be a tail call */
    ACTION_CATCH,
    ACTION_DISPATCH,
    ACTION_COMPILE, /* the label is COMPILE_FROM_CACHE or 0 */
    ACTION_LAUNCH,
    ACTION_RUN_ID,
    ACTION_EXECUTION,
    ACTION_RUN_FAILED,
    ACTION_ANNOTATION_INIT,
    ACTION_ANNOTATION_METADATA,
    ACTION_ANNOTATION_EXIT,
    ACTION_ANNOTATION_FREE,
    ACTION_MODULE_FREE,
    ACTION_JIT_CHANGE,
    ACTION_GPU_EXECUTION,
    ACTION_RESERVE,    /* a place in a GPU's queue is moved to another object */
    ACTION_RELEASE,    /* such an object is destroyed */
    ACTION_BEGIN_VIEW, /* the label says which argument is the name, as a string_view */
    ACTION_BEGIN_TEXT, /* the same for a C string */
    ACTION_SCHEDULE_TASK,
    ACTION_OP_CALL,
    ACTION_OP_RETURN,
    ACTION_OP_AWAIT,  /* something waits for a result that is not ready */
    ACTION_OP_READY,  /* an asynchronous op has ended: one of a graph */
    ACTION_OP_RESUME, /* the same, in a sequence */
};

/* A probe on a conditional jump can count for one direction only. 0 to 15 are x86's condition
 * codes, where flipping bit 0 negates. */
#define CONDITION_ALWAYS 16

union probe_cookie {
    __u64 bits;
    struct {
        __u32 attachment; /* key of the `attachments` map */
        __u8 action;      /* enum probe_action */
        __u8 kind;        /* enum span_kind */
        __u8 condition;
        __u8 label;
    };
};

/* Where to find things in one process. user/runtime/ fills it in; 0 means unknown. */
struct runtime_layout {
    __u64 executable_vtable; /* the address that an xla::cpu::CpuExecutable starts with */
    __u64 module_vtable;     /* the same for an xla::HloModule */
    __u64 copy_vtable;       /* and for an xla::cpu::CopyThunk */
    __u64 jit_descriptor;
    __u16 libcxx_strings;    /* std::string is libc++'s and not libstdc++'s */
    __u16 function_name;     /* std::string in the Python object of a jitted function */
    __u16 executable_module; /* HloModule pointer in an xla::Executable */
    __u16 module_name;       /* std::string in an HloModule */
    __u16 params_collective; /* pointer to {run id, device} in a Thunk::ExecuteParams */
    __u16 instance_offset;   /* a nanobind instance's distance to its C++ object */
    __u16 object_type;       /* from here on, CPython's */
    __u16 object_body;
    __u16 tagged_ints; /* an int has the header of 3.12 and later */
    __u16 type_name;
    __u16 type_flags;
    __u16 str_length;
    __u16 str_state;
    __u16 str_ascii_data;
    __u16 str_compact_data;
    __u16 dict_keys;
    __u16 keys_index_bytes;
    __u16 keys_kind;
    __u16 keys_count;
    __u16 keys_indices;
};

/* How to walk one process's Python frames. */
struct python_layout {
    __u64 interpreters; /* the address of the pointer to the first */
    __u32 interpreter_threads;
    __u16 thread_previous;
    __u16 thread_next;
    __u16 thread_id;
    __u16 thread_frame; /* before 3.13 it points to a _PyCFrame, which points to the frame */
    __u16 has_cframe;
    __u16 cframe_frame;
    __u16 cframe_previous;
    __u16 frame_code;
    __u16 frame_previous;
    __u16 frame_instruction;
    __u16 frame_mark; /* a byte that is at least `entry_mark` where the interpreter was entered */
    __u16 entry_mark;
    __u16 entry_is_shim; /* such a frame lies on the C stack, and runs no code */
    __u16 code_first_line;
    __u16 code_file;
    __u16 code_name;
    __u16 code_lines;
    __u16 code_instructions;
    __u16 frame_locals;
};

#define PYTHON_FRAME_SIZE 80 /* the bytes of a frame, and of a code object, that hold all those */
#define PYTHON_CODE_SIZE 144

/* Tells a code object from an earlier one at the same address. */
#define PYTHON_FINGERPRINT(first_line, file, name, lines)                                          \
    ((__u32)(((file)*31 + (name)) * 31 + (lines)) + (__u32)(first_line)*2654435761U)

struct python_frame {
    __u64 code;
    __u64
        anchor; /* in the native frame that runs this one and those it called, if it is the first */
    __u32 fingerprint;
    __u32 position; /* of the instruction, from the start of the code object */
};

#define THREADS_IN_A_CHUNK 128
#define MAX_PYTHON_THREADS (64 * THREADS_IN_A_CHUNK)

/* The result of the last search for one thread's Python state. */
struct known_thread {
    __u64 state; /* its PyThreadState, or 0 if it had none */
    __u64 pointer;
    __u64 first; /* of the interpreter's threads, at that search */
    __u64 searched_at;
};

/* An event has room for the usual number of frames, unless its stack turns out to be deeper. */
#define PYTHON_CHUNK_FRAMES 64
#define USUAL_PYTHON_FRAMES (2 * PYTHON_CHUNK_FRAMES)
#define MAX_PYTHON_FRAMES (20 * PYTHON_CHUNK_FRAMES)

/* The innermost first. */
struct python_stack {
    __u32 depth;
    __u32 is_cut; /* its outer frames are missing */
    __u64 thread; /* the PyThreadState */
    struct python_frame frames[MAX_PYTHON_FRAMES];
};

/* The size of an event that ends in a python_stack of that many frames. */
#define SIZE_WITH_FRAMES(type, member, count)                                                      \
    (__builtin_offsetof(type, member.frames) + (count) * sizeof(struct python_frame))

/* Time on the targets' CPUs of a process that is not one. */
struct neighbour {
    __u64 cpu_ns;
    __u32 pid;
    char name[16];
};

#define MAX_NEIGHBOURS 256

/* Totals since the start. */
struct counters {
    __u64 samples;
    __u64 sample_ns;
    __u64 lost_samples;
    __u64 skipped_tasks; /* their samples are then inferred or unattributed, and counted as that */
    __u64 sched_events;
    __u64 wait_stacks;
    __u64 target_changes; /* to the map of targets */
};

/* A set of probes counts only while its entry is in the map, so it goes on and off at one moment
 * however long attaching and detaching take. */
struct attachment {
    __u32 pid;
    __u32 group;
    __u64 hits;
    __u64 spent_ns;      /* in the BPF program, without the trap */
    __u64 thunks_offset; /* where a CpuExecutable holds its ThunkExecutor; BPF finds it */
    struct runtime_layout layout;
};

enum event_type {
    EVENT_PROBE,
    EVENT_ANNOTATION,
    EVENT_SWITCH,
    EVENT_WAKING,
    EVENT_FORK,
    EVENT_EXEC,
    EVENT_RENAME,
    EVENT_EXIT,
    EVENT_SAMPLE,
    EVENT_TASK, /* a struct stack_event of the thread that schedules a task */
    EVENT_OP,
    EVENT_WAIT, /* a struct stack_event of a thread that is off its CPU */
};

struct event_header {
    __u64 time;
    __u32 type;
    __u32 losses; /* the low bits of the loss counter: a change marks where events are missing */
    __u32 pid;
    __u32 tid;
};

#define MAX_NAME_SIZE 256

/* Sent without the unused part of `name`, unless it is a struct dispatch_event. */
struct probe_event {
    struct event_header header;
    __u64 stack;
    __u64 key;    /* a run id, or the address of an annotation or a jitted function */
    __u64 module; /* the HloModule of an execution, or where a reservation was moved from */
    __u32 name_size;
    __u32 device;
    __u8 action;
    __u8 kind;
    __u8 group;
    __u8 name_cut;
    __u8 label;
    __u8 only_copies; /* the execution has no op, or a few that are all copies */
    char name[MAX_NAME_SIZE];
};

/* Sent without the unused frames. */
struct dispatch_event {
    struct probe_event probe;
    struct python_stack callers;
};

#define COMPILE_FRAMES 16
#define COMPILE_LOCALS 3

/* Sent without the unused frames. */
struct compile_event {
    struct probe_event probe;
    __u64 locals[COMPILE_FRAMES][COMPILE_LOCALS]; /* of the innermost frames */
    struct python_stack callers;
};

/* XLA's ops are "thunks". One that is asynchronous returns a value that is not ready yet. */
struct op_event {
    struct event_header header;
    __u64 stack;
    __u64 thunk;
    __u64 pointee; /* RESUME: what `thunk` points to, in case that is an iterator */
    __u64 params;  /* tells apart the runs of one thunk on several devices */
    __u64 pending; /* that value */
    __u32 action;
    __u32 unused;
};

/* Some of oneDNN's kernels point the stack pointer at an aligned buffer, on the stack or on the
 * heap, and keep the real one this far into it. */
#define SAVED_SP_AVX 152
#define SAVED_SP_AVX512 120
#define STACK_BUFFER_ALIGNMENT 4096

#define MAX_KERNEL_FRAMES 48

#define MAX_STACK_COPY (256 << 10)
#define TASK_WORDS 6
#define RED_ZONE 128

struct wait_facts {
    __s32 syscall; /* negative if it is in none */
    __u16 state;   /* enum thread_state */
    __u8 for_io;
    __u8 is_snapshot;
};

struct thread_snapshot {
    __u32 pid;
    __u32 tid;
    __u64 switches;
    __u64 is_running;
    __u64 registers[REGISTER_COUNT];
    __u64 stack_top;
    __u64 thread_pointer;
    struct wait_facts wait;
    __u64 kernel_depth;
    __u64 kernel[MAX_KERNEL_FRAMES];
};

/* At `stack_offset` lies the user stack from `stack_address` up, over the unused
 * Python frames. Parts that could not be read are zeros. */
struct stack_event {
    struct event_header header;
    __u64 registers[REGISTER_COUNT];
    __u64 stack_address;
    __u64 lost_before;  /* the count of lost stacks */
    __u64 task_address; /* TASK: the std::function that is scheduled */
    __u64 task[TASK_WORDS];
    struct wait_facts wait;
    __u64 switches; /* of a snapshot's thread */
    __u32 stack_offset;
    __u32 stack_size;
    __u32 period_ns;
    __u32 cpu;
    __u64 kernel_depth;
    __u64 kernel[MAX_KERNEL_FRAMES];
    struct python_stack python;
};

/* A Python object as it was copied. `size` bytes follow, padded to a multiple of 4. */
struct python_value {
    __u16 size;
    __u8 width; /* bytes per character of a str; 0 for struct python_other */
    __u8 cut;
};

struct python_other {
    char type_name[47];
    __u8 tagged_ints; /* as in the layout */
    __u8 body[24];    /* what follows the object's header */
};

#define MAX_ANNOTATION_ARGS 16
#define MAX_PYTHON_TEXT 2048
#define ANNOTATION_VALUES_SIZE 5632

/* `values` holds the name (unless the action is METADATA), then each keyword and its value. */
struct annotation_event {
    struct event_header header;
    __u64 stack;
    __u64 object;
    __u32 action;
    __u32 keywords; /* how many the job passed; fewer may follow */
    __u8 values[ANNOTATION_VALUES_SIZE + sizeof(struct python_value) + MAX_PYTHON_TEXT];
};

/* The header's thread is the one that leaves the CPU, or the waker. */
struct sched_event {
    struct event_header header;
    __u32 cpu;
    __u32 next_tid; /* the thread that gets the CPU, or is woken */
    __u32 state;
    __s32 priority;  /* of the next thread, less DEFAULT_PRIORITY */
    __u32 throttled; /* the thread that leaves, or is woken, has no CPU quota left */
    __u32 unused;
};

struct thread_event {
    struct event_header header;
    __u32 parent; /* FORK: the forking process */
    __u32 status; /* EXIT: as from wait() */
    __u8 last;    /* EXIT: the process ends with this thread */
    __u8 out_of_memory;
    char name[16];
};
