#include "frameworks/xla/memory/memory_reader.h"

#include "base/clock.h"
#include "capture/notice.h"
#include "frameworks/python/facts.h"
#include "frameworks/xla/cxx.h"
#include "frameworks/xla/executables/executables.h"
#include "frameworks/xla/executables/gpu_executables.h"
#include "frameworks/xla/facts.h"
#include "frameworks/xla/memory/allocators.h"
#include "frameworks/xla/memory/buffer_plan.h"
#include "frameworks/xla/memory/live_arrays.h"
#include "frameworks/xla/modules/hlo_registry.h"
#include "target/process.h"

#define MAX_PAGES (16U << 20)
#define MAX_TRIES 9
#define RETRY_PAUSE_US 2000
#define LONGEST_RETRY                                                                              \
    (30 * NS_PER_MS) /* after a torn walk; one that failed is always tried again */
#define MAX_SOURCES 64

struct reader_state {
    struct executable_finder finder;
    struct gpu_executable_finder gpu_finder;
    GHashTable *sources; /* a client to its struct array_source */
    GHashTable *cells;
    GHashTable *planned; /* the executables whose plans have been sent */
    uint64_t plans;
};

struct reading {
    struct reader_state *reader;
    const struct facts *facts;
    struct xla_view view;
    const struct classes *classes;
    struct memory_snapshot *snapshot;
};

static struct reader_state *new_reader(void)
{
    struct reader_state *reader = g_new0(struct reader_state, 1);

    reader->sources = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    reader->cells = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    reader->planned = g_hash_table_new(NULL, NULL);
    return reader;
}

void xla_forget_memory(void *state)
{
    struct reader_state *reader = state;

    g_hash_table_unref(reader->sources);
    g_hash_table_unref(reader->cells);
    g_hash_table_unref(reader->planned);
    g_free(reader);
}

static struct array_source *source_of(const struct reading *reading, uint64_t client)
{
    GHashTable *sources = reading->reader->sources;

    if (g_hash_table_size(sources) == MAX_SOURCES)
        g_hash_table_remove_all(sources);
    if (!g_hash_table_contains(sources, GSIZE_TO_POINTER(client)))
        g_hash_table_insert(sources, GSIZE_TO_POINTER(client), g_new0(struct array_source, 1));
    return g_hash_table_lookup(sources, GSIZE_TO_POINTER(client));
}

static bool read_arrays(const struct reading *reading, const GArray *clients)
{
    struct memory_snapshot *snapshot = reading->snapshot;
    enum walk_result result = WALK_FAILED;

    for (int tries = 0; tries < MAX_TRIES && !snapshot->is_put_off &&
                        (result == WALK_FAILED ||
                         (snapshot->is_torn && clock_now() - snapshot->taken_at < LONGEST_RETRY));
         tries++) {
        if (tries > 0 && result == WALK_FAILED) /* a thread may have lost its CPU in mid-change */
            g_usleep(RETRY_PAUSE_US);
        memory_snapshot_clear(snapshot);
        snapshot->taken_at = clock_now();
        result = WALK_WHOLE;
        for (size_t i = 0; i < clients->len && result != WALK_FAILED && !snapshot->is_put_off;
             i++) {
            uint64_t client = g_array_index(clients, uint64_t, i);

            result = live_arrays_read(source_of(reading, client), reading->classes, client,
                                      reading->reader->cells, snapshot);
            snapshot->is_torn |= result == WALK_TORN;
        }
    }
    if (result != WALK_FAILED && !snapshot->is_put_off)
        return true;
    memory_snapshot_clear(snapshot);
    return false;
}

static void finish_source(const struct reading *reading, const struct array_source *source)
{
    struct memory_snapshot *snapshot = reading->snapshot;

    if (source->lacks_lines)
        g_ptr_array_add(
            snapshot->records,
            notice_new("arrays_without_lines pid",
                       "most arrays of process %d have no line: it has turned JAX's tracebacks "
                       "off, or its jaxlib keeps them in a way that jitscope does not know",
                       snapshot->pid));
    if (source->lacks_buffers)
        g_ptr_array_add(
            snapshot->records,
            notice_new(
                "arrays_by_shape pid",
                "the buffers of process %d's arrays are not understood, so their bytes come from "
                "their shapes: shared and donated arrays count in full, and have no device",
                snapshot->pid));
    if (source->plugin_device &&
        !allocators_read(reading->classes, source->plugin_device, snapshot))
        g_ptr_array_add(snapshot->records,
                        notice_new("no_allocator pid",
                                   "the allocator of process %d's device was not found: jitscope "
                                   "reads only XLA's default one",
                                   snapshot->pid));
}

