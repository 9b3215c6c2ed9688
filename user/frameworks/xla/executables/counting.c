#include "frameworks/xla/executables/counting.h"

#include "base/clock.h"
#include "frameworks/python/facts.h"
#include "frameworks/xla/executables/launch_counters.h"
#include "frameworks/xla/facts.h"
#include "target/process.h"

#define INTERVAL (90 * NS_PER_MS)
/* Readings take at most a 500th of the time, and may run ahead of that by a little: the first few,
 * and those that meet new executables, are slow. */
#define REST_FACTOR 500
#define ALLOWANCE_NS (20 * NS_PER_MS)
#define LAST_TRIES 5 /* a reading fails while a table grows or an executable is freed */

struct counting {
    struct poll_context context;
    const struct cpython_view *python;
    struct process_memory memory;
    struct xla_view view;
    struct launch_counters *counters;
    uint64_t read_at;
    uint64_t paid_at; /* when the readings so far will have had their rest */
    uint64_t slowest_ns;
    bool has_ended;
};

static void write_counted(const struct counting *counting, const struct counted *counted)
{
    counting->context.write(
        counting->context.writer,
        &(struct record){RECORD_LAUNCHES,
                         .launches = {(uint64_t)counting->memory.pid, counted->launches,
                                      counted->program, counted->is_partial},
                         .strings = (const char *const *)counted->modules->pdata,
                         .string_count = counted->modules->len});
}

static bool take_reading(struct counting *counting, bool is_last)
{
    uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
    const struct xla_facts *facts = xla_facts(counting->context.facts);

    if (facts->plugin)
        launch_counters_add_plugin(counting->counters,
                                   &(struct xla_view){&counting->memory.memory,
                                                      facts->plugin->symbols, facts->plugin_bias},
                                   facts->plugin->layout.executable_module);

    const GArray *found = launch_counters_read(counting->counters, &counting->view,
                                               counting->python, counting->read_at = clock_now());

    for (size_t i = 0; found && i < found->len; i++)
        write_counted(counting, &g_array_index(found, struct counted, i));
    if (found)
        counting->context.write(
            counting->context.writer,
            &(struct record){RECORD_READING, .reading = {(uint64_t)counting->memory.pid, is_last}});

    /* The slowest is let off. It has the layouts to find, and its rest would outlast a short job.
     */
    uint64_t spent = clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
    counting->paid_at =
        MAX(counting->paid_at, counting->read_at) + MIN(spent, counting->slowest_ns) * REST_FACTOR;
    counting->slowest_ns = MAX(spent, counting->slowest_ns);
    return found;
}

void *counting_start(const struct poll_context *context)
{
    const struct xla_facts *facts = xla_facts(context->facts);
    const struct cpython_view *python = &python_facts(context->facts)->view;

    if (!facts->jaxlib || !facts->jaxlib->symbols || !python->frames.interpreters ||
        facts->jaxlib->op_calls->len == 0)
        return NULL;

    struct counting *counting = g_new(struct counting, 1);
    *counting =
        (struct counting){*context, python, process_memory(context->pid),
                          .counters = launch_counters_new(facts->jaxlib->layout.executable_module)};
    counting->view =
        (struct xla_view){&counting->memory.memory, facts->jaxlib->symbols, facts->bias};
    for (int i = 0; i < LAST_TRIES && !take_reading(counting, false);)
        i++;
    counting->paid_at = 0;
    return counting;
}

void counting_stop(void *state)
{
    launch_counters_free(((struct counting *)state)->counters);
    g_free(state);
}

/* A job that exits frees its executables first, which leaves a moment for a last reading. */
static void read_if_due(struct counting *counting)
{
    const struct poll_context *context = &counting->context;
    bool has_freed = loader_last_free(context->loader, counting->memory.pid) > counting->read_at;
    unsigned pace = context->facts->counts->has_launch_gaps
                        ? governor_pace_in_gaps(context->governor)
                        : governor_pace(context->governor);
    bool is_due = clock_now() - counting->read_at >= INTERVAL * pace &&
                  counting->paid_at < clock_now() + ALLOWANCE_NS * REST_FACTOR;
    if (!is_due && (!has_freed || counting->has_ended))
        return;

    counting->has_ended =
        (has_freed || counting->has_ended) &&
        launch_counters_have_ended(counting->counters, &counting->view, counting->python);
    if (is_due || counting->has_ended)
        take_reading(counting, counting->has_ended);
}

void counting_poll(void *state, bool is_last)
{
    if (!is_last)
        read_if_due(state);
    for (int i = 0; is_last && i < LAST_TRIES && !take_reading(state, true);)
        i++;
}
