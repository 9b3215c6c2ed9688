/* Turns events into records. That means reading the job's files and memory for names, which can
 * take a while, so it is done behind the drain's queue. Not thread-safe, except where it says. */
#pragma once

#include <stdatomic.h>

#include "capture/output.h"
#include "frameworks/inspector.h"
#include "kernel/loader.h"

/* A file that no target has mapped for once or twice this long is closed and forgotten. */
#define SWEEP_INTERVAL (15 * NS_PER_SECOND)

/* What has been seen of one process so far, for the other threads. It is a GLib atomic rc box. */
struct process_counts {
    atomic_uint op_samples;
    atomic_uint runtime_samples;
    atomic_uint launches; /* executions, and calls of the CUDA driver */
    atomic_uint modules;  /* that were met for the first time */
    atomic_bool cupti_is_on;
    atomic_bool driver_is_unprobed; /* for that reason */
    GPtrArray *leases;              /* on the files that its facts point into */
};

struct process_counts *process_counts_new(void);
void process_counts_release(struct process_counts *counts);

struct runtime_facts {
    const struct jaxlib *jaxlib; /* NULL until its probes are on */
    uint64_t jaxlib_bias;
    char jaxlib_version[48];
    const struct jaxlib *plugin;
    uint64_t plugin_bias;
    bool has_cuda;
    struct cpython_view python;
    struct process_counts *counts;
};

/* The resolver's own CPU time. */
struct resolver_costs {
    atomic_uint_fast64_t sample_ns;
    atomic_uint_fast64_t
        reading_ns; /* outside the budget: a new file or module, and the helpers' messages */
};

struct resolver;

/* Borrows its arguments. */
struct resolver *resolver_new(const struct loader *loader, struct record_output *output,
                              const GPtrArray *native_probes);
void resolver_free(struct resolver *resolver);

/* Reads what the first samples of these processes will need. */
void resolver_prepare(struct resolver *resolver, const GArray *pids);

void resolver_event(struct resolver *resolver, const struct event_header *event, size_t size);
void resolver_record(struct resolver *resolver, const struct record *record);
void resolver_learn(struct resolver *resolver, pid_t pid, uint64_t time,
                    const struct runtime_facts *facts);

/* No messages at all mean that this helper will send no more. */
void resolver_helper(struct resolver *resolver, pid_t pid, uint64_t time, const uint8_t *messages,
                     size_t size);

/* Any thread may read these. */
const struct resolver_costs *resolver_costs(const struct resolver *resolver);
