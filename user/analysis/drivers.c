#include "analysis/drivers.h"

#include "base/clock.h"
#include "base/sorted.h"
#include "model/frame_marks.h"

#define SHORTEST_PIECE (100 * NS_PER_MS) /* that a pool's rows are cut into */
#define MOST_PIECES 1000

/* While its process has no other work in flight. */
static enum part own_part(const struct row *row)
{
    if (row->reason == WAIT_STOPPED)
        return PART_BLOCKED;
    if (row->role == ROLE_COMPILER || row->role == ROLE_TORCH_COMPILER ||
        row->reason == WAIT_COMPILER ||
        stack_has_mark(row->stack, MARK_TRACING | MARK_LOWERING | MARK_COMPILER))
        return PART_COMPILE;
    if (row_is_runnable(row))
        return PART_RUNNABLE;
    if (row->reason == WAIT_RESULT || stack_has_mark(row->stack, MARK_EXECUTOR))
        return PART_EXECUTION;
    if (row->reason != RUNNING)
        return PART_BLOCKED;
    if (row->op || row->role == ROLE_UNATTRIBUTED)
        return PART_EXECUTION;
    return (row->role == ROLE_RUNTIME || stack_has_mark(row->stack, MARK_CACHE_MISS)) &&
                   !stack_has_mark(row->stack, MARK_CHECKPOINT)
               ? PART_DISPATCH
               : PART_PYTHON;
}

static bool waits_for_work(const struct row *row)
{
    const struct stack *stack = row_is_asleep(row) ? row->stack : NULL;

    while (stack && (!frame_is_python(stack->frame) || stack->frame->marks & MARK_PLUMBING))
        stack = stack->parent;
    return stack && stack->frame->marks & MARK_SERVING && row->reason != WAIT_GIL;
}

struct labelling {
    const struct sample_table *table;
    const struct driver *driver;
    GArray *rows;
    /* To work in flight, by error diffusion over the rows too short to split. */
    double owed_ns[PART_COUNT];
};

static void put_row(struct labelling *labelling, struct row row, double ns, enum part part)
{
    row.waits *= (float)(ns / row.ns);
    row.doubt_ns *= (float)share(row.ns, ns); /* each part is as uncertain as the other */
    row.ns = ns;
    row.part = part;
    row.is_idle = part == PART_BLOCKED && (row_is_vacant(&row) || waits_for_work(&row));
    if (ns > 0)
        g_array_append_val(labelling->rows, row);
}

/* While work is in flight the job is getting on, whatever its driver does. Where CUPTI shows a GPU
 * to be idle, a wait for it is the host's own part of a call, and so is an op that queues its work.
 */
static void label(struct labelling *labelling, struct row row)
{
    const struct timeline *timeline = labelling->driver->timeline;
    const struct process *process = labelling->driver->thread->process;
    struct stretch extent = row_instant(&row);
    bool is_measured = gpu_activity_covers(timeline->gpu_activity, process->pid, extent);
    uint64_t queued_ns =
        is_measured ? busy_time_within(
                          gpu_activity_of(timeline->gpu_activity, process->pid, ALL_GPUS), extent)
                    : sample_table_busy_ns(labelling->table, process, BUSY_QUEUED, extent);
    bool only_queues = is_measured && process->queues_eager_ops;
    double busy_ns =
        row.ns * MAX(share(queued_ns, stretch_length(extent)), only_queues ? 0 : row.working);

    if (row.role == ROLE_SYNC || (row_is_asleep(&row) && stack_has_mark(row.stack, MARK_SYNC)))
        row.reason = WAIT_RESULT;
    row.is_collecting = row.collection || (row.reason == WAIT_GIL &&
                                           2 * sample_table_busy_ns(labelling->table, process,
                                                                    BUSY_COLLECTING, extent) >
                                               stretch_length(extent));

    enum part part = own_part(&row);
    if (is_measured && part == PART_EXECUTION && (row.reason == WAIT_RESULT || only_queues))
        part = PART_DISPATCH;
    row.is_queued = !is_measured && row.reason == WAIT_RESULT &&
                    (process->uses_gpu || stack_has_mark(row.stack, MARK_SYNC));
    if (part == PART_COMPILE || row.reason == WAIT_STOPPED ||
        (part == PART_EXECUTION && !queued_ns)) {
        busy_ns = row.doubt_ns = 0;
    } else if (busy_ns < row.ns &&
               (row.grain_ns > 0 || (!queued_ns && row.ns <= (double)timeline->period))) {
        labelling->owed_ns[part] += busy_ns;
        busy_ns = busy_ns > 0 && labelling->owed_ns[part] > row.ns / 2 ? row.ns : 0;
        labelling->owed_ns[part] -= busy_ns;
    }
    put_row(labelling, row, row.ns - busy_ns, part);
    row.is_queued |= queued_ns > 0;
    put_row(labelling, row, busy_ns, PART_EXECUTION);
}

