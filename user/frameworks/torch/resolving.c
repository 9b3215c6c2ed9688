#include "frameworks/torch/resolving.h"

#include <inttypes.h>

#include "frameworks/python/facts.h"
#include "frameworks/python/frames.h"
#include "frameworks/torch/attribution.h"
#include "frameworks/torch/backward.h"
#include "frameworks/torch/distributed.h"
#include "frameworks/torch/dynamo.h"
#include "frameworks/torch/graphs.h"
#include "frameworks/torch/ranges.h"
#include "frameworks/torch/shapes.h"
#include "frameworks/torch/teams.h"

void *torch_attach(struct job *job)
{
    struct torch_process process = {
        job, torch_facts(&job->facts), {&job->memory.memory, &python_facts(&job->facts)->view}};

    return g_memdup2(&process, sizeof(process));
}

static void take_facts(struct torch_process *process)
{
    if (process->origins || !process->facts->cpu)
        return;
    process->origins = origins_new();
    process->ops = torch_ops_new();
    process->backward = backward_new();
    process->teams = teams_new();
    process->graphs = graphs_new();
    process->dynamo = dynamo_new();
    process->shapes = shapes_new();
    process->queued = g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

void torch_detach(void *state)
{
    struct torch_process *process = state;

    g_clear_pointer(&process->origins, origins_free);
    g_clear_pointer(&process->ops, torch_ops_free);
    g_clear_pointer(&process->backward, backward_free);
    g_clear_pointer(&process->teams, teams_free);
    g_clear_pointer(&process->graphs, graphs_free);
    g_clear_pointer(&process->dynamo, dynamo_free);
    g_clear_pointer(&process->shapes, shapes_free);
    g_clear_pointer(&process->queued, g_hash_table_unref);
    g_free(process);
}

/* With a profiler on, the host's allocator reports its failure as a device's too. */
static void write_failure(struct job *job, const struct torch_event *event)
{
    const struct probe_event *probe = &event->probe;
    bool is_device = probe->action == ACTION_DEVICE_EXHAUSTED;
    g_autofree char *message =
        g_strdup_printf("Out of memory allocating %" PRIu64 " bytes.", (uint64_t)probe->object);
    g_autofree char *device =
        is_device ? g_strdup_printf("cuda:%u", (uint8_t)(probe->key >> 8)) : g_strdup("cpu");

    if (is_device && (uint8_t)probe->key == 0)
        return;
    job_ask_for_snapshot(job);
    definitions_write(
        job->context->definitions,
        &(struct record){RECORD_EXHAUSTED, probe->header.time,
                         .exhausted = {.pid = probe->header.pid,
                                       .tid = probe->header.tid,
                                       .traced_in = python_define_trace(job, &event->callers),
                                       .in_use = is_device ? event->node[0] : 0,
                                       .pool = is_device ? event->node[1] : 0},
                         .strings = (const char *[]){message, device}, .string_count = 2});
}

void torch_take_event(void *state, const struct event_header *header, size_t size)
{
    struct torch_process *process = state;
    const struct torch_event *event = (const struct torch_event *)header;
    const struct probe_event *probe = &event->probe;

    if (!process->origins)
        return;
    if (header->type == EVENT_TASK) {
        torch_take_launch(process, (const struct stack_event *)header);
        return;
    }
    switch (probe->action) {
    case ACTION_RANGE_ENTER:
        ranges_enter(process, probe);
        break;
    case ACTION_RANGE_EXIT:
        ranges_exit(process, probe);
        break;
    case ACTION_NODE_MADE:
        if (!dynamo_see_stack(process, header, &event->callers))
            backward_take_node(process, event);
        break;
    case ACTION_BACKWARD:
        if (!dynamo_see_stack(process, header, &event->callers))
            backward_take_root(process, event);
        break;
    case ACTION_FRAME_MISSED:
        dynamo_take_miss(process, event);
        break;
    case ACTION_SHAPES:
        if (!dynamo_see_stack(process, header, &event->callers))
            shapes_take(process, event);
        break;
    case ACTION_HOST_EXHAUSTED:
    case ACTION_DEVICE_EXHAUSTED:
        write_failure(process->job, event);
        break;
    case ACTION_BUCKET:
        distributed_take_bucket(process, probe);
        break;
    case ACTION_GLOO_QUEUED:
        distributed_take_queued(process, probe);
        break;
    default:
        distributed_take_work(process, probe);
    }
}

void torch_take_window(void *state, unsigned group, enum window_state window)
{
    struct torch_process *process = state;

    if (!process->origins)
        return;
    backward_take_window(process->backward, group, window);
    if (group == GROUP_SHAPES)
        shapes_set_probed(process->shapes, window == WINDOW_ON);
}

/* An event that was lost may have been of a backward pass's root. */
void torch_take_change(void *state, enum job_change change)
{
    struct torch_process *process = state;

    if (change == JOB_HAS_NEW_FACTS)
        take_facts(process);
    else if (change == JOB_LOST_EVENTS && process->origins)
        backward_take_window(process->backward, GROUP_BACKWARD, WINDOW_ON);
}
