#include "analysis/account.h"

#include "base/sorted.h"
#include "model/frame_marks.h"

const char *part_name(enum part part)
{
    static const char *const names[] = {"execution", "compilation", "dispatch",
                                        "python",    "blocked",     "runnable"};

    return names[part];
}

const char *aside_name(enum aside aside, bool for_people)
{
    static const char *const names[][2] = {{"gc", "garbage collection"},
                                           {"collective", "collectives"},
                                           {"checkpoint", "checkpoints"},
                                           {"idle", "waiting for something to do"},
                                           {"import", "imports"}};

    return names[aside][for_people];
}

uint64_t sampled_length(const struct timeline *timeline, struct stretch stretch)
{
    return stretch_length(stretch) - busy_time_within(timeline->lapses, stretch);
}

/* A job that was still importing before its loop was recorded from its start. */
void account_take_steps(struct driver *driver, const struct step_series *series,
                        uint64_t steady_from)
{
    struct parts before = account_divide(driver, (struct stretch){driver->life.begin, steady_from});

    driver->series = series;
    if (before.asides[ASIDE_IMPORT] > 0)
        driver->steady.begin = MIN(steady_from, driver->life.end);
}

const struct driver *account_driver_of(const GPtrArray *drivers, const struct process *process)
{
    EACH (const struct driver, driver, drivers)
        if (driver->thread->process == process)
            return driver;
    return NULL;
}

void account_visit(const struct driver *driver, struct stretch stretch,
                   void (*visit)(struct row *row, double ns, void *context), void *context)
{
    struct row *rows = (struct row *)driver->rows->data;

    /* The rows at the ends of its life reach beyond them. */
    stretch.begin = stretch.begin > driver->life.begin ? stretch.begin : 0;
    stretch.end = stretch.end < driver->life.end ? stretch.end : UINT64_MAX / 2;
    for (size_t i = count_up_to(rows, driver->rows->len, sizeof(*rows), stretch.begin);
         i < driver->rows->len && rows[i].begin < stretch.end + driver->reach_ns; i++) {
        uint64_t inside = elapsed(MAX(rows[i].begin, stretch.begin), MIN(rows[i].end, stretch.end));

        if (inside)
            visit(&rows[i], rows[i].ns * (double)inside / (double)(rows[i].end - rows[i].begin),
                  context);
    }
}

struct matching {
    row_predicate *predicate;
    const void *context;
    struct weights part, whole;
    double variance; /* of which part its rows are in */
    GHashTable *lines;
    struct match match;
};

static void match_row(struct row *row, double ns, void *context)
{
    struct matching *matching = context;
    const struct source *line = row_source(row);

    weights_add(&matching->whole, ns, row->grain_ns);
    if (!matching->predicate(row, matching->context))
        return;
    weights_add(&matching->part, ns, row->grain_ns);
    matching->variance += ns * row->doubt_ns;

    size_t line_ns =
        GPOINTER_TO_SIZE(g_hash_table_lookup(matching->lines, line)) + whole_number(ns);
    g_hash_table_insert(matching->lines, (void *)line, GSIZE_TO_POINTER(line_ns));
    if (line && (double)line_ns > matching->match.line_ns) {
        matching->match.line = line;
        matching->match.line_ns = (double)line_ns;
    }
}

struct match account_match(const struct driver *driver, struct stretch stretch,
                           row_predicate *predicate, const void *context)
{
    g_autoptr(GHashTable) lines = g_hash_table_new(NULL, NULL);
    struct matching matching = {.predicate = predicate, .context = context, .lines = lines};

    account_visit(driver, stretch, match_row, &matching);
    matching.match.time = estimate_widen(estimate_part(&matching.part, &matching.whole),
                                         matching.variance, weights_ns(&matching.whole));
    matching.match.whole_ns = MAX((double)sampled_length(driver->timeline, stretch),
                                  driver_is_pool(driver) ? weights_ns(&matching.whole) : 0);
    return matching.match;
}

