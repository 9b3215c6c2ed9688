#include "frameworks/facts.h"

struct process_counts *process_counts_new(void)
{
    struct process_counts *counts = g_atomic_rc_box_new0(struct process_counts);

    counts->leases = g_ptr_array_new();
    return counts;
}

static void clear_counts(void *counts)
{
    g_ptr_array_unref(((struct process_counts *)counts)->leases);
}

void process_counts_release(struct process_counts *counts)
{
    g_atomic_rc_box_release_full(counts, clear_counts);
}
