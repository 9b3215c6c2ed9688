#include "agent/metrics_text.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "target/process.h"

#define MAX_MEMORY_SERIES 64
#define GPU_READING_LIFE (75 * NS_PER_SECOND) /* over twice the longest time between two */

/* Each metric's lines must come together, so they are gathered apart. */
enum family {
    PROCESSES,
    DEATHS,
    STEPS,
    STEP_COUNT,
    STEP_TIME,
    UNCOUNTED_TIME,
    EXECUTIONS,
    LAUNCHES,
    COMPILES,
    COMPILE_TIME,
    RUN_QUEUE,
    ARRAY_BYTES,
    ROLE_BYTES,
    PROCESS_BYTES,
    ALLOCATOR_BYTES,
    ALLOCATOR_RETRIES,
    EXECUTABLES,
    GPU_USE,
    GPU_CLOCK,
    GPU_POWER,
    GPU_TEMPERATURE,
    GPU_THROTTLED,
    GPU_ECC_ERRORS,
    GPU_FAULT,
    GPU_SILENCE,
    GPU_XIDS,
    LOST,
    GAPS,
    OVERHEAD,
    OWN_CPU,
    OWN_MEMORY,
    FLIGHT,
    DUMPS,
    REFUSALS,
    FAMILY_COUNT
};

static const struct {
    const char *name, *type, *help;
} families[] = {
    {"jitscope_processes", "gauge", "Processes with JAX or PyTorch that are being recorded."},
    {"jitscope_deaths_total", "counter",
     "Processes that were killed, or exited with a failing status."},
    {"jitscope_step_seconds", "histogram", "Steps that were timed one by one."},
    {"jitscope_steps_total", "counter", "All steps, with those that were only counted."},
    {"jitscope_steps_seconds_total", "counter", "The time of all steps."},
    {"jitscope_steps_uncounted_seconds_total", "counter",
     "Time in which steps could not be counted."},
    {"jitscope_execution_seconds", "histogram", "Executions, while they were probed."},
    {"jitscope_launches_total", "counter", "Launches: probed, or estimated for a gap."},
    {"jitscope_compiles_total", "counter", "Compilations, with loads from the persistent cache."},
    {"jitscope_compile_seconds_total", "counter", "Time in those."},
    {"jitscope_run_queue_seconds_total", "counter", "Time that threads waited for a CPU."},
    {"jitscope_array_bytes", "gauge", "Live arrays and tensors, at the latest snapshot."},
    {"jitscope_role_bytes", "gauge",
     "The same for tensors by role, with what Python objects hold."},
    {"jitscope_process_bytes", "gauge", "The resident and the private memory of the processes."},
    {"jitscope_allocator_bytes", "gauge", "What a device's allocator says of itself."},
    {"jitscope_allocator_retries", "gauge",
     "How often it has had to empty its cache and try again."},
    {"jitscope_executables", "gauge", "Live executables."},
    {"jitscope_gpu_use_ratio", "gauge", "The share of the time in which a kernel ran."},
    {"jitscope_gpu_clock_hertz", "gauge", "The clock of a GPU's cores."},
    {"jitscope_gpu_power_watts", "gauge", "What it draws, and its limit."},
    {"jitscope_gpu_temperature_celsius", "gauge", "Its temperature."},
    {"jitscope_gpu_throttled", "gauge", "Whether it is busy and its clock is held down."},
    {"jitscope_gpu_ecc_errors_total", "counter", "Its ECC errors since the driver was loaded."},
    {"jitscope_gpu_fault", "gauge",
     "Whether it is lost, needs a reset, or has failed to remap a row."},
    {"jitscope_gpu_silent_seconds", "gauge", "For how long NVML has not answered about it."},
    {"jitscope_gpu_xids_total", "counter", "Xid events, once for each process that used the GPU."},
    {"jitscope_lost_total", "counter", "What the agent could not keep up with."},
    {"jitscope_gap_seconds_total", "counter", "Time that is missing from the flight recorder."},
    {"jitscope_overhead_seconds_total", "counter", "The estimated delay of the worst-hit job."},
    {"process_cpu_seconds_total", "counter", "The agent's own CPU time."},
    {"process_resident_memory_bytes", "gauge", "The agent's own memory."},
    {"jitscope_flight_recorder_bytes", "gauge", "The flight recorder's size, without dumps."},
    {"jitscope_dumps_total", "counter", "Dumps that the agent had a reason to make."},
    {"jitscope_refusals_total", "counter", "Connections and requests that were refused."},
};

