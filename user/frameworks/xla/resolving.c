#include "frameworks/xla/resolving.h"

#include <string.h>

#include "frameworks/python/frames.h"
#include "frameworks/xla/annotations.h"
#include "frameworks/xla/compiles/compiles.h"
#include "frameworks/xla/compiles/signatures.h"
#include "frameworks/xla/jax_globals.h"
#include "frameworks/xla/ops/op_names.h"
#include "frameworks/xla/ops/op_runs.h"
#include "frameworks/xla/probing/jaxlib.h"
#include "frameworks/xla/stacks/attribution.h"
#include "frameworks/xla/stacks/generated_code.h"
#include "frameworks/xla/stacks/inference.h"
#include "frameworks/xla/stacks/peers.h"
#include "frameworks/xla/stacks/stacks.h"
#include "frameworks/xla/stacks/statements.h"

void *xla_attach(struct job *job)
{
    struct xla_process *process = g_new(struct xla_process, 1);

    *process = (struct xla_process){
        .job = job,
        .facts = xla_facts(&job->facts),
        .python = &python_facts(&job->facts)->view,
        .bare_code = bare_code_new(),
        .library_kernels = g_ptr_array_new_with_free_func((GDestroyNotify)image_free),
        .compilers = g_hash_table_new(NULL, NULL),
        .function_owners = g_hash_table_new(NULL, NULL),
        .signatures = signatures_new(),
        .op_names = op_names_new(),
        .op_runs = op_runs_new(),
        .statements = statements_new(),
        .attribution = attribution_new(),
        .inference = inference_new(),
        .peers = peers_new(),
    };
    return process;
}

void xla_detach(void *state)
{
    struct xla_process *process = state;

    peers_free(process->peers);
    inference_free(process->inference);
    attribution_free(process->attribution);
    op_runs_free(process->op_runs);
    statements_free(process->statements);
    g_hash_table_unref(process->compilers);
    g_hash_table_unref(process->function_owners);
    signatures_free(process->signatures);
    op_names_free(process->op_names);
    jit_list_free(process->jit);
    bare_code_free(process->bare_code);
    g_ptr_array_unref(process->library_kernels);
    g_free(process);
}

/* `entry` is that of an object that was freed, or 0 if one was added. */
static void take_jit_change(struct xla_process *process, uint64_t entry)
{
    if (entry && process->jit) {
        jit_list_remove(process->jit, entry);
        inference_forget(process->inference);
    }
    process->jit_is_behind |= !entry;
    generated_code_look(process, false);
}

static void take_facts(struct xla_process *process)
{
    const struct jaxlib *jaxlib = process->facts->jaxlib;

    if (!jaxlib || process->jit || !jaxlib->layout.jit_descriptor)
        return;

    if (jaxlib->op_calls->len > 0)
        process->xla =
            (struct xla_view){&process->job->memory.memory, jaxlib->symbols, process->facts->bias};
    process->jit = jit_list_new(jaxlib->layout.jit_descriptor + process->facts->bias);
    take_jit_change(process, 0);
    job_read_code(process->job);
}

static void take_module_free(struct xla_process *process, uint32_t id)
{
    process->freed_modules++;
    op_names_module_freed(process->op_names, id);
    statements_forget(process->statements);
    if (bare_code_clear(process->bare_code))
        inference_forget(process->inference);
}

static void note_running(struct xla_process *process, const struct probe_event *execution)
{
    char name[MAX_NAME_SIZE];

    *(char *)mempcpy(name, execution->name, MIN(execution->name_size, sizeof(name) - 1)) = '\0';
    op_names_check_module(process, execution->object, name, execution->flag);
    inference_see_module(process->inference, g_str_hash(name), process->job->now);
}

static void take_end(struct xla_process *process, const struct probe_event *event)
{
    if (event->kind == SPAN_EXECUTION)
        op_runs_end_execution(process, event->header.tid);
    if (event->kind == SPAN_COMPILE) {
        compiles_end(process, event->header.tid);
        op_names_module_made(process->op_names);
    }
}

static void take_probe(struct xla_process *process, const struct probe_event *event)
{
    struct record record = job_span_record(event);

    switch (event->action) {
    case ACTION_MODULE_FREE:
        take_module_free(process, (uint32_t)event->key);
        return;
    case ACTION_JIT_CHANGE:
        take_jit_change(process, event->key);
        return;
    case ACTION_COMPILE:
        compiles_take(process, (const struct compile_event *)event);
        return;
    case ACTION_DISPATCH:
        record.span.detail =
            python_define_stack(process->job, &((const struct dispatch_event *)event)->callers);
        record.span.is_eager = jax_owns_function(process, event);
        break;
    case ACTION_COLLECTIVE:
        job_write_span(process->job, record, event, jaxlib_collective_name(event->label));
        return;
    case ACTION_EXECUTION:
        note_running(process, event);
        break;
    case ACTION_RUN_ID:
        record.type = RECORD_RUN_ID;
        break;
    case ACTION_RUN_FAILED:
        record.type = RECORD_RUN_FAILED;
        break;
    case ACTION_ANNOTATION_EXIT:
    case ACTION_ANNOTATION_FREE:
        record.type = RECORD_END;
        record.span.detail = event->action == ACTION_ANNOTATION_FREE ? END_FREED : END_NORMAL;
        break;
    case ACTION_END:
        take_end(process, event);
        break;
    default:
        break;
    }
    job_write_span(process->job, record, event, NULL);
}

void xla_take_event(void *state, const struct event_header *event, size_t size)
{
    struct xla_process *process = state;

    if (event->type == EVENT_PROBE)
        take_probe(process, (const struct probe_event *)event);
    else if (event->type == EVENT_OP)
        op_runs_take(process, (const struct op_event *)event);
    else if (event->type == EVENT_TASK)
        xla_take_task(process, (const struct stack_event *)event);
    else
        annotations_take(process->job, (const struct annotation_event *)event, size);
}

void xla_take_window(void *state, unsigned group, enum window_state window)
{
    struct xla_process *process = state;

    if (group == GROUP_TASK) {
        attribution_forget_tasks(process->attribution);
        inference_set_paused(process->inference, window == WINDOW_PAUSED, process->job->now);
    }
    if (group == GROUP_OP)
        op_runs_cut(process);
}

/* An event that was lost may have been of a task, of an op's end, or of something being freed. */
void xla_take_change(void *state, enum job_change change)
{
    struct xla_process *process = state;

    if (change == JOB_HAS_NEW_FACTS) {
        take_facts(process);
        return;
    }
    if (change != JOB_ENDS)
        attribution_forget_tasks(process->attribution);
    if (change != JOB_LOST_STACKS)
        op_runs_cut(process);
    if (change != JOB_LOST_EVENTS || job_is_unchanged(process->job))
        return;

    op_names_forget(process->op_names);
    statements_forget(process->statements);
    bare_code_clear(process->bare_code);
    inference_forget(process->inference);
    if (process->jit)
        jit_list_clear(process->jit);
    process->jit_is_behind = true;
}

/* The JIT's descriptor has its latest action and object. A new executable may bring no code. */
uint64_t xla_mark_code(void *state)
{
    const struct xla_process *process = state;
    const struct jaxlib *jaxlib = process->facts->jaxlib;
    uint64_t words[3] = {0};

    if (!jaxlib || !jaxlib->layout.jit_descriptor)
        return 0;
    memory_read_some(&process->job->memory.memory,
                     jaxlib->layout.jit_descriptor + process->facts->bias, words, sizeof(words));
    return op_names_mark(process) + 31 * (words[0] + 31 * (words[1] + 31 * words[2]));
}
