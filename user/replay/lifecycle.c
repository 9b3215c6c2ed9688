#include "replay/lifecycle.h"

#include <sys/wait.h>

#include "capture/identity.h"
#include "capture/output.h"
#include "replay/gpu/gpu_calls.h"
#include "replay/notices.h"
#include "replay/op_tracks.h"
#include "replay/processes.h"
#include "replay/spans/launches.h"
#include "replay/spans/spans.h"
#include "replay/threads/waits.h"
#include "replay/windows.h"

void lifecycle_free_process(void *data)
{
    struct process *process = data;

    g_ptr_array_unref(process->work->threads);
    g_hash_table_unref(process->work->annotations);
    g_hash_table_unref(process->work->modules);
    g_hash_table_unref(process->work->callers);
    op_tracks_free(process->work->op_tracks);
    g_clear_pointer(&process->work->gpu_queue, g_array_unref);
    gpu_calls_free(process->work->gpu_calls);
    g_clear_pointer(&process->work->kernel_ops, g_hash_table_unref);
    g_clear_pointer(&process->work->launch_lines, g_hash_table_unref);
    g_hash_table_unref(process->work->function_ids);
    record_free(process->work->identity);
    g_free(process->death);
    g_clear_pointer(&process->standings, g_array_unref);
    for (size_t part = 0; part < MEMORY_PART_COUNT; part++)
        memory_state_free(process->work->snapshots[part]);
    g_free(process->work);
    g_strfreev(process->command);
    g_free(process);
}

void lifecycle_free_thread(void *data)
{
    struct thread *thread = data;

    g_ptr_array_unref(thread->work->open);
    g_array_unref(thread->work->lane_ends);
    g_clear_pointer(&thread->work->moments, g_array_unref);
    g_queue_clear_full(&thread->work->op_launches, g_free);
    g_queue_clear_full(&thread->work->collective_calls, g_free);
    g_free(thread->work);
    g_free(thread->name);
    g_free(thread);
}

static void end_thread(struct replay *replay, struct thread *thread, uint64_t time)
{
    spans_cut_thread(replay, thread, ALL_GROUPS, time);
    waits_set_halted(thread, false, time);
    waits_cut(replay, thread, time);
    if (!thread->end)
        thread->end = time;
    if (thread->process)
        g_ptr_array_remove_fast(thread->process->work->threads, thread);
}

static void end_program(struct replay *replay, struct process *process, uint64_t time)
{
    spans_cut_process(replay, process, ALL_GROUPS, time);
    launches_flush(replay, process);
    op_tracks_close(process->work->op_tracks, NULL);
    windows_close(replay, process, time);
}

static void set_identity(struct process *process, const struct record *record)
{
    struct record *copy = record_copy(record);

    record_free(process->work->identity);
    process->work->identity = copy;
    process->identity =
        (struct identity){identity_get_credentials(copy), record_string(copy, 0),
                          record_string(copy, 1), record_string(copy, 2), record_string(copy, 3)};
}

void lifecycle_take_identity(struct replay *replay, const struct record *record)
{
    struct process *process = processes_find(replay, record->identity.pid);
    const struct identity *identity = &process->identity;

    set_identity(process, record);
    EMIT(replay, process, process);
    if (!*identity->container)
        return;

    g_autofree char *text = identity_describe(identity);
    const struct span_arg args[] = {{"host", ARG_TEXT, .text = replay->timeline->host},
                                    {"container_id", ARG_TEXT, .text = identity->container},
                                    {"container", ARG_TEXT, .text = identity_container(identity)},
                                    {"pod", ARG_TEXT, .text = identity->pod},
                                    {"namespace", ARG_TEXT, .text = identity->namespace},
                                    {"inner_pid", ARG_UINT, .natural = record->identity.inner_pid}};
    struct mark mark = {.process = process,
                        .track = "Container",
                        .text = text,
                        .begin = record->time,
                        .end = record->time,
                        .args = args,
                        .arg_count = G_N_ELEMENTS(args)};
    EMIT(replay, mark, &mark);
}

void lifecycle_take_process(struct replay *replay, const struct record *record)
{
    struct process *parent = g_hash_table_lookup(replay->processes, ID_KEY(record->process.parent));
    struct process *process = record->process.is_new ? processes_add(replay, record->process.pid)
                                                     : processes_find(replay, record->process.pid);

    if (!process->parent && parent != process)
        process->parent = parent;
    if (record->process.is_new && parent && parent->work->identity)
        set_identity(process, parent->work->identity);
    if (record->process.is_new && parent && parent != process && !process->command)
        process->command = g_strdupv(parent->command);
    if (record->process.is_new)
        windows_inherit(process, record->time);
    if (record->string_count == 0)
        return;
    g_strfreev(process->command);
    process->command = g_new0(char *, record->string_count + 1);
    for (size_t i = 0; i < record->string_count; i++)
        process->command[i] = g_strdup(record->strings[i]);
}

