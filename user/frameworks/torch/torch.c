/* PyTorch, eager and compiled. docs/pytorch.md says how each answer is found. */
#include "capture/notice.h"
#include "frameworks/cuda/probes.h"
#include "frameworks/framework.h"
#include "frameworks/inspection.h"
#include "frameworks/python/facts.h"
#include "frameworks/python/python_modules.h"
#include "frameworks/python/python_objects.h"
#include "frameworks/torch/attribution.h"
#include "frameworks/torch/facts.h"
#include "frameworks/torch/flight_recorder.h"
#include "frameworks/torch/memory_reader.h"
#include "frameworks/torch/resolving.h"
#include "target/process.h"

#define MAX_VERSION_LENGTH 40

static const struct group_traits groups[] = {
    {GROUP_BACKWARD, NEED_IN_TURN, .rank = 5, .name = "backward passes"},
    {GROUP_NODES, NEED_IN_TURN, .rank = 35, .name = "autograd nodes", .is_on_demand = true},
    {GROUP_SHAPES, NEED_IN_TURN, .rank = 65, .name = "shapes", .is_on_demand = true},
};

static const struct mapping *find_mapping(const GPtrArray *mappings)
{
    return maps_find(mappings, TORCH_CPU_FILE);
}

static char *read_version(pid_t pid, const struct cpython_view *python)
{
    struct process_memory own = process_memory(pid);
    uint64_t globals = python_module_globals(&own.memory, python, "torch.version");
    g_autofree char *version =
        python_read_text(&(struct objects){&own.memory, python},
                         python_dict_get(&own.memory, python, globals, "__version__"));

    return version
               ? g_utf8_substring(version, 0, MIN(g_utf8_strlen(version, -1), MAX_VERSION_LENGTH))
               : g_strdup("(unknown version)");
}

static const struct libtorch *plan(struct inspection *inspection, struct library *library,
                                   void *(*read)(const struct elf_file *file))
{
    const struct libtorch *found =
        library && library->file ? library_load(library, "torch", read, libtorch_free) : NULL;

    for (size_t i = 0; found && i < found->problems->len; i++)
        inspection_notice(inspection, "torch_feature_missing cause", "PyTorch: %s",
                          (const char *)found->problems->pdata[i]);
    for (unsigned group = 0; found && group < GROUP_COUNT; group++)
        inspection_plan(
            inspection,
            (struct probe_plan){group, FRAMEWORK_torch, library->file, found->probes[group]},
            &found->layout, sizeof(found->layout));
    return found;
}

static void *plan_kernels(const struct elf_file *driver)
{
    return cuda_driver_plan_as(driver, ACTION_KERNEL, NULL);
}

/* A CUDA build loads the driver as soon as it is asked whether there is a GPU. */
static void inspect_gpu(struct inspection *inspection)
{
    const struct mapping *driver = maps_find(inspection->mappings, DRIVER_FILE);

    if (!driver || !maps_find(inspection->mappings, "libtorch_cuda.so"))
        return;
    if (!inspection->expects_cupti)
        inspection_notice(inspection, "torch_on_gpu",
                          "where PyTorch uses a GPU, ops have only the time to queue their kernels "
                          "or to wait for them, and steps between two waits for the GPU have only "
                          "a mean (--gpu adds the kernels)");
    else
        inspection_plan_library(inspection, driver,
                                (struct probe_plan){GROUP_GPU_OP, FRAMEWORK_torch}, plan_kernels);
}

/* Returns NULL unless the process has that library, and the driver. */
static const struct libtorch *find_cuda_part(struct inspection *inspection, const char *name,
                                             void *(*read)(const struct elf_file *file),
                                             uint64_t *bias)
{
    const struct mapping *mapping =
        maps_find(inspection->mappings, DRIVER_FILE) ? maps_find(inspection->mappings, name) : NULL;
    struct library *library = inspection_try_open(inspection, mapping);
    const struct libtorch *found = plan(inspection, library, read);

    return mapping && found && elf_file_bias(library->file, mapping->start, mapping->offset, bias)
               ? found
               : NULL;
}