static void put(GString **texts, enum family family, const char *suffix, const char *labels,
                const char *more, double value)
{
    g_string_append_printf(texts[family], "%s%s%s%s%s%s%s %.15g\n", families[family].name, suffix,
                           *labels ? "{" : "", labels, *more ? "," : "", more, *labels ? "}" : "",
                           value);
}

static void put_histogram(GString **texts, enum family family, const char *labels,
                          const struct histogram *histogram)
{
    uint64_t count = 0;
    char bound[32];

    for (size_t i = 0; i <= BUCKET_COUNT; i++) {
        count += histogram->buckets[i];
        if (i < BUCKET_COUNT)
            g_snprintf(bound, sizeof(bound), "le=\"%g\"", histogram_bounds[i]);
        put(texts, family, "_bucket", labels, i < BUCKET_COUNT ? bound : "le=\"+Inf\"",
            (double)count);
    }
    put(texts, family, "_sum", labels, "", (double)histogram->sum_ns / 1e9);
    put(texts, family, "_count", labels, "", (double)count);
}

/* `sums` is by labels, of which a job chooses only so many. */
static void add_to_sum(GHashTable *sums, const char *key, const char *name, const char *more,
                       uint64_t bytes)
{
    g_autoptr(GString) labels = g_string_new(more);

    metrics_add_label(labels, key, name);
    if (g_hash_table_size(sums) < MAX_MEMORY_SERIES || g_hash_table_contains(sums, labels->str))
        g_hash_table_insert(
            sums, g_strdup(labels->str),
            GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(sums, labels->str)) + bytes));
}

static void put_sums(GString **texts, enum family family, const char *labels, GHashTable *sums)
{
    GHashTableIter iterator;
    void *more;
    void *sum;

    g_hash_table_iter_init(&iterator, sums);
    while (g_hash_table_iter_next(&iterator, &more, &sum))
        put(texts, family, "", labels, more, (double)GPOINTER_TO_SIZE(sum));
}

static void add_allocator(GHashTable **sums, const struct allocator_use *use)
{
    GHashTable *bytes = sums[ALLOCATOR_BYTES];

    add_to_sum(bytes, "allocator", use->name, "kind=\"in_use\"", use->in_use);
    add_to_sum(bytes, "allocator", use->name, "kind=\"peak\"", use->peak);
    if (use->limit)
        add_to_sum(bytes, "allocator", use->name, "kind=\"limit\"", use->limit);
    if (use->pool)
        add_to_sum(bytes, "allocator", use->name, "kind=\"pool\"", use->pool);
    if (allocator_knows_free(use))
        add_to_sum(bytes, "allocator", use->name, "kind=\"largest_free\"", use->largest_free);
    if (use->retries)
        add_to_sum(sums[ALLOCATOR_RETRIES], "allocator", use->name, "", use->retries - 1);
}

static void add_snapshot(GHashTable **sums, const struct memory_state *state)
{
    if (state->part == MEMORY_PAGES) {
        add_to_sum(sums[PROCESS_BYTES], "kind", "resident", "", state->resident);
        add_to_sum(sums[PROCESS_BYTES], "kind", "private", "", state->private_bytes);
        return;
    }
    EACH_ITEM (const struct device_use, use, state->devices)
        add_to_sum(sums[ARRAY_BYTES], "device", use->name, "", use->bytes);
    EACH_ITEM (const struct held_arrays, arrays, state->arrays)
        if (arrays->role)
            add_to_sum(sums[ROLE_BYTES], "role", memory_role_name(arrays->role), "", arrays->bytes);
    EACH_ITEM (const struct allocator_use, use, state->allocators)
        add_allocator(sums, use);
}

