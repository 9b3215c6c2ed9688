/* The readers of JAX's executables, counters and thunks, on a real job that has been damaged. */
#include "frameworks/python/notebook.h"
#include "frameworks/xla/executables/executables.h"
#include "frameworks/xla/executables/launch_counters.h"
#include "frameworks/xla/modules/thunk.h"
#include "support.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    read_job();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct fuzzed_job *job = damaged_job(data, size);
    struct executable_finder finder = {0};
    g_autoptr(GHashTable) thunks = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) executables =
        executables_list(&finder, &job->view, &job->python, job->module_offset);
    struct launch_counters *counters = launch_counters_new(job->module_offset);

    for (size_t i = 0; executables && i < executables->len; i++)
        thunks_collect(&job->view, g_array_index(executables, struct executable, i).compiled,
                       thunks);
    for (uint64_t now = 1; now < 3; now++)
        launch_counters_read(counters, &job->view, &job->python, now);
    launch_counters_free(counters);
    g_free(notebook_name_cell(job->view.memory, &job->python, "/tmp/ipykernel_1/2.py"));
    return 0;
}
