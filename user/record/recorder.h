/* One recording, from loading BPF to its last record. */
#pragma once

#include <stdint.h>

#include "budget/governor.h"
#include "capture/output.h"
#include "record/target_finder.h"
#include "record/watchers.h"

struct recorder;

struct recorder_options {
    struct selection selection;
    GPtrArray *native_probes; /* struct native_probes */
    bool command_held;        /* the one target is still a copy of jitscope, until the first poll */
    struct governor_options governor;
    bool stacks_only; /* probe nothing but what naming ops takes */
    bool hlo;
    bool gpu;
    bool keeps_graphs;
    bool keeps_cupti;
    bool prefers_plugin;
    bool helper_only; /* no BPF: the targets, without their children, have only what the helper sees
                       */
};

struct recorder_progress {
    uint64_t events;
    uint64_t lost_events;
    size_t processes; /* that are still alive; at least 1 until there has been one */
    bool write_failed;
    bool is_broken; /* it cannot go on, and a notice has said why */
    bool ready;     /* the helpers have begun too */
    uint64_t next_poll_ns;
};

/* Whether such a recording takes CAP_SYS_ADMIN on this kernel. */
bool recorder_needs_admin(const struct recorder_options *options);

/* Does all that is slow or likely to fail, and leaves no file behind. Borrows what `options`
 * points to. Drops CAP_SYS_ADMIN from this thread if it can do without, but not from the keeper. */
struct recorder *recorder_new(const struct recorder_options *options, GError **error);

/* When this returns, the probes are live. A thread of the recorder's uses `output` until the stop.
 */
bool recorder_start(struct recorder *recorder, struct record_output *output, GError **error);

/* For their jobs, a background recording comes closer to what `record` would make. Call this on the
 * thread that polls. */
void recorder_set_watchers(struct recorder *recorder, const struct watchers *watchers);

/* Records the stack of every thread that is off its CPU. Not after the first poll. */
void recorder_take_stacks(struct recorder *recorder);

/* Writes a RECORD_TICK after every event so far, and has the output flushed. */
void recorder_tick(struct recorder *recorder);

/* Call this again after `next_poll_ns`, or events will be lost. */
struct recorder_progress recorder_poll(struct recorder *recorder);

/* Writes the last records, and starts to remove the probes. */
void recorder_stop(struct recorder *recorder);

/* Returns once every probe is gone. */
void recorder_free(struct recorder *recorder);

typedef struct recorder Recorder;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Recorder, recorder_free)
