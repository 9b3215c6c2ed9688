#include "analysis/tally.h"

#include <string.h>

#include "analysis/drivers.h"
#include "capture/notice.h"

/* A job can put its step number into an annotation's name. */
#define MAX_ROWS 100000
#define OVERFLOW_NAME "(all other names)"

static guint hash_row(const void *data)
{
    const struct tally_row *row = data;

    return g_str_hash(row->name) + g_direct_hash(row->process) + row->kind;
}

static gboolean rows_equal(const void *left, const void *right)
{
    const struct tally_row *a = left;
    const struct tally_row *b = right;

    return a->process == b->process && a->kind == b->kind && a->group == b->group &&
           strcmp(a->name, b->name) == 0;
}

static guint hash_cost(const void *data)
{
    const struct tally_cost *cost = data;

    return g_direct_hash(cost->op) * 31 + g_direct_hash(cost->code) * 8191 +
           g_direct_hash(cost->source) + g_direct_hash(cost->process) +
           g_direct_hash(cost->device) + cost->role;
}

static gboolean costs_equal(const void *left, const void *right)
{
    const struct tally_cost *a = left;
    const struct tally_cost *b = right;

    return a->op == b->op && a->code == b->code && a->source == b->source &&
           a->process == b->process && a->device == b->device && a->role == b->role &&
           a->is_called_back == b->is_called_back;
}

static struct tally_row *find_row(struct sink *sink, const struct process *process,
                                  enum span_kind kind, uint32_t group, const char *name)
{
    struct tally *tally = (struct tally *)sink;
    struct tally_row key = {.name = name, .kind = kind, .process = process, .group = group};
    struct tally_row *row = g_hash_table_lookup(tally->rows, &key);

    if (!row &&
        g_hash_table_size(tally->rows) >= (kind == SPAN_ANNOTATION ? MAX_ROWS : 2 * MAX_ROWS)) {
        key.name = OVERFLOW_NAME;
        row = g_hash_table_lookup(tally->rows, &key);
    }
    if (!row) {
        key.name = g_string_chunk_insert(tally->names, key.name);
        g_hash_table_add(tally->rows, row = g_memdup2(&key, sizeof(key)));
    }
    return row;
}

static struct tally_cost *find_cost(struct tally *tally, struct tally_cost key)
{
    struct tally_cost *cost = g_hash_table_lookup(tally->cost_set, &key);

    if (!cost) {
        g_hash_table_add(tally->cost_set, cost = g_memdup2(&key, sizeof(key)));
        g_ptr_array_add(tally->costs, cost);
    }
    return cost;
}

static guint hash_path(const void *path)
{
    return path ? ((const struct stack *)path)->id : 0;
}

static struct tally_row *find_module(struct sink *sink, const struct process *process,
                                     const char *name)
{
    return find_row(sink, process, SPAN_EXECUTION, GROUP_LAUNCH, name);
}

static void add_program(struct sink *sink, struct tally_row *module, uint64_t id, uint64_t launches)
{
    GHashTable *programs = ((struct tally *)sink)->programs;

    module->programs += !g_hash_table_contains(programs, PROGRAM_KEY(module->process, id));
    add_by_key(programs, PROGRAM_KEY(module->process, id), launches);
}

static void note_time(struct spacing *spacing, uint64_t time)
{
    uint64_t distance = MAX(MAX(time, spacing->latest) - MIN(time, spacing->latest), 1);

    if (spacing->latest && (!spacing->least_ns || distance < spacing->least_ns))
        spacing->least_ns = distance;
    spacing->latest = time;
}

static struct markers *markers_of(struct sink *sink, const struct process *process)
{
    GHashTable *all = ((struct tally *)sink)->markers;
    struct markers *markers = g_hash_table_lookup(all, process);

    if (!markers)
        g_hash_table_insert(all, (void *)process, markers = markers_new(process));
    return markers;
}

static void add_start(struct sink *sink, const struct annotation_start *start)
{
    const struct process *process = start->thread->process;

    markers_add_start(markers_of(sink, process), start);
    if (start->is_counted)
        find_row(sink, process, SPAN_ANNOTATION, GROUP_ANNOTATION, start->name)->starts++;
}

static void add_completion(struct sink *sink, const struct completion *completion)
{
    markers_add_completion(markers_of(sink, completion->process), completion);
}

