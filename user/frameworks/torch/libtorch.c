#include "frameworks/torch/libtorch.h"

#include <string.h>

#include "base/error.h"
#include "symbols/code.h"

#define SHORTEST_NAME 24 /* of those that are wanted; comparing that much first is quick */
#define CALL_PREFIX "_ZN2at4_ops"
#define HANDLE_PREFIX "_ZZN2at4_ops" /* of `op`, a static variable in each call() */

const struct shaped_op shaped_ops[] = {
    {"mm", 2},
    {"addmm", 3},
    {"bmm", 2},
    {"baddbmm", 3},
    {"mkldnn_convolution", 2},
    {"cudnn_convolution", 2},
    {"convolution_backward", 3},
    {"_scaled_dot_product_flash_attention_for_cpu", 3},
    {"_scaled_dot_product_flash_attention_for_cpu_backward", 3},
};
const size_t shaped_op_count = G_N_ELEMENTS(shaped_ops);

enum torch_symbol {
    RANGE_ENTER,
    RANGE_EXIT,
    SET_EDGE,
    BACKWARD,
    CURRENT_NODE,
    GLOO_QUEUE,
    GLOO_WORK,
    GLOO_SEQUENCE,
    REDUCE_BUCKET,
    FRAME_MISSED,
    HOST_EXHAUSTED,
    DEVICE_EXHAUSTED,
    CUDA_ALLOCATOR,
    FLIGHT_RECORDER,
    FLIGHT_REGISTRY,
    CUDA_FLIGHT_RECORDER,
    OLD_CUDA_FLIGHT_RECORDER,
    SYMBOL_COUNT,
};

/* The beginnings of their mangled names. */
static const char *const names[SYMBOL_COUNT] = {
    [RANGE_ENTER] = "_ZN5torch8autograd8profilerL21record_function_enterE",
    [RANGE_EXIT] = "_ZN5torch8autograd8profilerL24record_function_exit_newE",
    [SET_EDGE] = "_ZN5torch8autograd4impl17set_gradient_edgeE",
    [BACKWARD] = "_ZN5torch8autograd6Engine7executeE",
    [CURRENT_NODE] = "_ZZNK5torch8autogradL27tls_current_evaluating_nodeMUlvE_clEvE3var",
    [GLOO_QUEUE] = "_ZN4c10d16ProcessGroupGloo7enqueueE",
    [GLOO_WORK] = "_ZN4c10d16ProcessGroupGloo9AsyncWork7executeE",
    [GLOO_SEQUENCE] = "_ZNK4c10d16ProcessGroupGloo9AsyncWork17getSequencenumberE",
    [REDUCE_BUCKET] = "_ZN4c10d7Reducer17all_reduce_bucketE",
    [FRAME_MISSED] = "THPPyInterpreterFrame_New",
    [HOST_EXHAUSTED] = "_ZN3c1025ProfiledCPUMemoryReporter11OutOfMemoryE",
    [DEVICE_EXHAUSTED] = "_ZN3c1027reportOutOfMemoryToProfilerE",
    [CUDA_ALLOCATOR] = "_ZN3c104cuda20CUDACachingAllocator9allocatorE",
    [FLIGHT_RECORDER] = "_ZZN4c10d14FlightRecorderIN3c105EventEE3getEvE8instance",
    [FLIGHT_REGISTRY] = ("_ZZN4c10d17getFlightRecorderERKNSt7__cxx1112basic_stringIcSt11char_"
                         "traitsIcESaIcEEEE8registry"),
    [CUDA_FLIGHT_RECORDER] = "_ZZN4c10d14FlightRecorderIN3c104cuda9CUDAEventEE3getEvE8instance",
    [OLD_CUDA_FLIGHT_RECORDER] = "_ZZN4c10d14FlightRecorderIN2at4cuda9CUDAEventEE3getEvE8instance",
};

struct search {
    const struct elf_file *file;
    struct libtorch *library;
    struct elf_symbol symbols[SYMBOL_COUNT];
    struct elf_symbol shaped[G_N_ELEMENTS(shaped_ops)];
};

/* `rest` has the struct's name after its length, and then the method's. */
static char *name_before_call(const char *rest)
{
    char *name;
    size_t length = g_ascii_strtoull(rest, &name, 10);

    return length > 0 && length < strlen(name) && g_str_has_prefix(name + length, "4callE")
               ? g_strndup(name, length)
               : NULL;
}

char *libtorch_op_of_call(const char *symbol)
{
    return g_str_has_prefix(symbol, CALL_PREFIX) ? name_before_call(symbol + strlen(CALL_PREFIX))
                                                 : NULL;
}