static void put_memory(GString **texts, const char *job_labels, const struct job_metrics *job)
{
    GHashTable *sums[EXECUTABLES];
    uint64_t executables = 0;
    bool has_executables = false;

    EACH (const struct memory_state, state, job->memory)
        if (state->has_failed) /* the other processes alone would make a wrong sum */
            return;
    for (enum family family = ARRAY_BYTES; family < EXECUTABLES; family++)
        sums[family] = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    EACH (const struct memory_state, state, job->memory) {
        add_snapshot(sums, state);
        executables += state->executables;
        has_executables |= state->part == MEMORY_ARRAYS;
    }
    for (enum family family = ARRAY_BYTES; family < EXECUTABLES; family++) {
        put_sums(texts, family, job_labels, sums[family]);
        g_hash_table_unref(sums[family]);
    }
    if (has_executables)
        put(texts, EXECUTABLES, "", job_labels, "", (double)executables);
}

static void put_gpu(GString **texts, const char *job_labels, const struct gpu_reading *reading)
{
    static const struct {
        enum gpu_gauge gauge;
        enum family family;
        const char *more;
        double scale;
    } series[] = {
        {GAUGE_USE, GPU_USE, "", 0.01},
        {GAUGE_CLOCK, GPU_CLOCK, "kind=\"present\"", 1e6},
        {GAUGE_MAX_CLOCK, GPU_CLOCK, "kind=\"max\"", 1e6},
        {GAUGE_POWER, GPU_POWER, "kind=\"drawn\"", 0.001},
        {GAUGE_POWER_LIMIT, GPU_POWER, "kind=\"limit\"", 0.001},
        {GAUGE_TEMPERATURE, GPU_TEMPERATURE, "", 1},
        {GAUGE_CORRECTED, GPU_ECC_ERRORS, "kind=\"corrected\"", 1},
        {GAUGE_UNCORRECTED, GPU_ECC_ERRORS, "kind=\"uncorrected\"", 1},
    };
    g_autofree char *labels = g_strdup_printf("%s,gpu=\"%u\"", job_labels, reading->index);

    for (size_t i = 0; i < G_N_ELEMENTS(series); i++)
        if (gpu_knows(reading, series[i].gauge))
            put(texts, series[i].family, "", labels, series[i].more,
                (double)gpu_gauge(reading, series[i].gauge) * series[i].scale);
    for (enum gpu_throttle cause = THROTTLE_NONE + 1;
         gpu_knows(reading, GAUGE_SLOWDOWNS) && cause < THROTTLE_COUNT; cause++) {
        g_autofree char *more = g_strdup_printf("cause=\"%s\"", gpu_throttle_name(cause));

        put(texts, GPU_THROTTLED, "", labels, more, gpu_throttle_of(reading) == cause);
    }
    put(texts, GPU_FAULT, "", labels, "", gpu_fault_meaning(reading->faults) != NULL);
    put(texts, GPU_SILENCE, "", labels, "", (double)reading->silent_ns / 1e9);
}

/* Several of a job's processes may use one GPU. */
static void put_gpus(GString **texts, const char *job_labels, const struct job_metrics *job)
{
    const struct gpu_reading *latest[MAX_HEALTH_GPUS] = {0};

    EACH (const struct gpu_reading, reading, job->gpus)
        if (!latest[reading->index] || reading->time > latest[reading->index]->time)
            latest[reading->index] = reading;
    for (size_t i = 0; i < MAX_HEALTH_GPUS; i++)
        if (latest[i] && clock_now() < latest[i]->time + GPU_READING_LIFE)
            put_gpu(texts, job_labels, latest[i]);
    if (job->gpus->len || job->hardware_xids || job->other_xids) {
        put(texts, GPU_XIDS, "", job_labels, "kind=\"hardware\"", (double)job->hardware_xids);
        put(texts, GPU_XIDS, "", job_labels, "kind=\"other\"", (double)job->other_xids);
    }
}

/* The series of the main processes are there from the start, so that a first death is a rise. */
static void put_deaths(GString **texts, const char *job_labels, const struct job_metrics *job)
{
    static const char *const causes[] = {[DEATH_SIGNAL] = "signal",
                                         [DEATH_OUT_OF_MEMORY] = "out_of_memory",
                                         [DEATH_EXIT_STATUS] = "exit_status"};

    for (size_t i = 0; i < DEATH_CAUSE_COUNT; i++) {
        g_autofree char *labels = g_strdup_printf("%s,cause=\"%s\"", job_labels, causes[i]);

        put(texts, DEATHS, "", labels, "role=\"main\"", (double)job->main_deaths[i]);
        if (job->worker_deaths[i])
            put(texts, DEATHS, "", labels, "role=\"worker\"", (double)job->worker_deaths[i]);
    }
}

