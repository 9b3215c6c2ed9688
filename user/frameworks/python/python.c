/* CPython, whose frames stand in every stack in place of the interpreter's own. */
#include <string.h>

#include "capture/notice.h"
#include "frameworks/inspection.h"
#include "frameworks/python/collector.h"
#include "frameworks/python/facts.h"
#include "frameworks/python/frames.h"
#include "frameworks/python/heap_snapshot.h"
#include "frameworks/python/python_threads.h"

static void *identify(const struct elf_file *file)
{
    struct cpython python = cpython_identify(file);

    return g_memdup2(&python, sizeof(python));
}

static bool inspect(struct inspection *inspection, GError **unused)
{
    const struct mapping *mapping = cpython_find_mapping(inspection->mappings, inspection->is_job);
    struct library *library = inspection_try_open(inspection, mapping);
    struct cpython_view view = {0};
    g_autoptr(GError) error = NULL;
    uint64_t bias;

    if (!mapping || !library || !library->file ||
        !elf_file_bias(library->file, mapping->start, mapping->offset, &bias))
        return true;

    const struct cpython *python = library_load(library, "python", identify, g_free);
    inspection->versions[FRAMEWORK_python] = cpython_version(python);
    if (cpython_view(python, bias, &view, &error))
        python_facts_to_fill(&inspection->facts)->view = view;
    else if (python->runtime)
        inspection_notice(inspection, "no_python_frames cause",
                          "Python frames are not recorded: %s", error->message);
    return true;
}

static void tell_bpf(const struct facts *facts, struct loader *loader, pid_t pid)
{
    struct interpreter_layout layout = {0};

    memcpy(&layout, &python_facts(facts)->view.frames, sizeof(struct python_layout));
    loader_set_interpreter(loader, pid, &layout);
}

struct open_threads {
    struct process_memory memory;
    struct python_layout layout;
    GArray *threads;
};

static void *open_threads(const struct loader *loader, pid_t pid, struct record **notice)
{
    struct open_threads open = {process_memory(pid)};
    struct interpreter_layout layout;

    if (!loader_get_interpreter(loader, pid, &layout))
        return NULL;
    memcpy(&open.layout, &layout, sizeof(open.layout));
    open.threads = python_threads_list(&open.memory.memory, &open.layout);
    if (open.threads->len > MAX_PYTHON_THREADS)
        *notice =
            notice_new("too_many_threads pid limit",
                       "process %d has over %d Python threads: the oldest, with the main thread, "
                       "show no Python frames",
                       pid, MAX_PYTHON_THREADS);
    return g_memdup2(&open, sizeof(open));
}

static void read_thread(void *state, uint64_t thread_pointer, struct python_stack *stack)
{
    struct open_threads *open = state;

    python_threads_read_stack(&open->memory.memory, &open->layout,
                              python_threads_find(open->threads, thread_pointer), false, stack);
}

static void close_threads(void *state)
{
    g_array_unref(((struct open_threads *)state)->threads);
    g_free(state);
}

/* Its objects are worth a walk only once it is known that something grows. */
static void read_memory(void **state, const struct facts *facts, struct memory_snapshot *snapshot)
{
    const struct cpython_view *python = &python_facts(facts)->view;

    if (snapshot->part == MEMORY_OBJECTS && !snapshot->is_optional && python->frames.interpreters)
        heap_snapshot_take(python, (struct heap_request){0}, snapshot);
}

const struct interpreter the_interpreter = {
    .list_frames = python_list_frames,
    .define_trace = python_define_trace,
    .add_to_sample = collector_describe,
    .explain_futex = python_explain_futex,
    .open_threads = open_threads,
    .read_thread = read_thread,
    .close_threads = close_threads,
};

static const struct memory_reader memory = {.read = read_memory, .forget = g_free};

const struct framework python_framework = {
    .name = "python",
    .inspect = inspect,
    .tell_bpf = tell_bpf,
    .attach = python_frames_new,
    .detach = python_frames_free,
    .memory = &memory,
};