/* The waits say how long the thread ran, and the timer's samples only divide that time. */
static void weigh_running(const struct driver *driver)
{
    double wall_ns = (double)sampled_length(driver->timeline, driver->life);
    double running_ns = 0;
    double waiting_ns = 0;

    EACH_ROW (row, driver->rows)
        *(row->reason == RUNNING ? &running_ns : &waiting_ns) += row->ns;
    EACH_ROW (row, driver->rows) {
        double factor = row->reason == RUNNING ? MAX(wall_ns - waiting_ns, 0) / running_ns
                                               : MIN(wall_ns / waiting_ns, 1);

        row->ns *= factor;
        row->grain_ns *= (float)factor;
    }
}

static struct stretch life_of(const struct timeline *timeline, const struct thread *thread)
{
    return (struct stretch){MIN(MAX(thread->found_at, timeline->sampled_from), thread->end),
                            thread->end};
}

/* The rows of a pool overlap, and account_visit() relies on a limit to their length. */
static void add_in_pieces(struct driver *driver, struct row row)
{
    uint64_t end = row.end;
    double density = row.ns / (double)MAX(end - row.begin, 1);
    double waits = share(row.waits, row.ns);

    for (; row.begin < end; row.begin = row.end) {
        row.end = MIN(row.begin + driver->reach_ns, end);
        row.ns = density * (double)(row.end - row.begin);
        row.waits = (float)(waits * row.ns);
        g_array_append_val(driver->rows, row);
    }
}

/* Returns 0 if it has no wait in Python. */
static double add_up_waits(const GArray *rows)
{
    bool has_python = false;
    double ns = 0;

    EACH_ROW (row, rows) {
        ns += row->reason == RUNNING ? 0 : row->ns;
        has_python |= row_is_asleep(row) && stack_has_python(row->stack);
    }
    return has_python ? ns : 0;
}

/* As weigh_running(), but over all threads together, since one may be too short for any sample. A
 * thread that never waits is in the pool only if it was sampled, so its weights stand as they are.
 */
static void add_threads(struct sample_table *table, struct driver *driver)
{
    double running_ns = 0;
    double sampled_ns = 0;

    EACH (const struct thread, thread, driver->threads) {
        const GArray *rows = sample_table_rows(table, thread);
        double waiting_ns = add_up_waits(rows);

        if (waiting_ns <= 0)
            continue;
        running_ns += (double)sampled_length(driver->timeline, life_of(driver->timeline, thread)) -
                      waiting_ns;
        EACH_ROW (row, rows)
            sampled_ns += row->reason == RUNNING ? row->ns : 0;
    }
    EACH (const struct thread, thread, driver->threads) {
        const GArray *rows = sample_table_rows(table, thread);
        double factor = add_up_waits(rows) > 0 ? share(MAX(running_ns, 0), sampled_ns) : 1;

        EACH_ROW (row, rows) {
            struct row own = *row;

            own.ns *= row->reason == RUNNING ? factor : 1;
            own.grain_ns *= row->reason == RUNNING ? (float)factor : 1;
            add_in_pieces(driver, own);
        }
    }
}

/* A pool is idle while it has no thread. */
static void gather_pool(struct sample_table *table, struct driver *driver)
{
    g_autoptr(GArray) lives = g_array_new(false, false, sizeof(struct stretch));

    EACH (const struct thread, thread, driver->threads) {
        struct stretch life = life_of(driver->timeline, thread);

        g_array_append_val(lives, life);
        driver->life =
            (struct stretch){MIN(driver->life.begin, life.begin), MAX(driver->life.end, life.end)};
    }
    driver->reach_ns = MAX(SHORTEST_PIECE, stretch_length(driver->life) / MOST_PIECES);
    add_threads(table, driver);

    uint64_t end = driver->life.begin;
    g_array_sort(lives, compare_first_words);
    EACH_ITEM (const struct stretch, life, lives) {
        add_in_pieces(driver, (struct row){.begin = end,
                                           .end = life->begin,
                                           .ns = (double)elapsed(end, life->begin),
                                           .reason = WAIT_WORK});
        end = MAX(end, life->end);
    }
    g_array_sort(driver->rows, compare_first_words);
}

static void fill_rows(struct sample_table *table, struct driver *driver)
{
    const GArray *own = sample_table_rows(table, driver->thread);
    struct labelling labelling = {
        .table = table, .driver = driver, .rows = g_array_new(false, false, sizeof(struct row))};

    driver->rows = g_array_new(false, false, sizeof(struct row));
    driver->life = life_of(driver->timeline, driver->thread);
    driver->reach_ns = driver->timeline->period;
    if (driver_is_pool(driver)) {
        gather_pool(table, driver);
    } else {
        g_array_append_vals(driver->rows, own->data, own->len);
        weigh_running(driver);
    }
    driver->steady = driver->life;
    EACH_ROW (row, driver->rows)
        if (row->ns > 0)
            label(&labelling, *row);
    g_array_unref(driver->rows);
    driver->rows = labelling.rows;
    EACH_ROW (row, driver->rows) {
        driver->mix[row->part] += row->grain_ns > 0 ? row->ns : 0;
        driver->work_ns += row->reason == RUNNING || row->reason == WAIT_RESULT ? row->ns : 0;
    }
}