bool row_is_in_part(const struct row *row, const void *part)
{
    return row->part == *(const enum part *)part;
}

bool row_is_saving(const struct row *row, const void *unused)
{
    return stack_has_mark(row->stack, MARK_CHECKPOINT) &&
           (row->part != PART_EXECUTION || stack_has_mark(row->stack, MARK_TO_HOST));
}

struct division {
    struct stretch stretch;
    struct weights parts[PART_COUNT];
    struct weights asides[ASIDE_COUNT];
    struct weights whole;
};

static void divide_row(struct row *row, double ns, void *context)
{
    struct division *division = context;
    bool is_in[ASIDE_COUNT] = {[ASIDE_GC] = row->is_collecting,
                               [ASIDE_CHECKPOINT] = row_is_saving(row, NULL),
                               [ASIDE_IDLE] = row->is_idle,
                               [ASIDE_IMPORT] = stack_has_mark(row->stack, MARK_IMPORT)};
    struct stretch seen = row_instant(row);
    bool is_within = seen.end > division->stretch.begin && seen.begin < division->stretch.end;

    weights_add(&division->whole, ns, row->grain_ns);
    weights_add(&division->parts[row->part], ns, row->grain_ns);
    /* A sample of a neighbouring step is no evidence of a save or a collection in this one. */
    for (size_t aside = 0; is_within && aside < ASIDE_COUNT; aside++)
        weights_add(&division->asides[aside], is_in[aside] ? ns : 0, row->grain_ns);
}

/* For a stretch with no sample. It is taken to be usual, except that a busy GPU is known. */
static double usual_share(const struct driver *driver, struct stretch stretch, size_t part)
{
    const struct gpu_activity *activity = driver->timeline->gpu_activity;
    uint32_t pid = driver->thread->process->pid;
    bool is_measured = gpu_activity_covers(activity, pid, stretch);
    double busy = is_measured
                      ? share(busy_time_within(gpu_activity_of(activity, pid, ALL_GPUS), stretch),
                              stretch_length(stretch))
                      : 0;
    double usual_ns = 0;

    if (is_measured && part == PART_EXECUTION)
        return busy;
    for (size_t each = 0; each < PART_COUNT; each++)
        usual_ns += is_measured && each == PART_EXECUTION ? 0 : driver->mix[each];
    return (1 - busy) * share(driver->mix[part], usual_ns);
}

/* The samples divide what the exact rows leave. */
struct parts account_divide(const struct driver *driver, struct stretch stretch)
{
    struct division division = {.stretch = stretch};
    double usual_ns = 0;
    size_t largest = PART_PYTHON;

    account_visit(driver, stretch, divide_row, &division);

    struct parts parts = {.wall_ns = driver_is_pool(driver)
                                         ? whole_number(weights_ns(&division.whole))
                                         : sampled_length(driver->timeline, stretch)};
    uint64_t rest = parts.wall_ns;

    for (size_t part = 0; part < PART_COUNT; part++)
        usual_ns += driver->mix[part];

    double sampled_ns = MAX((double)parts.wall_ns - division.whole.exact_ns, 0);
    double factor = share(sampled_ns, division.whole.sampled_ns);
    for (size_t part = 0; part < PART_COUNT; part++) {
        double own_ns = factor > 0 ? factor * division.parts[part].sampled_ns
                                   : sampled_ns * usual_share(driver, stretch, part);

        parts.ns[part] = MIN(whole_number(division.parts[part].exact_ns + own_ns), rest);
        rest -= parts.ns[part];
        largest = usual_ns > 0 && parts.ns[part] > parts.ns[largest] ? part : largest;
    }
    parts.ns[largest] += rest;
    for (size_t aside = 0; aside < ASIDE_COUNT; aside++)
        parts.asides[aside] = MIN(whole_number(division.asides[aside].exact_ns +
                                               factor * division.asides[aside].sampled_ns),
                                  parts.wall_ns);
    return parts;
}