/* A name with a dot is a piece or a copy that the compiler made, whose arguments may be others. */
static void match_symbol(void *context, const char *name, const struct elf_symbol *symbol)
{
    struct search *search = context;

    if (strnlen(name, SHORTEST_NAME) < SHORTEST_NAME)
        return;

    char *op = g_str_has_prefix(name, HANDLE_PREFIX) && g_str_has_suffix(name, "E2op")
                   ? name_before_call(name + strlen(HANDLE_PREFIX))
                   : NULL;
    g_autofree char *called = libtorch_op_of_call(name);

    if (op)
        g_hash_table_insert(search->library->op_handles, op, GSIZE_TO_POINTER(symbol->address));
    for (size_t i = 0; called && i < shaped_op_count; i++)
        if (g_str_equal(called, shaped_ops[i].name) && !strchr(name, '.'))
            search->shaped[i] = *symbol;
    for (size_t i = 0; i < SYMBOL_COUNT; i++)
        if (memcmp(name, names[i], SHORTEST_NAME) == 0 && g_str_has_prefix(name, names[i]) &&
            !strchr(name, '.'))
            search->symbols[i] = *symbol;
}

static struct search search_file(const struct elf_file *file)
{
    struct search search = {file, g_new0(struct libtorch, 1)};

    search.library->problems = g_ptr_array_new_with_free_func(g_free);
    search.library->op_handles = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    elf_file_visit_symbols(file, match_symbol, &search);
    return search;
}

static bool has(const struct search *search, enum torch_symbol which, GError **error)
{
    return search->symbols[which].size ||
           fail(error, "%s was not found (a newer jitscope may know this PyTorch)", names[which]);
}

static bool add_entry(const struct search *search, GArray *probes, enum torch_symbol which,
                      uint8_t action, GError **error)
{
    return has(search, which, error) &&
           probes_add_function(probes, search->file, &search->symbols[which], action, 0, NULL,
                               error);
}

/* The function has three arguments, so the probe can stand past what it does with other registers.
 */
static bool plan_starts(struct search *search, GArray *probes, GError **error)
{
    g_autofree struct code *code =
        has(search, RANGE_ENTER, error)
            ? code_read(search->file, &search->symbols[RANGE_ENTER], error)
            : NULL;
    struct site entry;

    if (!code || !sites_find_entry(code, 3, &entry, error))
        return false;
    probes_add_site(probes, search->file, &entry, ACTION_RANGE_ENTER, 0);
    return true;
}

/* The exit ends in a jump to RecordFunction::end, which is too hot to probe itself. */
static bool plan_ranges(struct search *search, GArray *probes, GError **error)
{
    g_autofree struct code *code =
        has(search, RANGE_EXIT, error)
            ? code_read(search->file, &search->symbols[RANGE_EXIT], error)
            : NULL;
    if (!code)
        return false;

    const struct instruction *last = &code->instructions[code->count - 1];
    if (last->flow != FLOW_JUMP || last->risky)
        return fail(error, "their exit does not end in a jump");
    probes_add_site(probes, search->file,
                    &(struct site){last->address, CONDITION_ALWAYS, last->emulated},
                    ACTION_RANGE_EXIT, 0);
    return plan_starts(search, probes, error);
}

/* A Node has its vtable, and then either a count of references or the two words of a weak_ptr. */
static bool plan_backward(struct search *search, GArray *probes, GError **error)
{
    struct libtorch *library = search->library;
    const struct elf_symbol *current = &search->symbols[CURRENT_NODE];

    if (!has(search, CURRENT_NODE, error))
        return false;
    library->tls_module_slot = elf_file_tls_module_slot(search->file);
    if (!library->tls_module_slot || (current->size != 8 && current->size != 16))
        return fail(error, "its thread-local variables are kept in a way that is not known");
    library->current_node = current->address;
    library->node_sequence = 1 + (unsigned)current->size / 8;
    return add_entry(search, probes, BACKWARD, ACTION_BACKWARD, error);
}

static bool plan_nodes(struct search *search, GArray *probes, GError **error)
{
    return !search->library->node_sequence ||
           add_entry(search, probes, SET_EDGE, ACTION_NODE_MADE, error);
}

/* A build may lack some of these ops, or all of torch.distributed. */
static bool plan_shapes(struct search *search, GArray *probes, GError **error)
{
    for (size_t i = 0; i < shaped_op_count; i++) {
        guint first = probes->len;

        if (search->shaped[i].size && probes_add_function(probes, search->file, &search->shaped[i],
                                                          ACTION_SHAPES, 0, NULL, NULL))
            probes_label(probes, first, (uint8_t)i);
    }
    return true;
}

