/* A GPU computes nothing for much of the time. This says what the host did meanwhile. */
#include "findings/facts.h"

#define LEAST_SHARE 0.3
#define SHOWN_PLACES 3
#define LEAST_SHOWN 0.05
#define AWAITING PART_COUNT

/* A line or, where there is none, a function. */
struct place {
    const struct source *line;
    const struct frame *frame;
    double doings[PART_COUNT + 1]; /* by part, or AWAITING */
    double ns;
};

struct gaps {
    const struct driver *driver;
    GHashTable *by_key;
    GPtrArray *places;
    double claimed_ns;
    double queued_ns; /* in which work had been launched, and did not start */
};

static bool is_in_gap(const struct row *row, const void *context)
{
    const struct driver *driver = context;

    return !row->is_queued && gpu_activity_covers(driver->timeline->gpu_activity,
                                                  driver->thread->process->pid, row_instant(row));
}

static void add_row(struct row *row, double ns, void *context)
{
    struct gaps *gaps = context;
    const struct source *line = row_source(row);
    const struct stack *stack = row->stack;

    if (!is_in_gap(row, gaps->driver))
        return;
    while (stack && stack->parent && !frame_is_python(stack->frame))
        stack = stack->parent;

    const struct frame *frame = stack ? stack->frame : NULL;
    const void *key = line ? (const void *)line : frame;
    struct place *place = g_hash_table_lookup(gaps->by_key, key);
    if (!place) {
        g_ptr_array_add(gaps->places, place = NEW(struct place, .line = line, .frame = frame));
        g_hash_table_insert(gaps->by_key, (void *)key, place);
    }
    place->doings[row->reason == WAIT_RESULT ? AWAITING : row->part] += ns;
    place->ns += ns;
    gaps->claimed_ns += row->is_claimed ? ns : 0;
}

static int compare_places(const void *left, const void *right)
{
    return LARGER_FIRST((*(struct place *const *)left)->ns, (*(struct place *const *)right)->ns);
}

static void append_place(GString *text, const struct place *place, double whole_ns)
{
    static const char *const doings[] = {[PART_EXECUTION] = "running ops on the CPU",
                                         [PART_COMPILE] = "compiling",
                                         [PART_DISPATCH] = "launching work",
                                         [PART_PYTHON] = "running Python",
                                         [PART_BLOCKED] = "waiting",
                                         [PART_RUNNABLE] = "waiting for a CPU",
                                         [AWAITING] =
                                             "waiting for the framework's threads to launch work"};
    size_t most = 0;

    for (size_t part = 0; part <= AWAITING; part++)
        most = place->doings[part] > place->doings[most] ? part : most;
    g_string_append(text, doings[most]);
    if (place->line && *place->line->function)
        g_string_append_printf(text, " in `%s`", place->line->function);
    else if (!place->line && place->frame)
        g_string_append_printf(text, " in `%s`", place->frame->label);
    g_string_append_printf(text, "%s%s (%.0f%%)", AT(place->line),
                           100 * share(place->ns, whole_ns));
}

static char *describe(const struct gaps *gaps, const struct match *idle, double exposed)
{
    GString *text = g_string_new(NULL);
    guint shown = 0;

    g_string_printf(text, "A GPU computes nothing for %.0f%% of the time.",
                    MIN(match_percent(idle) + 100 * exposed, 100));
    if (exposed >= LEAST_SHOWN)
        g_string_append_printf(text, " Collectives that nothing hides take %.0f%% of the time.",
                               100 * exposed);
    if (gaps->queued_ns >= LEAST_SHOWN * idle->whole_ns)
        g_string_append_printf(text, " For %.0f%% of the time, work is queued and does not start.",
                               100 * share(gaps->queued_ns, idle->whole_ns));
    EACH (const struct place, place, gaps->places) {
        if (shown == SHOWN_PLACES || (shown && place->ns < LEAST_SHOWN * idle->whole_ns) ||
            idle->time.ns < LEAST_SHOWN * idle->whole_ns)
            break;
        g_string_append(text, shown++ ? ", " : " While it runs nothing, the host is ");
        append_place(text, place, idle->whole_ns);
    }
    return g_string_free(g_string_append(text, shown ? "." : ""), false);
}

static const char *remedy_for(bool is_exchanging, bool is_queued)
{
    if (is_exchanging)
        return "Look for a late rank with --by rank. Otherwise overlap the collectives with "
               "computation, or send less: --by collective shows each.";
    if (is_queued)
        return "That work waits for another stream or GPU, or for work that was not recorded. The "
               "trace shows what it follows.";
    return "Make that work cheaper, or do it while the GPU computes. If it is launching, give each "
           "launch more to do. --by idle shows each gap.";
}

struct finding find_idle_gpu(const struct facts *facts, const struct driver *driver)
{
    if (!driver_has_gpu_times(driver) || driver_is_pool(driver))
        return NO_FINDING;

    struct stretch stretch = driver_stepping(driver);
    struct match idle = account_match(driver, stretch, is_in_gap, driver);
    double exposed = driver_exposed_share(facts, driver);
    double exposed_ns = exposed * idle.whole_ns;
    g_autoptr(GHashTable) by_key = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) places = g_ptr_array_new_with_free_func(g_free);
    struct gaps gaps = {.driver = driver, .by_key = by_key, .places = places};

    if ((idle.whole_ns < LEAST_LENGTH &&
         !(driver->series && driver->series->count >= LEAST_STEPS)) ||
        idle.time.min_ns + exposed_ns < LEAST_SHARE * idle.whole_ns)
        return NO_FINDING;
    account_visit(driver, stretch, add_row, &gaps);
    g_ptr_array_sort(places, compare_places);
    gaps.queued_ns =
        MIN((double)facts_idle_ns(facts, driver->thread->process, IDLE_QUEUED), idle.time.ns);

    bool is_exchanging = exposed_ns > idle.time.ns;
    bool is_explained = is_exchanging ? facts_has(facts, "straggler", driver->thread->process)
                                      : gaps.claimed_ns > idle.time.ns / 2;
    struct estimate cost = {.ns = idle.time.ns + exposed_ns,
                            .min_ns = idle.time.min_ns + exposed_ns,
                            .max_ns = idle.time.max_ns + exposed_ns};
    return (struct finding){
        .kind = "gpu_idle",
        .title = "An idle GPU",
        .evidence = describe(&gaps, &idle, exposed),
        .next_step = is_explained
                         ? "Another finding names the main cause. --by idle shows each gap's."
                         : remedy_for(is_exchanging, gaps.queued_ns > idle.time.ns / 2),
        .cost = is_explained ? (struct estimate){0} : cost,
        .source = places->len && !is_exchanging ? ((struct place *)places->pdata[0])->line : NULL};
}