static void add_queued(struct sink *sink, const struct queued_work *queued)
{
    sample_table_add_busy(((struct tally *)sink)->table, queued->process, BUSY_QUEUED,
                          queued->stretch);
}

static void add_wait(struct sink *sink, const struct wait *wait)
{
    sample_table_add_wait(((struct tally *)sink)->table, wait);
}

static void add_span(struct sink *sink, const struct span *span)
{
    if (span->is_step || span->kind == SPAN_COMPILE)
        markers_add_span(markers_of(sink, span->thread->process), span);
    if (span->kind == SPAN_COLLECTIVE)
        sample_table_add_busy(((struct tally *)sink)->table, span->thread->process, BUSY_EXCHANGING,
                              (struct stretch){span->begin, span->end});
    if (span->unnamed || span->kind == SPAN_DISPATCH || span->kind == SPAN_LAUNCH ||
        span->kind == SPAN_COMPILE || (span->kind > SPAN_NATIVE && span->kind != SPAN_RANGE))
        return;

    struct tally_row *row =
        find_row(sink, span->thread->process, span->kind,
                 span->kind == SPAN_EXECUTION ? GROUP_LAUNCH : span->group, span->name);
    uint64_t length = span->end - span->begin - span->halted_ns;
    if (span->kind != SPAN_EXECUTION)
        note_time(&row->spacing, span->begin);
    else
        memory_log_note_module(((struct tally *)sink)->memory, row->process, row->name);

    row->wall_ns += length;
    row->own_cpu_ns += span->cpu_ns;
    row->observed += span->kind != SPAN_EXECUTION;
    row->whole += !span->truncated;
    row->truncated += span->truncated;
    row->repeats += span->is_repeat;

    row->whole_ns += span->truncated ? 0 : length;
    row->max_ns = MAX(row->max_ns, length);
}

static void add_launch(struct sink *sink, const struct launch *launch)
{
    struct tally_row *row = find_module(sink, launch->process, launch->module);
    struct tally_counted *counted = &row->counted;

    markers_add_launch(markers_of(sink, launch->process), launch);
    note_time(&row->spacing, launch->time);
    row->observed++;
    row->guessed |= launch->guessed;

    if (counted->reading != launch->process->readings)
        counted->after = 0;
    counted->reading = launch->process->readings;

    /* A launch is handed over as its execution begins, which may be after a reading. */
    bool is_since = launch->time >= launch->process->read_at;
    if (counted->reading == 0 || (counted->reading == 1 && !is_since))
        counted->before++;
    else
        counted->after += is_since;
}

/* Modules that share a counter divide it as the probes have seen them. */
static void add_counted(struct sink *sink, const struct counted_launches *event)
{
    double observed = 0;

    markers_add_counted(markers_of(sink, event->process), event);

    for (size_t i = 0; i < event->module_count; i++)
        observed += (double)find_module(sink, event->process, event->modules[i])->observed;

    for (size_t i = 0; i < event->module_count; i++) {
        struct tally_row *row = find_module(sink, event->process, event->modules[i]);
        struct tally_counted *counted = &row->counted;

        counted->is_partial |= event->is_partial;
        counted->mixes_programs |= !event->program;
        if (event->module_count == 1) {
            counted->own += event->count;
        } else {
            counted->shared += event->count;
            counted->guess +=
                (double)event->count *
                (observed > 0 ? (double)row->observed / observed : 1 / (double)event->module_count);
        }
        if (event->program && event->count)
            add_program(sink, row, event->program, event->count);
    }
}

static struct tally_cost *find_runs(struct sink *sink, const struct process *process,
                                    const struct op *op)
{
    return find_cost((struct tally *)sink,
                     (struct tally_cost){.op = op, .process = process, .role = ROLE_OP});
}

