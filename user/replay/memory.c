#include "replay/memory.h"

#include <string.h>

#include "replay/processes.h"
#include "replay/spans/launches.h"

#define MAX_GROUPS 200000 /* of arrays, in a snapshot */

/* The devices stay, so that one which has lost its last array is seen to. */
static void begin_snapshot(struct process *process, enum memory_part part)
{
    struct memory_state *before = process->work->snapshots[part];
    struct memory_state *state = process->work->snapshots[part] = memory_state_new(process);

    state->part = part;
    for (size_t i = 0; before && i < before->devices->len; i++)
        memory_state_add_device(state, g_array_index(before->devices, struct device_use, i).name,
                                0);
    memory_state_free(before);
}

/* A flight recorder repeats the latest snapshot, and an excerpt may cut one in two. */
static void end_snapshot(struct replay *replay, struct process *process, struct memory_state *state,
                         const struct record *record)
{
    uint64_t *snapshot_at = &process->work->snapshot_at[state->part];

    state->time = record->time;
    state->taken_at = record->memory.taken_at;
    state->resident = record->memory.resident;
    state->private_bytes = record->memory.private_bytes;
    state->is_ending = record->memory.is_ending;
    state->is_fork = record->memory.is_fork;
    state->executables = record->memory.executables;
    state->is_torn = record->memory.is_torn;
    state->has_failed = record->memory.has_failed;
    if (record->memory.withdraws) {
        EMIT(replay, memory_withdrawn, process);
    } else if (state->has_failed) {
        EMIT(replay, memory_failed, state);
    } else if (state->taken_at > *snapshot_at &&
               state->arrays->len == record->memory.array_records &&
               state->allocators->len == record->memory.allocator_records) {
        *snapshot_at = state->taken_at;
        EMIT(replay, memory, state);
    }
    begin_snapshot(process, state->part);
}

static void add_arrays(const struct replay *replay, struct memory_state *state,
                       const struct record *record)
{
    if (record->arrays.index == state->arrays->len && state->arrays->len < MAX_GROUPS &&
        record->arrays.role < MEMORY_ROLE_COUNT)
        memory_state_add_arrays(state,
                                (struct held_arrays){.trace = ids_trace(replay->timeline->ids,
                                                                        record->arrays.traced_in),
                                                     .shape = record_string(record, 0),
                                                     .device = record_string(record, 1),
                                                     .count = record->arrays.count,
                                                     .bytes = record->arrays.bytes,
                                                     .dip = record->arrays.dip,
                                                     .role = (enum memory_role)record->arrays.role,
                                                     .holder = record_string(record, 2),
                                                     .module = record_string(record, 3)});
}

static void add_allocator(struct memory_state *state, const struct record *record)
{
    if (record->allocator.index == state->allocators->len)
        memory_state_add_allocator(
            state, (struct allocator_use){.name = record_string(record, 0),
                                          .in_use = record->allocator.in_use,
                                          .peak = record->allocator.peak,
                                          .limit = record->allocator.limit,
                                          .pool = record->allocator.pool,
                                          .largest_free = record->allocator.largest_free,
                                          .retries = record->allocator.retries});
}

void memory_take_part(struct replay *replay, const struct record *record)
{
    struct process *process = processes_find(replay, record->memory.pid);
    uint64_t part = record->type == RECORD_MEMORY   ? record->memory.part
                    : record->type == RECORD_ARRAYS ? record->arrays.part
                                                    : record->allocator.part;

    if (part >= MEMORY_PART_COUNT)
        return;
    if (!process->work->snapshots[part])
        begin_snapshot(process, (enum memory_part)part);

    struct memory_state *state = process->work->snapshots[part];
    if (record->type == RECORD_MEMORY)
        end_snapshot(replay, process, state, record);
    else if (record->type == RECORD_ARRAYS)
        add_arrays(replay, state, record);
    else
        add_allocator(state, record);
}

void memory_take_plan(struct replay *replay, const struct record *record)
{
    struct memory_plan plan = {.process = processes_find(replay, record->plan.pid),
                               .module = record_string(record, 0),
                               .argument_bytes = record->plan.argument_bytes,
                               .output_bytes = record->plan.output_bytes,
                               .temp_bytes = record->plan.temp_bytes,
                               .alias_bytes = record->plan.alias_bytes};

    EMIT(replay, plan, &plan);
}

void memory_take_buffer(struct replay *replay, const struct record *record)
{
    struct catalog *catalog = replay->timeline->catalog;
    const struct op *op = ids_op(replay->timeline->ids, record->buffer.op);

    if (!op || record->buffer.kind >= BUFFER_KIND_COUNT || catalog_is_full(catalog))
        return;

    struct peak_buffer buffer = {processes_find(replay, record->buffer.pid),
                                 record->time,
                                 op,
                                 catalog_text(catalog, record_string(record, 0)),
                                 catalog_text(catalog, record_string(record, 1)),
                                 record->buffer.bytes,
                                 (enum buffer_kind)record->buffer.kind,
                                 record->buffer.is_for_backward,
                                 record->buffer.could_be_donated};
    catalog_charge(catalog, sizeof(buffer));
    EMIT(replay, buffer, &buffer);
}

bool is_about_allocation(const char *message)
{
    return strstr(message, "ut of memory") || strstr(message, "allocat");
}

void memory_take_failure(struct replay *replay, const struct record *record)
{
    const struct thread *thread =
        processes_find_thread(replay, record->exhausted.pid, record->exhausted.tid);
    const char *message = record_string(record, 0);
    const struct stack *callers = ids_trace(replay->timeline->ids, record->exhausted.traced_in);
    const char *device = record_string(record, 1);

    if (!thread->process || !is_about_allocation(message))
        return;

    g_autofree char *module = *device ? NULL : launches_module_of(thread, &callers);
    struct failed_allocation failure = {thread->process,
                                        record->time,
                                        message,
                                        module,
                                        callers ? callers->source : NULL,
                                        record->exhausted.in_use,
                                        record->exhausted.pool,
                                        device};
    struct span_arg arg = {"message", ARG_TEXT, .text = message};
    struct mark mark = {.process = thread->process,
                        .track = "Process",
                        .text = "allocation failed",
                        .begin = record->time,
                        .end = record->time,
                        .args = &arg,
                        .arg_count = 1};

    EMIT(replay, failed_allocation, &failure);
    EMIT(replay, mark, &mark);
}