static void free_driver(void *driver)
{
    g_array_unref(((struct driver *)driver)->rows);
    g_ptr_array_unref(((struct driver *)driver)->threads);
    g_free(driver);
}

static struct driver *add_driver(GPtrArray *drivers, const struct timeline *timeline,
                                 const struct thread *thread, bool dispatches)
{
    struct driver *driver = NEW(struct driver, .thread = thread, .threads = g_ptr_array_new(),
                                .timeline = timeline, .dispatches = dispatches);

    g_ptr_array_add(driver->threads, (void *)thread);
    g_ptr_array_add(drivers, driver);
    return driver;
}

static bool is_dispatching(const struct row *row)
{
    return (row->op || row->role == ROLE_RUNTIME) && stack_has_python(row->stack) &&
           !stack_has_mark(row->stack, MARK_CALLBACK | MARK_IMPORT);
}

static bool is_seen_to_dispatch(struct sample_table *table, const struct thread *thread)
{
    EACH_ROW (row, sample_table_rows(table, thread))
        if (is_dispatching(row))
            return true;
    return thread->dispatches;
}

/* What the thread is for: the outermost function outside JAX and the standard library. */
static char *name_task(struct sample_table *table, const struct thread *thread)
{
    const struct frame *task = NULL;

    EACH_ROW (row, sample_table_rows(table, thread)) {
        for (const struct stack *stack = row->stack; stack; stack = stack->parent)
            task = stack->frame->kind == FRAME_PYTHON ? stack->frame : task;
        if (task)
            break;
    }
    return g_strdup_printf("%u %d %s %s", thread->process->index,
                           thread->tid == thread->process->pid, task ? task->file : "",
                           task ? task->name : "");
}

/* A short thread is seldom seen to dispatch, but one with the same task may have been. */
void drivers_list(struct sample_table *table, const struct timeline *timeline, GPtrArray *drivers)
{
    g_autoptr(GHashTable) by_task = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) driven = g_hash_table_new(NULL, NULL);

    g_ptr_array_set_free_func(drivers, free_driver);
    for (int pass = 0; pass < 2; pass++) {
        EACH (const struct thread, thread, timeline->threads) {
            if (!thread->process || !(thread->runs_python || thread->dispatches))
                continue;

            g_autofree char *task = name_task(table, thread);
            struct driver *driver = g_hash_table_lookup(by_task, task);
            if (pass == 0 && !driver && is_seen_to_dispatch(table, thread)) {
                g_hash_table_insert(by_task, g_strdup(task),
                                    add_driver(drivers, timeline, thread, true));
                g_hash_table_add(driven, thread->process);
            } else if (pass == 1 && driver && driver->thread != thread &&
                       (!g_str_has_suffix(task, " ") || thread->dispatches)) {
                g_ptr_array_add(driver->threads, (void *)thread);
            }
        }
    }
    EACH (const struct thread, thread, timeline->threads)
        if (thread->process && thread->tid == thread->process->pid &&
            !g_hash_table_contains(driven, thread->process))
            add_driver(drivers, timeline, thread, false);
    EACH (struct driver, driver, drivers)
        fill_rows(table, driver);
}

static int compare_drivers(const void *left, const void *right)
{
    const struct driver *a = *(struct driver *const *)left;
    const struct driver *b = *(struct driver *const *)right;

    if (a->is_leading != b->is_leading)
        return b->is_leading - a->is_leading;
    if (!a->series != !b->series)
        return !a->series - !b->series;
    return LARGER_FIRST(a->work_ns, b->work_ns);
}

/* One driver leads a process, and its others work for that, as a prefetching thread does. So does a
 * job's child that takes no steps and is no rank. */
void drivers_rank(GPtrArray *drivers)
{
    g_autoptr(GHashTable) jobs = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) led = g_hash_table_new(NULL, NULL);

    EACH (struct driver, driver, drivers) {
        driver->is_leading = false;
        if (driver->dispatches)
            g_hash_table_add(jobs, driver->thread->process);
    }
    g_ptr_array_sort(drivers, compare_drivers);
    EACH (struct driver, driver, drivers) {
        const struct process *process = driver->thread->process;

        driver->is_leading = driver->dispatches && g_hash_table_add(led, (void *)process) &&
                             (driver->series || process->rank.count ||
                              !g_hash_table_contains(jobs, process->parent));
    }
    g_ptr_array_sort(drivers, compare_drivers);
    if (drivers->len > 0)
        ((struct driver *)drivers->pdata[0])->is_leading = true;
}
