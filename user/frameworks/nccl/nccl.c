/* NVIDIA's library of collectives, under JAX or PyTorch. */
#include "base/containers.h"
#include "frameworks/cuda/probes.h"
#include "frameworks/framework.h"
#include "frameworks/inspection.h"
#include "frameworks/nccl/calls.h"
#include "frameworks/nccl/communicators.h"
#include "frameworks/nccl/facts.h"

static void inspect_copy(struct inspection *inspection, const struct mapping *mapping)
{
    struct library *library = inspection_try_open(inspection, mapping);
    uint64_t bias;

    if (!library || !library->file ||
        !elf_file_bias(library->file, mapping->start, mapping->offset, &bias))
        return;

    const struct libnccl *nccl = library_load(library, "nccl", libnccl_read, libnccl_free);
    if (nccl->problem) {
        inspection_notice(inspection, "nccl_not_read library cause",
                          "the calls and counters of %s are not recorded: %s", mapping->name,
                          nccl->problem);
        return;
    }

    struct nccl_facts *facts = nccl_facts_to_fill(&inspection->facts);
    for (size_t i = 0; i < facts->count; i++)
        if (facts->copies[i].library == nccl)
            return;
    facts->copies[facts->count++] = (struct nccl_copy){nccl, bias};
    inspection_plan(
        inspection,
        (struct probe_plan){GROUP_COLLECTIVE, FRAMEWORK_nccl, library->file, nccl->probes},
        &nccl->layout, sizeof(nccl->layout));
}

/* PyTorch loads it whether or not there is a GPU. */
static bool inspect(struct inspection *inspection, GError **unused)
{
    size_t tried = 0;

    if (!MACHINE_HAS_GPU_PATH || !maps_find(inspection->mappings, DRIVER_FILE))
        return true;
    EACH (const struct mapping, mapping, inspection->mappings)
        if (mapping_matches(mapping, NCCL_FILE) && tried++ < MAX_NCCL_COPIES)
            inspect_copy(inspection, mapping);
    return true;
}

/* Each event has all that its record needs. */
static void *attach(struct job *job)
{
    return job;
}

static void detach(void *state)
{
}

static void take_window(void *state, unsigned group, enum window_state window)
{
}

static void take_change(void *state, enum job_change change)
{
}

static const struct event_reader events = {
    .take_event = nccl_take_call,
    .take_window = take_window,
    .take_change = take_change,
};

static const struct counter_reader counters = {
    .start = communicators_start,
    .poll = communicators_poll,
    .stop = communicators_stop,
    .explains_hangs = true,
};

const struct framework nccl_framework = {
    .inspect = inspect,
    .attach = attach,
    .detach = detach,
    .events = &events,
    .counters = &counters,
};
