/* The readers of live arrays and buffer plans, on a real job that has been damaged. */
#include "frameworks/xla/executables/executables.h"
#include "frameworks/xla/memory/buffer_plan.h"
#include "frameworks/xla/memory/live_arrays.h"
#include "support.h"

#define MAX_PAGES 65536

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    read_job();
    return 0;
}

static void read_plan(const struct classes *classes, uint64_t executable)
{
    g_autoptr(GArray) allocations = buffer_plan_read(classes->memory, executable);

    for (size_t i = 0; allocations && i < allocations->len; i++)
        g_array_unref(
            buffer_plan_read_peak(classes, &g_array_index(allocations, struct allocation, i)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct fuzzed_job *job = damaged_job(data, size);
    struct executable_finder finder = {0};
    g_autofree struct memory *cache = memory_cache_new(job->view.memory, MAX_PAGES);
    g_auto(Classes) classes = classes_begin(cache, &job->python);
    g_autoptr(GHashTable) cells = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(MemorySnapshot) snapshot = memory_snapshot_new(1, MEMORY_ARRAYS);
    g_autoptr(GArray) clients = executables_list_clients(&finder, &job->view, &job->python);
    g_autoptr(GArray) executables =
        executables_list(&finder, &job->view, &job->python, job->module_offset);

    for (size_t i = 0; clients && i < clients->len; i++)
        live_arrays_read(&(struct array_source){.misses = G_MAXUINT}, &classes,
                         g_array_index(clients, uint64_t, i), cells, snapshot);
    for (size_t i = 0; executables && i < executables->len; i++)
        read_plan(&classes, g_array_index(executables, struct executable, i).compiled);
    return 0;
}
