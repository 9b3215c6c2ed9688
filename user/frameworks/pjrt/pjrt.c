/* Any PJRT plugin, such as libtpu or ROCm's, whose own profiler the helper can run. */
#include <string.h>

#include "frameworks/cuda/facts.h"
#include "frameworks/framework.h"
#include "frameworks/inspection.h"
#include "frameworks/pjrt/back_ends.h"
#include "frameworks/pjrt/facts.h"
#include "frameworks/xla/events.h"
#include "frameworks/xla/facts.h"
#include "frameworks/xla/xla_view.h"

#define ENTRY "GetPjrtApi"
#define MAX_CANDIDATES 32

static const char *const patterns[] = {"libtpu.so*", "*/jax_plugins/*", "*pjrt*.so*",
                                       XLA_CUDA_PLUGIN_FILE};

static void match_entry(void *address, const char *name, const struct elf_symbol *symbol)
{
    if (symbol->type == STT_FUNC && strncmp(name, ENTRY, strlen(ENTRY)) == 0 &&
        (name[strlen(ENTRY)] == '\0' || name[strlen(ENTRY)] == '@'))
        *(uint64_t *)address = symbol->address;
}

static void *load_entry(const struct elf_file *file)
{
    uint64_t *address = g_new0(uint64_t, 1);

    elf_file_visit_symbols(file, match_entry, address);
    return address;
}

static uint64_t find_entry(struct inspection *inspection, const struct mapping *mapping)
{
    struct library *library = inspection_try_open(inspection, mapping);
    uint64_t bias;

    if (!library || !library->file ||
        !elf_file_bias(library->file, mapping->start, mapping->offset, &bias))
        return 0;

    const uint64_t *address = library_load(library, "pjrt", load_entry, g_free);
    return *address ? bias + *address : 0;
}

static bool may_be_plugin(const struct mapping *mapping)
{
    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
        if (mapping_matches(mapping, patterns[i]))
            return true;
    return false;
}

/* CUDA's plugin is traced through CUPTI, unless the user chose otherwise. */
static uint64_t choose_plugin(struct inspection *inspection)
{
    const struct cuda_facts *cuda = cuda_facts(&inspection->facts);
    bool uses_cuda = cuda->plugin && cuda->has_driver;
    uint64_t found = 0;

    if (uses_cuda && !inspection->prefers_plugin)
        return 0;
    for (guint i = 0, tried = 0; !found && i < inspection->mappings->len && tried < MAX_CANDIDATES;
         i++) {
        const struct mapping *mapping = inspection->mappings->pdata[i];

        if (may_be_plugin(mapping) && mapping_matches(mapping, XLA_CUDA_PLUGIN_FILE) == uses_cuda) {
            found = find_entry(inspection, mapping);
            tried++;
        }
    }
    return found;
}

/* A choice of none is a fact too: CUDA's plugin may have been loaded after another. */
static bool inspect(struct inspection *inspection, GError **unused)
{
    if (!MACHINE_HAS_GPU_PATH || !inspection->expects_cupti)
        return true;

    struct pjrt_facts *facts = pjrt_facts_to_fill(&inspection->facts);
    facts->entry = choose_plugin(inspection);
    facts->is_in_use = facts->entry && back_ends_have_plugin(inspection->pid, &inspection->facts);
    return true;
}

static void ask_for_work(const struct facts *facts, struct connection_request *request)
{
    const struct xla_facts *xla = xla_facts(facts);
    struct xla_view view = {.symbols = xla->jaxlib ? xla->jaxlib->symbols : NULL,
                            .bias = xla->bias};

    request->pjrt = (struct helper_pjrt){
        .get_table = pjrt_facts(facts)->entry,
        .profiler_lock = view.symbols ? xla_address(&view, JAXLIB_PROFILER_LOCK) : 0};
    request->plugin_is_in_use = pjrt_facts(facts)->is_in_use;
}

static const struct device_tracer devices = {.ask_for_work = ask_for_work};

static const struct counter_reader counters = {
    .start = back_ends_start,
    .poll = back_ends_poll,
    .stop = g_free,
};

const struct framework pjrt_framework = {
    .inspect = inspect,
    .devices = &devices,
    .counters = &counters,
};
