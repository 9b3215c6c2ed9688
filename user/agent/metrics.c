#include "agent/metrics.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "replay/redaction.h"
#include "target/container.h"

#define LINGERING (300 * NS_PER_SECOND)
#define MAX_LABEL_SIZE 128
#define MAX_PARTS 64
#define OTHER_MODULE "module=\"" METRICS_OTHER "\""

const double histogram_bounds[BUCKET_COUNT] = {0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1,
                                               0.3,    1,      3,     10,    30,   100};

const char *dump_reason_name(enum dump_reason reason)
{
    return reason == DUMP_DEATH       ? "death"
           : reason == DUMP_SLOW_STEP ? "slow-step"
                                      : "out-of-memory";
}

/* A job is a GPtrArray of its parts. The first has no credentials, and takes what the others leave
 * when they expire, so that the job's counters never fall. */
#define PART_AT(parts, index) ((struct job_metrics *)(parts)->pdata[index])

static struct job_metrics *new_part(struct credentials credentials)
{
    struct job_metrics *part = g_new(struct job_metrics, 1);

    *part = (struct job_metrics){
        .credentials = credentials,
        .memory = g_ptr_array_new(),
        .gpus = g_ptr_array_new(),
        .modules = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    return part;
}

static void free_part(void *data)
{
    struct job_metrics *part = data;

    g_hash_table_unref(part->modules);
    g_ptr_array_unref(part->memory);
    g_ptr_array_unref(part->gpus);
    g_free(part);
}

void metrics_init(struct metrics *metrics)
{
    *metrics = (struct metrics){.jobs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                              (GDestroyNotify)g_ptr_array_unref)};
}

void metrics_destroy(struct metrics *metrics)
{
    g_hash_table_unref(metrics->jobs);
}

void metrics_add_label(GString *labels, const char *name, const char *value)
{
    g_autofree char *start = g_strndup(value, MAX_LABEL_SIZE);
    g_autofree char *text = text_for_terminal(start);

    g_string_append_printf(labels, "%s%s=\"", labels->len ? "," : "", name);
    for (const char *at = text; *at; at++)
        g_string_append_c(strchr("\\\"", *at) ? g_string_append_c(labels, '\\') : labels, *at);
    g_string_append_c(labels, '"');
}

char *metrics_program(const struct process *process)
{
    g_auto(GStrv) words = redact_command((const char *const *)process->command,
                                         process->command ? g_strv_length(process->command) : 0);
    guint count = g_strv_length(words);

    if (count == 0)
        return g_strdup("");
    return g_path_get_basename(words[g_str_equal(words[count - 1], "-c") ? 0 : count - 1]);
}

static char *label_process(const struct process *process)
{
    const struct identity *identity = &process->identity;
    g_autofree char *uid = g_strdup_printf("%u", credentials_owner(&identity->credentials));
    g_autofree char *container = container_describe(identity->container, identity->name, "", "");
    g_autofree char *program = metrics_program(process);
    GString *labels = g_string_new(NULL);

    metrics_add_label(labels, "uid", uid);
    metrics_add_label(labels, "container", container);
    metrics_add_label(labels, "pod", identity->pod);
    metrics_add_label(labels, "namespace", identity->namespace);
    metrics_add_label(labels, "program", program);
    return g_string_free(labels, false);
}

/* The label of its lightest module if it has at least `count`, or else NULL. */
static const char *find_lightest(const struct job_metrics *job, size_t count, uint64_t *weight)
{
    const struct module_metrics *module;
    const char *lightest = NULL;
    const char *label;
    GHashTableIter iterator;

    if (g_hash_table_size(job->modules) - g_hash_table_contains(job->modules, OTHER_MODULE) < count)
        return NULL;
    g_hash_table_iter_init(&iterator, job->modules);
    while (g_hash_table_iter_next(&iterator, (void **)&label, (void **)&module)) {
        if (strcmp(label, OTHER_MODULE) != 0 && (!lightest || module->weight < *weight)) {
            lightest = label;
            *weight = module->weight;
        }
    }
    return lightest;
}

static struct module_metrics *get_module(struct job_metrics *job, const char *label)
{
    struct module_metrics *module = g_hash_table_lookup(job->modules, label);

    if (!module)
        g_hash_table_insert(job->modules, g_strdup(label),
                            module = g_new0(struct module_metrics, 1));
    return module;
}

static void add_histogram(struct histogram *sum, const struct histogram *more)
{
    for (size_t i = 0; i <= BUCKET_COUNT; i++)
        sum->buckets[i] += more->buckets[i];
    sum->sum_ns += more->sum_ns;
}

static void add_module(void *label, void *data, void *job)
{
    const struct module_metrics *more = data;
    struct module_metrics *sum = get_module(job, label);

    sum->launches += more->launches;
    sum->unprobed_launches += more->unprobed_launches;
    sum->weight += more->weight;
    add_histogram(&sum->executions, &more->executions);
}

