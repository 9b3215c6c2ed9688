#include "frameworks/cuda/resolving.h"

#include "base/bounded.h"
#include "frameworks/cuda/facts.h"
#include "frameworks/cuda/probes.h"
#include "frameworks/xla/memory/peak_buffers.h"
#include "frameworks/xla/modules/hlo_reader.h"
#include "frameworks/xla/modules/hlo_registry.h"

#define MAX_GPU_PROGRAMS 100000

struct cuda_process {
    struct job *job;
    GHashTable *programs; /* by the executable's address */
    GHashTable *listed;   /* the programs whose buffers have been written */
};

void *cuda_attach(struct job *job)
{
    return g_memdup2(
        &(struct cuda_process){job, g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL)},
        sizeof(struct cuda_process));
}

void cuda_detach(void *state)
{
    g_hash_table_unref(((struct cuda_process *)state)->programs);
    g_hash_table_unref(((struct cuda_process *)state)->listed);
    g_free(state);
}

static void write_buffers(struct job *job, const struct xla_view *view, uint64_t executable,
                          uint64_t address, uint32_t program)
{
    g_autoptr(HloModule) module = hlo_module_read(view, address, HLO_MAX_INSTRUCTIONS, NULL);

    if (module)
        peak_buffers_write(job->states[FRAMEWORK_xla], executable, program, module);
}

/* The plugin's id for the module of that executable, plus 1; or 0. */
static uint32_t find_program(struct cuda_process *process, uint64_t executable)
{
    struct job *job = process->job;
    GHashTable *programs = process->programs;
    const struct jaxlib *plugin = cuda_facts(&job->facts)->plugin;
    void *program = NULL;

    if (!plugin || !executable ||
        g_hash_table_lookup_extended(programs, GSIZE_TO_POINTER(executable), NULL, &program))
        return GPOINTER_TO_UINT(program);

    BOOK_AS_READING(job);
    struct xla_view view = {&job->memory.memory, plugin->symbols,
                            cuda_facts(&job->facts)->plugin_bias};
    g_autoptr(GHashTable) ids = hlo_registry_ids(&view);
    uint64_t module = memory_word(view.memory, executable + plugin->layout.executable_module);
    void *id;
    uint32_t found = g_hash_table_lookup_extended(ids, GSIZE_TO_POINTER(module), NULL, &id)
                         ? GPOINTER_TO_UINT(id) + 1
                         : 0;

    if (!job_is_unchanged(job))
        return 0;
    if (g_hash_table_size(programs) == MAX_GPU_PROGRAMS)
        g_hash_table_remove_all(programs);
    g_hash_table_insert(programs, GSIZE_TO_POINTER(executable), GUINT_TO_POINTER(found));
    if (found && !g_hash_table_contains(process->listed, GUINT_TO_POINTER(found))) {
        insert_within(process->listed, MAX_GPU_PROGRAMS, GUINT_TO_POINTER(found), NULL);
        write_buffers(job, &view, executable, module, found);
    }
    job->facts.counts->modules++;
    return found;
}

void cuda_take_event(void *state, const struct event_header *header, size_t size)
{
    struct cuda_process *process = state;
    const struct probe_event *event = (const struct probe_event *)header;
    struct record record = job_span_record(event);
    bool calls_driver = event->kind == SPAN_DRIVER && record.type == RECORD_BEGIN;

    if (event->action == ACTION_GPU_MODULE_FREE) {
        g_hash_table_remove_all(process->programs);
    } else if (event->action == ACTION_RESERVE || event->action == ACTION_RELEASE) {
        definitions_write(
            process->job->context->definitions,
            &(struct record){RECORD_RESERVATION, header->time,
                             .reservation = {header->pid, header->tid, event->key, event->object}});
    } else {
        if (event->action == ACTION_GPU_EXECUTION)
            record.span.program = find_program(process, event->object);
        job_write_span(process->job, record, event,
                       calls_driver ? cuda_driver_function(event->label) : NULL);
    }
}

/* While the probes are off, a module can be freed unseen. */
void cuda_take_window(void *state, unsigned group, enum window_state window)
{
    if (group == GROUP_GPU_LAUNCH)
        g_hash_table_remove_all(((struct cuda_process *)state)->programs);
}

void cuda_take_change(void *state, enum job_change change)
{
    const struct cuda_process *process = state;

    if (change == JOB_LOST_EVENTS && !job_is_unchanged(process->job))
        g_hash_table_remove_all(process->programs);
}
