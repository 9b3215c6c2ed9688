/* The readers of XLA's objects, on a real module that has been damaged. */
#include "frameworks/xla/cxx.h"
#include "frameworks/xla/modules/hlo_reader.h"
#include "frameworks/xla/modules/hlo_registry.h"
#include "hlo/work.h"
#include "support.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    read_job();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct fuzzed_job *job = damaged_job(data, size);
    g_autoptr(HloModule) module =
        hlo_module_read(&job->view, job->module, HLO_MAX_INSTRUCTIONS, NULL);
    char name[CXX_MAX_STRING + 1];

    for (size_t i = 0; module && i < module->instructions->len; i++) {
        hlo_work(module->instructions->pdata[i]);
        hlo_bytes_accessed(module, module->instructions->pdata[i]);
    }
    if (module)
        hlo_module_is_idle(module);
    hlo_read_module_name(&job->view, job->module, name);
    g_hash_table_unref(hlo_registry_ids(&job->view));
    return 0;
}
