#include "frameworks/torch/allocations.h"

#include "target/process.h"

#define MAX_LIVE 500000
#define DEVICE "cpu (made in the recording)"

struct allocations {
    GHashTable *live; /* by address */
    GHashTable *sums; /* by trace: a struct sum */
    bool has_given_up;
};

struct sum {
    struct snapshot_arrays arrays;
    uint64_t listed_bytes; /* in the last snapshot */
};

struct allocation {
    struct sum *sum;
    uint64_t bytes;
};

struct allocations *allocations_new(void)
{
    return g_memdup2(&(struct allocations){g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                           g_hash_table_new_full(NULL, NULL, NULL, g_free)},
                     sizeof(struct allocations));
}

void allocations_free(struct allocations *allocations)
{
    g_hash_table_unref(allocations->live);
    g_hash_table_unref(allocations->sums);
    g_free(allocations);
}

void allocations_remove(struct allocations *allocations, uint64_t address)
{
    const struct allocation *gone =
        g_hash_table_lookup(allocations->live, GSIZE_TO_POINTER(address));

    if (!gone)
        return;

    struct snapshot_arrays *arrays = &gone->sum->arrays;
    arrays->count--;
    arrays->bytes -= gone->bytes;
    /* A few snapshots of tensors that come and go may each happen to find more than the last. */
    if (arrays->bytes < gone->sum->listed_bytes)
        arrays->dip = MAX(arrays->dip, gone->sum->listed_bytes - arrays->bytes);
    g_hash_table_remove(allocations->live, GSIZE_TO_POINTER(address));
}

void allocations_add(struct torch_process *process, uint64_t address, uint64_t bytes,
                     const struct origin *origin)
{
    struct allocations *allocations = process->allocations;
    void *trace = GUINT_TO_POINTER(origin->trace);

    if (g_hash_table_size(allocations->live) == MAX_LIVE)
        allocations_give_up(process);
    if (allocations->has_given_up || !address)
        return;

    struct sum *sum = g_hash_table_lookup(allocations->sums, trace);
    if (!sum) {
        sum = g_new(struct sum, 1);
        *sum = (struct sum){{.shape = "", .device = DEVICE, .traced_in = origin->trace}};
        g_hash_table_insert(allocations->sums, trace, sum);
    }
    allocations_remove(allocations, address);
    sum->arrays.count++;
    sum->arrays.bytes += bytes;
    g_hash_table_insert(allocations->live, GSIZE_TO_POINTER(address),
                        g_memdup2(&(struct allocation){sum, bytes}, sizeof(struct allocation)));
}

void allocations_give_up(struct torch_process *process)
{
    struct allocations *allocations = process->allocations;
    const struct job *job = process->job;

    if (!allocations->has_given_up && g_hash_table_size(allocations->sums) > 0)
        definitions_write(job->context->definitions,
                          &(struct record){RECORD_MEMORY, job->now,
                                           .memory = {(uint64_t)job->pid, .taken_at = job->now,
                                                      .withdraws = true}});
    allocations->has_given_up = true;
    g_hash_table_remove_all(allocations->live);
    g_hash_table_remove_all(allocations->sums);
}

void allocations_list(struct torch_process *process, struct memory_snapshot *snapshot)
{
    struct sum *sum;
    GHashTableIter iterator;

    if (g_hash_table_size(process->allocations->sums) == 0)
        return;
    g_hash_table_iter_init(&iterator, process->allocations->sums);
    while (g_hash_table_iter_next(&iterator, NULL, (void **)&sum)) {
        if (sum->arrays.count > 0)
            g_array_append_val(snapshot->arrays, sum->arrays);
        sum->listed_bytes = sum->arrays.bytes;
        sum->arrays.dip = 0;
    }
    if (!snapshot->has_arrays) {
        snapshot->has_arrays = true;
        snapshot->taken_at = process->job->now;
        snapshot->resident = process_read_resident(snapshot->pid);
    }
}
