#include "replay/processes.h"

struct process *processes_add(struct replay *replay, uint64_t pid)
{
    struct process *process = g_new0(struct process, 1);

    process->pid = (uint32_t)pid;
    process->identity = (struct identity){{0}, "", "", "", ""};
    process->is_imported = replay->timeline->is_imported;
    process->index = replay->timeline->processes->len;
    process->work = g_new0(struct process_work, 1);
    process->work->threads = g_ptr_array_new();
    process->work->function_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    process->work->annotations = g_hash_table_new(NULL, NULL);
    process->work->modules = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    process->work->callers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_ptr_array_add(replay->timeline->processes, process);
    g_hash_table_insert(replay->processes, ID_KEY(pid), process);
    return process;
}

struct thread *processes_add_thread(struct replay *replay, uint64_t tid, uint64_t begin)
{
    struct thread *thread = g_new0(struct thread, 1);

    thread->tid = (uint32_t)tid;
    thread->index = replay->timeline->threads->len;
    thread->name = g_strdup("");
    thread->begin = begin;
    thread->work = g_new0(struct thread_work, 1);
    thread->found_at = thread->work->seen_until = MAX(begin, replay->timeline->end);
    thread->work->open = g_ptr_array_new();
    thread->work->lane_ends = g_array_new(false, true, sizeof(uint64_t));
    g_ptr_array_add(replay->timeline->threads, thread);
    g_hash_table_insert(replay->threads, ID_KEY(tid), thread);
    return thread;
}

struct process *processes_find(struct replay *replay, uint64_t pid)
{
    struct process *process = g_hash_table_lookup(replay->processes, ID_KEY(pid));

    return process ? process : processes_add(replay, pid);
}

/* A `pid` of 0 is for scheduler events, which do not say. */
struct thread *processes_find_thread(struct replay *replay, uint64_t pid, uint64_t tid)
{
    struct thread *thread = g_hash_table_lookup(replay->threads, ID_KEY(tid));

    if (!thread)
        thread = processes_add_thread(replay, tid, replay->timeline->begin);
    if (!thread->process && pid) {
        thread->process = processes_find(replay, pid);
        g_ptr_array_add(thread->process->work->threads, thread);
    }
    return thread;
}

const struct open_span *processes_find_open(const struct process *process, enum span_kind kind)
{
    const struct open_span *oldest = NULL;

    EACH (const struct thread, thread, process->work->threads)
        EACH (const struct open_span, open, thread->work->open)
            if (open->kind == kind && (!oldest || open->begin < oldest->begin))
                oldest = open;
    return oldest;
}