static void add_part(struct job_metrics *sum, const struct job_metrics *part)
{
    const char *lightest;
    uint64_t weight;

    sum->processes += part->processes;
    sum->left_at = MAX(sum->left_at, part->left_at);
    sum->compiles += part->compiles;
    sum->compile_ns += part->compile_ns;
    sum->run_queue_ns += part->run_queue_ns;
    for (size_t i = 0; i < DEATH_CAUSE_COUNT; i++) {
        sum->main_deaths[i] += part->main_deaths[i];
        sum->worker_deaths[i] += part->worker_deaths[i];
    }
    add_histogram(&sum->steps, &part->steps);
    sum->step_count += part->step_count;
    sum->step_ns += part->step_ns;
    sum->uncounted_ns += part->uncounted_ns;
    g_ptr_array_extend(sum->memory, part->memory, NULL, NULL);
    sum->hardware_xids += part->hardware_xids;
    sum->other_xids += part->other_xids;
    g_ptr_array_extend(sum->gpus, part->gpus, NULL, NULL);
    g_hash_table_foreach(part->modules, add_module, sum);
    while ((lightest = find_lightest(sum, MAX_METRIC_MODULES + 1, &weight))) {
        add_module(OTHER_MODULE, g_hash_table_lookup(sum->modules, lightest), sum);
        g_hash_table_remove(sum->modules, lightest);
    }
}

static bool left_before(const struct job_metrics *part, uint64_t time)
{
    return part->processes == 0 && part->left_at < time;
}

/* Returns whether the whole job has expired. */
static gboolean expire_parts(void *labels, void *data, void *time)
{
    GPtrArray *parts = data;

    for (guint i = parts->len; i-- > 1;) {
        if (left_before(PART_AT(parts, i), *(uint64_t *)time)) {
            add_part(PART_AT(parts, 0), PART_AT(parts, i));
            g_ptr_array_remove_index(parts, i);
        }
    }
    return parts->len == 1 && left_before(PART_AT(parts, 0), *(uint64_t *)time);
}

/* Jobs that have gone give up their places when they have to, the older ones first. */
static void expire(struct metrics *metrics, size_t room)
{
    for (uint64_t age = LINGERING;; age /= 2) {
        uint64_t time = clock_now() - MIN(age, clock_now());

        g_hash_table_foreach_remove(metrics->jobs, expire_parts, &time);
        if (age == 0 || g_hash_table_size(metrics->jobs) + room <= MAX_METRIC_JOBS + 1)
            return;
    }
}

static struct job_metrics *get_part(GPtrArray *parts, const struct credentials *credentials)
{
    for (size_t i = 0; i < parts->len; i++)
        if (credentials_equal(&PART_AT(parts, i)->credentials, credentials))
            return PART_AT(parts, i);
    if (parts->len == MAX_PARTS)
        expire_parts(NULL, parts, &(uint64_t){UINT64_MAX});
    if (parts->len == MAX_PARTS)
        return PART_AT(parts, 0);
    g_ptr_array_add(parts, new_part(*credentials));
    return PART_AT(parts, parts->len - 1);
}

struct job_metrics *metrics_join(struct metrics *metrics, const struct process *process)
{
    g_autofree char *labels = label_process(process);
    struct credentials credentials = process->identity.credentials;

    if (!g_hash_table_contains(metrics->jobs, labels))
        expire(metrics, 2);
    if (!g_hash_table_contains(metrics->jobs, labels) &&
        g_hash_table_size(metrics->jobs) >= MAX_METRIC_JOBS) {
        g_free(labels);
        labels = g_strdup("program=\"" METRICS_OTHER "\"");
        credentials = (struct credentials){0};
    }

    GPtrArray *parts = g_hash_table_lookup(metrics->jobs, labels);
    if (!parts) {
        parts = g_ptr_array_new_with_free_func(free_part);
        g_ptr_array_add(parts, new_part((struct credentials){0}));
        g_hash_table_insert(metrics->jobs, g_steal_pointer(&labels), parts);
    }

    struct job_metrics *part = get_part(parts, &credentials);
    part->processes++;
    return part;
}

void metrics_leave(struct job_metrics *job)
{
    job->processes--;
    job->left_at = clock_now();
}

char *metrics_module_label(const char *name)
{
    GString *label = g_string_new(NULL);

    metrics_add_label(label, "module", name);
    return g_string_free(label, false);
}

static bool make_room(struct job_metrics *job, uint64_t weight)
{
    uint64_t least = 0;
    const char *lightest = find_lightest(job, MAX_METRIC_MODULES, &least);

    return !lightest || (weight / 2 > least && g_hash_table_remove(job->modules, lightest));
}

struct module_metrics *metrics_module(struct job_metrics *job, const char *label, uint64_t weight)
{
    if (!g_hash_table_contains(job->modules, label) && !make_room(job, weight))
        label = OTHER_MODULE;

    struct module_metrics *module = get_module(job, label);
    module->weight = MAX(module->weight, weight);
    return module;
}

void histogram_add(struct histogram *histogram, uint64_t ns)
{
    size_t bucket = 0;

    while (bucket < BUCKET_COUNT && (double)ns > histogram_bounds[bucket] * 1e9)
        bucket++;
    histogram->buckets[bucket]++;
    histogram->sum_ns += ns;
}

void metrics_visit(struct metrics *metrics, const struct viewer *viewer, job_visitor *visit,
                   void *context)
{
    const char *labels;

    expire(metrics, 0);
    EACH_PAIR (&labels, const GPtrArray, parts, metrics->jobs) {
        struct job_metrics *sum = new_part((struct credentials){0});
        bool is_visible = false;

        EACH (const struct job_metrics, part, parts) {
            if (viewer_may_see(viewer, &part->credentials)) {
                add_part(sum, part);
                is_visible = true;
            }
        }
        if (is_visible)
            visit(context, labels, sum);
        free_part(sum);
    }
}
