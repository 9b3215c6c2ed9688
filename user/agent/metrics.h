/* What the agent tells Prometheus. Not thread-safe.
 *
 * A series belongs to a job and not to a pid, so restarts and workers add no series. Past the
 * limits on jobs and on modules, the rest share one with the label "(other)". A job's processes
 * may differ in who could debug them, so it is counted in parts, one for each set of credentials,
 * and a viewer gets the sum of the parts that it may see. */
#pragma once

#include "model/gpu_health.h"

#define MAX_METRIC_JOBS 100
#define MAX_METRIC_MODULES 16
#define METRICS_OTHER "(other)"
#define BUCKET_COUNT 13

struct histogram {
    uint64_t buckets[BUCKET_COUNT + 1];
    uint64_t sum_ns;
};

struct module_metrics {
    uint64_t launches;
    double unprobed_launches;
    uint64_t weight;
    struct histogram executions;
};

enum death_cause {
    DEATH_SIGNAL,
    DEATH_OUT_OF_MEMORY,
    DEATH_EXIT_STATUS,
    DEATH_CAUSE_COUNT
};

/* One part of a job. */
struct job_metrics {
    struct credentials credentials;
    uint64_t processes;
    uint64_t left_at;
    uint64_t compiles;
    uint64_t compile_ns;
    uint64_t run_queue_ns;
    uint64_t main_deaths[DEATH_CAUSE_COUNT];
    uint64_t worker_deaths[DEATH_CAUSE_COUNT];
    struct histogram steps; /* those that were timed */
    uint64_t step_count;
    uint64_t step_ns;
    uint64_t uncounted_ns;
    uint64_t hardware_xids;
    uint64_t other_xids;
    GPtrArray *gpus; /* the latest struct gpu_reading of each process's GPUs, which it borrows */
    GHashTable *modules; /* by their label */
    GPtrArray
        *memory; /* the latest struct memory_state of each part of each process, which it borrows */
};

enum dump_reason {
    DUMP_DEATH,
    DUMP_SLOW_STEP,
    DUMP_OUT_OF_MEMORY,
    DUMP_REASON_COUNT
};

struct metrics {
    GHashTable *jobs; /* by their labels */
    uint64_t lost_events;
    uint64_t lost_samples;
    uint64_t lost_gpu_records;
    uint64_t unwritten_ns;
    uint64_t lapsed_ns;
    uint64_t restarting_ns;
    uint64_t overhead_ns;
    uint64_t flight_bytes;
    uint64_t refusals;
    uint64_t dumps[DUMP_REASON_COUNT];
    uint64_t skipped_dumps[DUMP_REASON_COUNT];
};

const char *dump_reason_name(enum dump_reason reason);

/* The script or module that the process runs, or else its executable. Free with g_free(). */
char *metrics_program(const struct process *process);

void metrics_init(struct metrics *metrics);
void metrics_destroy(struct metrics *metrics);

/* A job lasts until its last process has left, and five minutes more. */
struct job_metrics *metrics_join(struct metrics *metrics, const struct process *process);
void metrics_leave(struct job_metrics *job);

/* Two names that are cut or mended to the same label are one series. Free with g_free(). */
char *metrics_module_label(const char *name);

/* A job's set-up runs many small modules, so one of over twice the weight takes the lightest one's
 * place. The result lasts until the next call. */
struct module_metrics *metrics_module(struct job_metrics *job, const char *label, uint64_t weight);

void histogram_add(struct histogram *histogram, uint64_t ns);

extern const double histogram_bounds[BUCKET_COUNT]; /* in seconds */

void metrics_add_label(GString *labels, const char *name, const char *value);

/* Visits each job that the viewer may see, with the sum of the parts that it may see. */
typedef void job_visitor(void *context, const char *labels, const struct job_metrics *job);
void metrics_visit(struct metrics *metrics, const struct viewer *viewer, job_visitor *visit,
                   void *context);