static bool plan_collectives(struct search *search, GArray *probes, GError **error)
{
    if (!search->symbols[GLOO_WORK].size)
        return true;

    g_autofree struct code *getter =
        has(search, GLOO_SEQUENCE, error)
            ? code_read(search->file, &search->symbols[GLOO_SEQUENCE], error)
            : NULL;
    if (!getter)
        return false;
    search->library->layout.work_sequence = (__u16)code_first_field(getter);
    add_entry(search, probes, REDUCE_BUCKET, ACTION_BUCKET, NULL); /* overlap tells most of this */
    return add_entry(search, probes, GLOO_QUEUE, ACTION_GLOO_QUEUED, error) &&
           probes_add_function(probes, search->file, &search->symbols[GLOO_WORK], ACTION_GLOO_WORK,
                               SPAN_COLLECTIVE, &(struct exit_hints){0}, error);
}

static bool plan_compiles(struct search *search, GArray *probes, GError **error)
{
    return add_entry(search, probes, FRAME_MISSED, ACTION_FRAME_MISSED, error);
}

/* The allocators call these whether or not a profiler is on. */
static bool plan_exhaustion(struct search *search, GArray *probes, GError **error)
{
    return add_entry(search, probes, HOST_EXHAUSTED, ACTION_HOST_EXHAUSTED, error) &&
           add_entry(search, probes, DEVICE_EXHAUSTED, ACTION_DEVICE_EXHAUSTED, error);
}

static void add_feature(struct search *search, unsigned group, const char *what,
                        bool (*plan)(struct search *search, GArray *probes, GError **error))
{
    g_autoptr(GArray) probes = probes_new();
    g_autoptr(GError) error = NULL;

    if (plan(search, probes, &error))
        search->library->probes[group] = g_steal_pointer(&probes);
    else
        g_ptr_array_add(search->library->problems,
                        g_strdup_printf("%s are not recorded, because %s", what, error->message));
}

void *libtorch_read_cpu(const struct elf_file *file)
{
    struct search search = search_file(file);

    if (g_hash_table_size(search.library->op_handles) == 0)
        g_ptr_array_add(search.library->problems,
                        g_strdup("ops are not named, because " TORCH_CPU_FILE " has been stripped "
                                 "of its symbols, or is of a release that jitscope does not know"));
    add_feature(&search, GROUP_ANNOTATION, "annotations", plan_ranges);
    add_feature(&search, GROUP_STARTS, "steps", plan_starts);
    add_feature(&search, GROUP_BACKWARD, "the modules of backward passes", plan_backward);
    add_feature(&search, GROUP_NODES, "the modules of backward passes", plan_nodes);
    add_feature(&search, GROUP_SHAPES, "shapes", plan_shapes);
    add_feature(&search, GROUP_COLLECTIVE, "collectives", plan_collectives);
    search.library->flight_recorder = search.symbols[FLIGHT_RECORDER].address;
    search.library->flight_registry = search.symbols[FLIGHT_REGISTRY].address;
    return search.library;
}

void *libtorch_read_cuda(const struct elf_file *file)
{
    struct search search = search_file(file);

    search.library->flight_recorder = MAX(search.symbols[CUDA_FLIGHT_RECORDER].address,
                                          search.symbols[OLD_CUDA_FLIGHT_RECORDER].address);
    return search.library;
}

void *libtorch_read_python(const struct elf_file *file)
{
    struct search search = search_file(file);

    add_feature(&search, GROUP_COMPILE, "the beginnings of compilations", plan_compiles);
    return search.library;
}

void *libtorch_read_c10(const struct elf_file *file)
{
    struct search search = search_file(file);

    add_feature(&search, GROUP_COMPILE, "failed allocations", plan_exhaustion);
    return search.library;
}

void *libtorch_read_c10_cuda(const struct elf_file *file)
{
    struct search search = search_file(file);

    search.library->allocator = search.symbols[CUDA_ALLOCATOR].address;
    if (!search.library->allocator)
        g_ptr_array_add(search.library->problems, g_strdup("the CUDA allocator was not found"));
    return search.library;
}

void libtorch_free(void *data)
{
    struct libtorch *library = data;

    for (size_t i = 0; i < GROUP_COUNT; i++)
        g_clear_pointer(&library->probes[i], g_array_unref);
    g_ptr_array_unref(library->problems);
    g_hash_table_unref(library->op_handles);
    g_free(library);
}