static void add_sample(struct sink *sink, const struct sample *sample)
{
    struct tally *tally = (struct tally *)sink;
    struct tally_cost *cost =
        find_cost(tally, (struct tally_cost){.op = sample->op,
                                             .code = sample->op ? sample->code : NULL,
                                             .source = sample->source,
                                             .role = sample->role,
                                             .is_called_back = sample->is_called_back});

    sample_table_add_sample(tally->table, sample);
    add_by_key(tally->paths, sample->path, sample->period);
    cost->samples++;
    cost->inferred += sample->inferred;
    cost->cpu_ns += sample->period;
    if (!sample->op)
        return;

    struct tally_row *row = find_module(sink, sample->thread->process, sample->op->module);
    row->op_cpu_ns += sample->period;
    if (sample->is_unprobed && !sample->op->eager) /* threads that work at once count once */
        row->sampled_ns += MIN(sample->period, elapsed(row->sampled_at, sample->time));
    row->sampled_at = MAX(row->sampled_at, sample->time);
    row->is_scope = sample->op->eager;
    memory_log_note_module(tally->memory, row->process, row->name);
    if (sample->op->runs_once) { /* so its runs can be counted without any probe */
        find_runs(sink, sample->thread->process, sample->op);
        add_program(sink, row, sample->op->program_id, 0);
    }
}

static void add_run(struct sink *sink, const struct op_run *run)
{
    struct tally_cost *cost = find_runs(sink, run->process, run->op);

    cost->runs++;
    cost->wall_ns += run->end - run->begin;
    if (run->op->runs_once)
        add_program(sink, find_module(sink, run->process, run->op->module), run->op->program_id, 0);
}

static void add_gpu_work(struct sink *sink, const struct gpu_work *work)
{
    uint64_t length = work->end - work->begin;
    struct tally_cost *cost =
        find_cost((struct tally *)sink, (struct tally_cost){.op = work->op,
                                                            .code = work->code,
                                                            .source = work->source,
                                                            .device = work->device,
                                                            .role = work->op ? ROLE_OP : ROLE_GPU});

    cost->gpu_count += work->place != WORK_RESUMED;
    cost->gpu_ns += length;
    cost->gpu_runs += work->begins_run;
    cost->copied_bytes += work->kind == GPU_COPY ? work->bytes : 0;
    if (!work->op)
        return;

    if (!cost->module || cost->module->process != work->process)
        cost->module = find_module(sink, work->process, work->op->module);

    struct tally_row *row = cost->module;
    if (!row->by_device)
        row->by_device = g_new0(struct device_times, 1);
    row->by_device->ns[work->device->number] += length;
    row->gpu_ns += length;
    row->is_scope = work->op->eager;
}

static void add_gpu_idle(struct sink *sink, const struct gpu_idle *idle)
{
    struct tally_row *row = find_row(sink, NULL, TALLY_IDLE, GROUP_NONE, idle->name);

    if (idle->site)
        sample_table_add_busy(((struct tally *)sink)->table, idle->process, BUSY_EXPOSED,
                              (struct stretch){.begin = idle->begin, .end = idle->end});
    row->guessed |= idle->is_estimate;
    row->idle = *idle;
    row->observed++;
    row->whole_ns += idle->end - idle->begin;
    row->wall_ns = row->whole_ns;
    row->max_ns = MAX(row->max_ns, idle->end - idle->begin);
}

static void add_collective(struct sink *sink, const struct collective *collective)
{
    exchange_log_add(((struct tally *)sink)->exchanges, collective);
}

static void add_final_state(struct sink *sink, const struct final_state *final_state)
{
    exchange_log_get(((struct tally *)sink)->exchanges, final_state->process)->end = *final_state;
}

static void add_series(struct tally *tally, struct markers *markers, struct step_choice choice)
{
    struct step_series *series = steps_new(markers, choice, tally->drivers);

    if (!series)
        return;
    g_ptr_array_add(tally->series, series);
    if (!series->driver->series)
        account_take_steps((struct driver *)series->driver, series, series->steady.begin);
}

/* Each kind of step that the job has numbered is a series too. */
static void find_steps(struct tally *tally, const struct timeline *timeline, struct loops *loops,
                       const struct process *process)
{
    struct markers *markers = markers_of(&tally->sink, process);
    /* The loops to look in are those of the thread that launches the heaviest function. */
    const struct driver *driver =
        steps_find_driver(tally->drivers, process, step_choice_make(markers, NULL, NULL));
    struct step_choice choice = timeline->step_name
                                    ? step_choice_by_name(markers, timeline->step_name)
                                    : step_choice_make(markers, driver, loops);

    add_series(tally, markers, choice);
    for (size_t i = 0; !timeline->step_name && i < markers->all->len; i++) {
        struct marker *marker = markers->all->pdata[i];

        if (marker->kind == MARKER_NUMBERED && marker != choice.marker)
            add_series(tally, markers, (struct step_choice){.marker = marker});
    }
}

