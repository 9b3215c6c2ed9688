#include "import/allocators.h"

#define SNAPSHOTS 200
#define MAX_ALLOCATORS 64 /* of one process */

struct allocator {
    const char *name;
    uint64_t in_use;
    uint64_t peak;
    uint64_t size; /* PyTorch's pool, or XLA's limit */
};

struct use {
    const struct trace_process *process;
    struct allocator all[MAX_ALLOCATORS];
    size_t count;
    uint64_t changed_at;
    uint64_t written_at;
};

struct allocators {
    struct converter *converter;
    GHashTable *uses; /* by process */
};

struct allocators *allocators_new(struct converter *converter)
{
    return NEW(struct allocators, .converter = converter,
               .uses = g_hash_table_new_full(NULL, NULL, NULL, g_free));
}

void allocators_free(struct allocators *allocators)
{
    g_hash_table_unref(allocators->uses);
    g_free(allocators);
}

static void write_snapshot(const struct converter *converter, struct use *use)
{
    bool is_torchs = use->process->source == IMPORTED_FROM_TORCH;

    for (size_t i = 0; i < use->count; i++)
        converter_write(converter,
                        (struct record){.type = RECORD_ALLOCATOR,
                                        .time = use->changed_at,
                                        .allocator = {.pid = use->process->pid,
                                                      .index = i,
                                                      .in_use = use->all[i].in_use,
                                                      .peak = use->all[i].peak,
                                                      .limit = is_torchs ? 0 : use->all[i].size,
                                                      .pool = is_torchs ? use->all[i].size : 0,
                                                      .largest_free = FREE_NOT_KNOWN,
                                                      .part = MEMORY_ALLOCATORS},
                                        STRINGS(use->all[i].name)});
    converter_write(converter,
                    (struct record){.type = RECORD_MEMORY,
                                    .time = use->changed_at,
                                    .memory = {.pid = use->process->pid,
                                               .allocator_records = use->count,
                                               .taken_at = use->changed_at + converter->shift,
                                               .part = MEMORY_ALLOCATORS}});
    use->written_at = use->changed_at;
}

void allocators_take(struct allocators *allocators, const struct trace_event *event)
{
    const struct trace_process *process = event->process;
    struct use *use = VALUE_OF(struct use, allocators->uses, process);
    struct allocator *own = use->all;

    while (own < use->all + use->count && own->name != event->name)
        own++;
    if (own == use->all + MAX_ALLOCATORS)
        return;
    use->process = process;
    use->count += own == use->all + use->count;
    use->changed_at = event->begin;
    *own = (struct allocator){.name = event->name,
                              .in_use = event->bytes,
                              .peak = MAX(own->peak, event->bytes),
                              .size = event->key};
    if (event->begin - use->written_at > (process->end - process->begin) / SNAPSHOTS)
        write_snapshot(allocators->converter, use);
}

void allocators_finish(struct allocators *allocators)
{
    EACH (const struct trace_process, process, allocators->converter->trace->processes) {
        struct use *use = g_hash_table_lookup(allocators->uses, process);

        if (use && use->changed_at > use->written_at)
            write_snapshot(allocators->converter, use);
    }
}
