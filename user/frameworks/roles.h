/* The parts that a framework can play. One that has a role has all of its functions. A `state` is
 * what its `attach` gave for that job, and is used on the resolver's thread, unless the role makes
 * one of its own. */
#pragma once

#include "budget/governor.h"
#include "capture/memory_snapshot.h"
#include "frameworks/facts.h"
#include "helper/connection.h"
#include "kernel/loader.h"
#include "symbols/unwind.h"

struct inspection;
struct job;

/* A sample, or the stack of a thread that waits. */
struct unwound_stack {
    const struct stack_event *event;
    const struct native_stack *native;
    struct stack_copy copy;
};

/* Frames' ids, the innermost first. */
struct frame_list {
    uint32_t ids[MAX_STACK_DEPTH];
    size_t count;
};

/* Runs the user's code, whose frames stand in every stack. A fork has its parent's. */
struct interpreter {
    /* Appends the native frames with its own among them. Returns how many of the list's frames lie
     * inside the first `inner` native ones. */
    size_t (*list_frames)(void *state, const struct unwound_stack *stack, size_t inner,
                          struct frame_list *frames);
    /* The id of its own frames alone, as for an op's `traced_in`. */
    uint32_t (*define_trace)(struct job *job, const struct python_stack *stack);
    void (*add_to_sample)(struct job *job, const struct unwound_stack *stack,
                          struct record *sample);
    /* Why a thread waits on a futex, or WAIT_OTHER. */
    enum wait_reason (*explain_futex)(void *state, const struct unwound_stack *stack,
                                      enum sample_role role);

    /* For threads that hold still. The first may give a notice, or no state. */
    void *(*open_threads)(const struct loader *loader, pid_t pid, struct record **notice);
    void (*read_thread)(void *state, uint64_t thread_pointer, struct python_stack *stack);
    void (*close_threads)(void *state);
};

/* What the thread was working for. */
struct stack_owner {
    enum sample_role role;
    uint32_t op;  /* from define_op(); one op of the job's may have an id for each of its scopes */
    size_t inner; /* how many native frames lie inside whatever decided this */
    bool is_inferred;        /* the role and the op are right only on average */
    bool is_executing;       /* it is in an execution */
    const char *thread_name; /* or NULL */
};

/* Runs ops on the host's threads. */
struct op_runtime {
    /* Returns false if the stack is none of its business. The last row of table.h is asked first.
     */
    bool (*attribute)(void *state, const struct unwound_stack *stack, struct stack_owner *owner);
    /* As the interpreter's, which is asked first. */
    enum wait_reason (*explain_futex)(void *state, const struct unwound_stack *stack,
                                      enum sample_role role);
};

/* Makes and frees modules, and code that is in no file. What is read of those can be trusted only
 * while their frees are seen, so its facts are shared once GROUP_COMPILE is on, or held back. */
struct code_generator {
    struct image *(*find_code)(void *state, uint64_t address);
    /* Reads the process, and more of it if `thoroughly`. */
    void (*look_for_code)(void *state, bool thoroughly);
    /* For an address that even that did not explain. */
    const struct place *(*guess_code)(void *state, uint64_t address);
    /* For a job with no probes on its frees: a number that changes when it makes or frees code. */
    uint64_t (*mark_code)(void *state);
    /* With no recording. Returns false, with no error, if the process has no such code. */
    bool (*visit_code)(const struct inspection *inspection,
                       void (*visit)(void *context, const struct image *image), void *context,
                       GError **error);
    /* Adds what the helper needs to fetch its modules. */
    void (*ask_for_modules)(const struct facts *facts, struct connection_request *request);
};

/* Knows of work on a device, which only code inside the job can ask for. */
struct device_tracer {
    /* Adds what the helper needs to trace that work. */
    void (*ask_for_work)(const struct facts *facts, struct connection_request *request);
};

enum job_change {
    JOB_HAS_NEW_FACTS,
    JOB_LOST_STACKS,
    JOB_LOST_EVENTS,
    JOB_ENDS, /* or its recording does */
};

/* Turns the hits of its probes into records. */
struct event_reader {
    void (*take_event)(void *state, const struct event_header *event, size_t size);
    void (*take_window)(void *state, unsigned group, enum window_state window);
    void (*take_change)(void *state, enum job_change change);
};

/* All of it lasts until `stop`. */
struct poll_context {
    pid_t pid;
    const struct facts *facts;
    const struct loader *loader;
    const struct governor *governor;
    void (*write)(void *writer, const struct record *record);
    void *writer;
};

/* Reads now and then what the job counts for itself, such as its launches or its collectives. It
 * runs on the tracker's thread. */
struct counter_reader {
    void *(*start)(const struct poll_context *context); /* is called until it returns a state */
    void (*poll)(void *state, bool is_last);
    void (*stop)(void *state);
    bool explains_hangs; /* so `stacks` runs it too */
};

/* Says what holds the job's memory. It runs on a thread of its own, or with no recording. */
struct memory_reader {
    /* `*state` is NULL at first. The table's last row is asked first, until one has read the
     * snapshot's part. */
    void (*read)(void **state, const struct facts *facts, struct memory_snapshot *snapshot);
    void (*forget)(void *state);
};