static int compare_series(const void *left, const void *right, void *drivers)
{
    guint ranks[2] = {0};

    g_ptr_array_find(drivers, (*(struct step_series *const *)left)->driver, &ranks[0]);
    g_ptr_array_find(drivers, (*(struct step_series *const *)right)->driver, &ranks[1]);
    return (int)ranks[0] - (int)ranks[1];
}

static void finish(struct sink *sink, struct timeline *timeline)
{
    struct tally *tally = (struct tally *)sink;
    g_autoptr(Loops) loops = loops_new(timeline->source_texts);

    tally->has_several_gpus = timeline->gpus->len > 1;
    sample_table_finish(tally->table);
    drivers_list(tally->table, timeline, tally->drivers);
    drivers_rank(tally->drivers);
    EACH (const struct process, process, timeline->processes)
        if (process->has_probes)
            find_steps(tally, timeline, loops, process);
    drivers_rank(tally->drivers);
    g_ptr_array_sort_with_data(tally->series, compare_series, tally->drivers);
    if (timeline->step_name && tally->series->len == 0)
        g_ptr_array_add(
            timeline->notices,
            notice_new("step_not_found name",
                       "--step matches nothing that was called twice: no annotation or "
                       "compiled function is named '%s' (--by annotation and --by module "
                       "list them)",
                       timeline->step_name));
}

static void free_row(void *row)
{
    g_free(((struct tally_row *)row)->by_device);
    g_free(row);
}

struct tally *tally_new(void)
{
    struct tally *tally = g_new0(struct tally, 1);

    tally->sink = (struct sink){.span = add_span,
                                .launch = add_launch,
                                .counted = add_counted,
                                .gpu_work = add_gpu_work,
                                .gpu_idle = add_gpu_idle,
                                .sample = add_sample,
                                .op_run = add_run,
                                .finish = finish,
                                .annotation_start = add_start,
                                .completion = add_completion,
                                .queued = add_queued,
                                .wait = add_wait,
                                .collective = add_collective,
                                .final_state = add_final_state};
    tally->memory = memory_log_new(&tally->sink);
    tally->plans = plan_log_new(&tally->sink);
    tally->table = sample_table_new();
    tally->markers = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)markers_free);
    tally->paths = g_hash_table_new(hash_path, NULL);
    tally->drivers = g_ptr_array_new();
    tally->series = g_ptr_array_new_with_free_func((GDestroyNotify)steps_free);
    tally->compiles = compile_log_new(&tally->sink);
    tally->collectives = collective_log_new(&tally->sink);
    tally->exchanges = exchange_log_new();
    tally->rows = g_hash_table_new_full(hash_row, rows_equal, free_row, NULL);
    tally->costs = g_ptr_array_new_with_free_func(g_free);
    tally->cost_set = g_hash_table_new(hash_cost, costs_equal);
    tally->programs = g_hash_table_new(NULL, NULL);
    tally->names = g_string_chunk_new(4096);
    return tally;
}

void tally_free(struct tally *tally)
{
    g_hash_table_unref(tally->rows);
    g_hash_table_unref(tally->cost_set);
    g_ptr_array_unref(tally->costs);
    g_hash_table_unref(tally->programs);
    g_string_chunk_free(tally->names);
    g_ptr_array_unref(tally->series);
    g_ptr_array_unref(tally->drivers);
    g_hash_table_unref(tally->markers);
    sample_table_free(tally->table);
    compile_log_free(tally->compiles);
    g_hash_table_unref(tally->paths);
    collective_log_free(tally->collectives);
    g_hash_table_unref(tally->exchanges);
    memory_log_free(tally->memory);
    plan_log_free(tally->plans);
    g_free(tally);
}

const struct tally_row *tally_find_module(const struct tally *tally, const struct process *process,
                                          const char *module)
{
    struct tally_row key = {
        .name = module, .kind = SPAN_EXECUTION, .process = process, .group = GROUP_LAUNCH};

    return g_hash_table_lookup(tally->rows, &key);
}

const struct step_series *tally_find_series(const struct tally *tally,
                                            const struct process *process)
{
    const struct driver *driver = account_driver_of(tally->drivers, process);

    return driver ? driver->series : NULL;
}