static uint64_t find_cuda_allocator(struct inspection *inspection)
{
    uint64_t bias;
    const struct libtorch *found =
        find_cuda_part(inspection, "libc10_cuda.so", libtorch_read_c10_cuda, &bias);

    return found && found->allocator ? bias + found->allocator : 0;
}

static uint64_t find_cuda_flight_recorder(struct inspection *inspection)
{
    uint64_t bias;
    const struct libtorch *found =
        find_cuda_part(inspection, "libtorch_cuda.so", libtorch_read_cuda, &bias);

    return found && found->flight_recorder ? bias + found->flight_recorder : 0;
}

static bool inspect(struct inspection *inspection, GError **error)
{
    const GPtrArray *mappings = inspection->mappings;
    const struct mapping *mapping = find_mapping(mappings);
    const struct cpython_view *python = &python_facts(&inspection->facts)->view;
    struct library *library = mapping ? inspection_open(inspection, mapping, error) : NULL;
    struct process_memory own = process_memory(inspection->pid);
    uint64_t bias;

    if (!library)
        return !mapping;
    inspection->versions[FRAMEWORK_torch] = read_version(inspection->pid, python);
    if (!library->file || !elf_file_bias(library->file, mapping->start, mapping->offset, &bias)) {
        inspection_notice(inspection, "torch_feature_missing cause",
                          "PyTorch: cannot read " TORCH_CPU_FILE ", so ops are not named: %s",
                          library->error ? library->error->message : "it is not as mapped");
        return true;
    }

    /* While they are being loaded, these may not be as listed. A failure means another try. */
    const struct mapping *others[] = {maps_find(mappings, "libtorch_python.so"),
                                      maps_find(mappings, "libc10.so")};
    struct library *opened[G_N_ELEMENTS(others)] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        if (others[i] && !(opened[i] = inspection_open(inspection, others[i], error)))
            return false;

    const struct libtorch *cpu = plan(inspection, library, libtorch_read_cpu);
    plan(inspection, opened[0], libtorch_read_python);
    plan(inspection, opened[1], libtorch_read_c10);
    *torch_facts_to_fill(&inspection->facts) = (struct torch_facts){
        g_hash_table_size(cpu->op_handles) ? cpu : NULL, bias,
        cpu->node_sequence ? memory_word(&own.memory, bias + cpu->tls_module_slot) : 0,
        find_cuda_allocator(inspection), find_cuda_flight_recorder(inspection)};
    inspect_gpu(inspection);
    return true;
}

static void tell_bpf(const struct facts *all, struct loader *loader, pid_t pid)
{
    const struct torch_facts *facts = torch_facts(all);

    if (facts->cpu && facts->tls_module)
        loader_follow_pointer(
            loader, pid, (struct followed_pointer){facts->tls_module, facts->cpu->current_node});
}

static const struct op_runtime ops = {.attribute = torch_attribute,
                                      .explain_futex = torch_explain_futex};

static const struct event_reader events = {
    .take_event = torch_take_event,
    .take_window = torch_take_window,
    .take_change = torch_take_change,
};

static const struct counter_reader counters = {
    .start = flight_recorder_start,
    .poll = flight_recorder_poll,
    .stop = flight_recorder_stop,
    .explains_hangs = true,
};

static const struct memory_reader memory = {.read = torch_read_memory, .forget = g_free};

const struct framework torch_framework = {
    .name = "torch",
    .groups = groups,
    .group_count = G_N_ELEMENTS(groups),
    .find_mapping = find_mapping,
    .inspect = inspect,
    .tell_bpf = tell_bpf,
    .attach = torch_attach,
    .detach = torch_detach,
    .ops = &ops,
    .events = &events,
    .counters = &counters,
    .memory = &memory,
};