static void put_job(void *context, const char *job_labels, const struct job_metrics *job)
{
    GString **texts = context;
    GHashTableIter iterator;
    const char *label;
    const struct module_metrics *module;

    put(texts, PROCESSES, "", job_labels, "", (double)job->processes);
    put_deaths(texts, job_labels, job);
    put_memory(texts, job_labels, job);
    put_gpus(texts, job_labels, job);
    put_histogram(texts, STEPS, job_labels, &job->steps);
    put(texts, STEP_COUNT, "", job_labels, "", (double)job->step_count);
    put(texts, STEP_TIME, "", job_labels, "", (double)job->step_ns / 1e9);
    put(texts, UNCOUNTED_TIME, "", job_labels, "", (double)job->uncounted_ns / 1e9);
    put(texts, COMPILES, "", job_labels, "", (double)job->compiles);
    put(texts, COMPILE_TIME, "", job_labels, "", (double)job->compile_ns / 1e9);
    put(texts, RUN_QUEUE, "", job_labels, "", (double)job->run_queue_ns / 1e9);
    g_hash_table_iter_init(&iterator, job->modules);
    while (g_hash_table_iter_next(&iterator, (void **)&label, (void **)&module)) {
        g_autofree char *labels = g_strjoin(",", job_labels, label, NULL);

        put_histogram(texts, EXECUTIONS, labels, &module->executions);
        put(texts, LAUNCHES, "", labels, "source=\"probed\"", (double)module->launches);
        put(texts, LAUNCHES, "", labels, "source=\"estimated\"", module->unprobed_launches);
    }
}

static void put_own(GString **texts, const struct metrics *metrics)
{
    put(texts, LOST, "", "kind=\"event\"", "", (double)metrics->lost_events);
    put(texts, LOST, "", "kind=\"sample\"", "", (double)metrics->lost_samples);
    put(texts, LOST, "", "kind=\"gpu_record\"", "", (double)metrics->lost_gpu_records);
    put(texts, GAPS, "", "cause=\"disk\"", "", (double)metrics->unwritten_ns / 1e9);
    put(texts, GAPS, "", "cause=\"stopped\"", "", (double)metrics->lapsed_ns / 1e9);
    put(texts, GAPS, "", "cause=\"restart\"", "", (double)metrics->restarting_ns / 1e9);
    put(texts, OVERHEAD, "", "", "", (double)metrics->overhead_ns / 1e9);
    put(texts, OWN_CPU, "", "", "", (double)clock_read(CLOCK_PROCESS_CPUTIME_ID) / 1e9);
    put(texts, OWN_MEMORY, "", "", "", (double)process_read_resident(getpid()));
    put(texts, FLIGHT, "", "", "", (double)metrics->flight_bytes);
    put(texts, REFUSALS, "", "", "", (double)metrics->refusals);
    for (enum dump_reason reason = 0; reason < DUMP_REASON_COUNT; reason++) {
        g_autofree char *label = g_strdup_printf("reason=\"%s\"", dump_reason_name(reason));

        put(texts, DUMPS, "", label, "result=\"written\"", (double)metrics->dumps[reason]);
        put(texts, DUMPS, "", label, "result=\"skipped\"", (double)metrics->skipped_dumps[reason]);
    }
}

char *metrics_render(struct metrics *metrics, const struct viewer *viewer)
{
    GString *texts[FAMILY_COUNT];
    GString *all = g_string_new(NULL);

    for (size_t i = 0; i < FAMILY_COUNT; i++)
        texts[i] = g_string_new(NULL);
    metrics_visit(metrics, viewer, put_job, texts);
    put_own(texts, metrics);
    for (size_t i = 0; i < FAMILY_COUNT; i++) {
        g_string_append_printf(all, "# HELP %s %s\n# TYPE %s %s\n%s", families[i].name,
                               families[i].help, families[i].name, families[i].type, texts[i]->str);
        g_string_free(texts[i], true);
    }
    return g_string_free(all, false);
}