static void add_plan(const struct reading *reading, const struct xla_view *view,
                     uint64_t executable, uint64_t module)
{
    g_autoptr(GArray) allocations = executable ? buffer_plan_read(view->memory, executable) : NULL;
    char name[CXX_MAX_STRING + 1];
    struct record record = {RECORD_PLAN,
                            .plan = {(uint64_t)reading->snapshot->pid, reading->reader->plans},
                            .strings = (const char *[]){name}, .string_count = 1};

    if (!allocations || !hlo_read_module_name(view, module, name))
        return;
    for (size_t i = 0; i < allocations->len; i++) {
        const struct allocation *allocation = &g_array_index(allocations, struct allocation, i);

        record.plan.argument_bytes += allocation->is_argument ? allocation->bytes : 0;
        record.plan.output_bytes += allocation->is_output ? allocation->bytes : 0;
        record.plan.temp_bytes += allocation->is_temporary ? allocation->bytes : 0;
        record.plan.alias_bytes +=
            allocation->is_argument && allocation->is_output ? allocation->bytes : 0;
    }
    reading->reader->plans++;
    g_ptr_array_add(reading->snapshot->records, record_copy(&record));
}

static void add_gpu_plan(const struct reading *reading, const GArray *executables, uint64_t handle)
{
    const struct xla_facts *facts = xla_facts(reading->facts);

    if (!facts->plugin || !facts->plugin->symbols)
        return;

    struct xla_view plugin = {reading->view.memory, facts->plugin->symbols, facts->plugin_bias};
    uint64_t executable = gpu_executable_find(&reading->reader->gpu_finder, &reading->view, &plugin,
                                              executables, handle);
    add_plan(reading, &plugin, executable,
             memory_word(plugin.memory, executable + facts->plugin->layout.executable_module));
}

/* The oldest first, since a flight recorder keeps the latest. */
static void read_executables(const struct reading *reading)
{
    struct reader_state *reader = reading->reader;
    g_autoptr(GArray) executables = NULL;

    for (int tries = 0; !executables && tries < MAX_TRIES; tries++) {
        memory_cache_clear(reading->view.memory);
        executables = executables_list(&reader->finder, &reading->view, reading->classes->python,
                                       xla_facts(reading->facts)->jaxlib->layout.executable_module);
    }
    if (!executables)
        return;

    g_autoptr(GHashTable) before = reader->planned;
    reader->planned = g_hash_table_new(NULL, NULL);
    reading->snapshot->executables = executables->len;
    for (guint i = executables->len; i-- > 0;) {
        const struct executable *executable = &g_array_index(executables, struct executable, i);
        void *key = GSIZE_TO_POINTER(executable->address ^ executable->handle << 8 ^
                                     executable->module << 16);

        g_hash_table_add(reader->planned, key);
        if (!g_hash_table_contains(before, key) && executable->compiled)
            add_plan(reading, &reading->view, executable->compiled, executable->module);
        else if (!g_hash_table_contains(before, key))
            add_gpu_plan(reading, executables, executable->handle);
    }
}

/* A fork, such as a data loader's worker, has a copy of its parent's list of arrays. Only one that
 * has made a client of its own has XLA's threads. */
void xla_read_memory(void **state, const struct facts *facts, struct memory_snapshot *snapshot)
{
    const struct xla_facts *xla = xla_facts(facts);
    const struct cpython_view *python = &python_facts(facts)->view;

    if (snapshot->part != MEMORY_ARRAYS || !xla->jaxlib ||
        process_is_idle_fork(snapshot->pid, "tf_"))
        return;
    if (!xla->jaxlib->symbols || !python->frames.interpreters) {
        g_ptr_array_add(snapshot->records,
                        notice_new("arrays_not_read pid",
                                   "the arrays of process %d cannot be read: that takes jaxlib's "
                                   "symbols, and " CPYTHON_SUPPORTED,
                                   snapshot->pid));
        return;
    }

    struct process_memory memory = process_memory(snapshot->pid);
    g_autofree struct memory *cache = memory_cache_new(&memory.memory, MAX_PAGES);
    g_auto(Classes) classes = classes_begin(cache, python);
    struct reading reading = { *state = *state ? *state : new_reader(),
                               facts,
                               {cache, xla->jaxlib->symbols, xla->bias},
                               &classes,
                               snapshot};
    g_autoptr(GArray) clients =
        executables_list_clients(&reading.reader->finder, &reading.view, python);

    /* It has none before its first array, and as it exits. */
    if (!clients || clients->len == 0)
        return;
    snapshot->has_arrays = read_arrays(&reading, clients);
    snapshot->resident = process_read_resident(snapshot->pid);
    snapshot->has_failed = !snapshot->has_arrays && !snapshot->is_put_off && snapshot->resident;
    if (snapshot->has_failed)
        g_ptr_array_add(
            snapshot->records,
            notice_new("snapshot_failed pid",
                       "a snapshot of process %d's arrays is missing: they changed too "
                       "fast, there are over 4 million, or none has a buffer that jitscope knows",
                       snapshot->pid));
    for (size_t i = 0; snapshot->has_arrays && i < clients->len; i++)
        finish_source(&reading, source_of(&reading, g_array_index(clients, uint64_t, i)));
    read_executables(&reading);
}