void lifecycle_take_thread(struct replay *replay, const struct record *record)
{
    struct thread *old = g_hash_table_lookup(replay->threads, ID_KEY(record->thread.tid));

    /* A thread that calls exec takes over the id of its process's first thread. */
    if (record->thread.is_new || (old && old->end && old->process && !old->process->exited &&
                                  record->thread.tid == record->thread.pid)) {
        if (old)
            end_thread(replay, old, record->time);

        struct thread *fresh = processes_add_thread(replay, record->thread.tid, record->time);
        fresh->found_at = fresh->work->seen_until = record->time;
    }

    struct thread *thread = processes_find_thread(replay, record->thread.pid, record->thread.tid);
    g_free(thread->name);
    thread->name = g_strdup(record_string(record, 0));
}

void lifecycle_take_exec(struct replay *replay, const struct record *record)
{
    windows_disinherit(processes_find(replay, record->process.pid));
    end_program(replay, processes_find(replay, record->process.pid), record->time);
}

void lifecycle_take_thread_exit(struct replay *replay, const struct record *record)
{
    end_thread(replay, processes_find_thread(replay, record->thread.pid, record->thread.tid),
               record->time);
}

static char *describe_exit(const struct record *record)
{
    int status = (int)record->exit.status;

    if (record->exit.unseen)
        return g_strdup("left the recording");
    if (!WIFSIGNALED(status))
        return g_strdup_printf("exited with status %d", WEXITSTATUS(status));

    const char *name = sigabbrev_np(WTERMSIG(status));
    const char *cause = record->exit.out_of_memory ? " (out of memory)" : "";
    return name ? g_strdup_printf("killed by SIG%s%s", name, cause)
                : g_strdup_printf("killed by signal %d%s", WTERMSIG(status), cause);
}

void lifecycle_take_exit(struct replay *replay, const struct record *record)
{
    if (record->exit.unseen && !g_hash_table_contains(replay->processes, ID_KEY(record->exit.pid)))
        return;

    struct process *process = processes_find(replay, record->exit.pid);
    GPtrArray *threads = process->work->threads;

    if (process->exited) /* two threads can each find that they are the last */
        return;
    process->exited = true;
    process->exited_at = record->time;
    process->exit_status = WEXITSTATUS((int)record->exit.status);
    process->out_of_memory = record->exit.out_of_memory;
    end_program(replay, process, record->time);
    while (threads->len > 0)
        end_thread(replay, threads->pdata[0], record->time);

    g_autofree char *text = describe_exit(record);
    replay_mark(replay, process, "Process", text, record->time, record->time);
    if (process->has_probes && !record->exit.unseen && WIFEXITED((int)record->exit.status) &&
        process->exit_status)
        replay_notice(replay, record->time, "process_failed pid status",
                      "process %u exited with status %d", process->pid, process->exit_status);
    if (WIFSIGNALED((int)record->exit.status))
        process->death = g_steal_pointer(&text);
    if (process->death && (process->has_probes || !process->parent))
        replay_notice(replay, record->time, "process_killed pid cause", "process %u was %s%s",
                      process->pid, process->death,
                      process->work->gpu_calls ? ", so its last GPU work is missing" : "");
    EMIT(replay, process, process);
}

void lifecycle_finish(struct replay *replay)
{
    EACH (struct thread, thread, replay->timeline->threads)
        end_thread(replay, thread, replay->timeline->end);
    EACH (struct process, process, replay->timeline->processes)
        end_program(replay, process, replay->timeline->end);
}

static bool is_over(const struct process *process, uint64_t time)
{
    return process && process->exited && process->exited_at < time;
}

static void prune_threads(struct replay *replay, uint64_t time)
{
    GPtrArray *threads = replay->timeline->threads;

    for (guint i = threads->len; i-- > 0;) {
        const struct thread *thread = threads->pdata[i];

        if (!(thread->end && thread->end < time) && !is_over(thread->process, time))
            continue;
        if (g_hash_table_lookup(replay->threads, ID_KEY(thread->tid)) == thread)
            g_hash_table_remove(replay->threads, ID_KEY(thread->tid));
        end_thread(replay, threads->pdata[i], time);
        ((struct thread *)threads->pdata[threads->len - 1])->index = i;
        g_ptr_array_remove_index_fast(threads, i);
    }
}

void lifecycle_prune(struct replay *replay, uint64_t time)
{
    GPtrArray *processes = replay->timeline->processes;

    prune_threads(replay, time);
    EACH (struct process, process, processes)
        process->parent = is_over(process->parent, time) ? NULL : process->parent;
    for (guint i = processes->len; i-- > 0;) {
        const struct process *process = processes->pdata[i];

        if (!is_over(process, time))
            continue;
        if (g_hash_table_lookup(replay->processes, ID_KEY(process->pid)) == process)
            g_hash_table_remove(replay->processes, ID_KEY(process->pid));
        ((struct process *)processes->pdata[processes->len - 1])->index = i;
        g_ptr_array_remove_index_fast(processes, i);
    }
}
