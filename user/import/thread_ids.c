#include "import/thread_ids.h"

struct thread_ids {
    GHashTable *taken;
    uint32_t last;
};

uint32_t thread_ids_take(struct thread_ids *ids, uint64_t wanted)
{
    while (wanted == 0 || wanted >= TID_OTHER ||
           !g_hash_table_add(ids->taken, GSIZE_TO_POINTER(wanted)))
        wanted = ++ids->last;
    return (uint32_t)wanted;
}

static int compare_threads(const void *left, const void *right)
{
    const struct trace_thread *a = left;
    const struct trace_thread *b = right;

    if (a->runs_python != b->runs_python)
        return LARGER_FIRST(a->runs_python, b->runs_python);
    if (a->runs_ops != b->runs_ops)
        return LARGER_FIRST(a->runs_ops, b->runs_ops);
    return a->events != b->events ? LARGER_FIRST(a->events, b->events)
                                  : SMALLER_FIRST(a->own_id, b->own_id);
}

/* A process's first thread has its pid. Where no thread has, the busiest of Python's is that one.
 */
static void number_process(struct thread_ids *ids, struct trace_process *process)
{
    g_autoptr(GList) threads =
        g_list_sort(g_hash_table_get_values(process->threads), compare_threads);
    struct trace_thread *first =
        process->pid ? g_hash_table_lookup(process->threads, GSIZE_TO_POINTER(process->pid)) : NULL;

    first = first || !threads ? first : threads->data;
    process->pid = thread_ids_take(ids, process->pid || !first ? process->pid : first->own_id);
    for (const GList *link = threads; link; link = link->next) {
        struct trace_thread *thread = link->data;

        thread->tid = thread == first ? process->pid : thread_ids_take(ids, thread->own_id);
    }
}

struct thread_ids *thread_ids_new(const struct trace *trace)
{
    struct thread_ids *ids = NEW(struct thread_ids, .taken = g_hash_table_new(NULL, NULL));

    EACH (struct trace_process, process, trace->processes)
        number_process(ids, process);
    return ids;
}

void thread_ids_free(struct thread_ids *ids)
{
    g_hash_table_unref(ids->taken);
    g_free(ids);
}
