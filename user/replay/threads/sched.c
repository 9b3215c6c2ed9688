#include "replay/threads/sched.h"

#include <string.h>

#include "base/varint.h"
#include "replay/processes.h"
#include "replay/threads/thread_activity.h"
#include "replay/threads/waits.h"

#define MAX_CPUS 8192
#define MAX_OTHER_PROCESSES 4096

static struct thread *thread_of(struct replay *replay, uint32_t tid)
{
    return tid == TID_IDLE || tid == TID_OTHER ? NULL : processes_find_thread(replay, 0, tid);
}

static void leave_cpu(struct replay *replay, struct thread *thread, const struct record *record,
                      uint64_t time)
{
    thread->cpu_ns = sched_cpu_time(thread, time);
    thread->work->running_since = 0;
    waits_begin(thread, (uint32_t)record->sched.state, record->sched.throttled, time);
    waits_set_halted(thread, record->sched.state == STATE_STOPPED, time);
    thread_activity_note(replay, thread, time, NULL);
}

static void enter_cpu(struct replay *replay, struct thread *thread, uint64_t time,
                      uint64_t displaced_ns)
{
    waits_end(replay, thread, time, displaced_ns);
    thread->work->running_since = time;
    thread->switches++;
    thread_activity_note(replay, thread, time, NULL);
}

static void switch_to(struct replay *replay, const struct record *record)
{
    struct cpu *cpu = &g_array_index(replay->cpus, struct cpu, record->sched.cpu);
    struct thread *next = thread_of(replay, (uint32_t)record->sched.next_tid);
    struct sched_change change = {
        .cpu = (uint32_t)record->sched.cpu,
        .time = MAX(record->time, cpu->since),
        .from_tid = cpu->tid,
        .to_tid = (uint32_t)record->sched.next_tid,
        .from = cpu->thread,
        .to = next,
        .state = (uint32_t)record->sched.state,
        .priority = (int32_t)(DEFAULT_PRIORITY + zigzag_decode(record->sched.priority)),
        .since = cpu->since};

    if (cpu->thread)
        leave_cpu(replay, cpu->thread, record, change.time);
    if (next)
        enter_cpu(replay, next, change.time,
                  cpu->tid == TID_OTHER && next->work->runnable_since && !next->work->is_throttled
                      ? elapsed(MAX(cpu->since, next->work->runnable_since), change.time)
                      : 0);
    *cpu = (struct cpu){change.to_tid, next, change.time};
    EMIT(replay, sched_switch, &change);
}

void sched_take_switch(struct replay *replay, const struct record *record)
{
    uint32_t index = (uint32_t)record->sched.cpu;
    uint32_t from = (uint32_t)record->sched.tid;

    if (record->sched.cpu >= MAX_CPUS)
        return;
    if (index >= replay->cpus->len)
        g_array_set_size(replay->cpus, index + 1);

    struct cpu *cpu = &g_array_index(replay->cpus, struct cpu, index);
    if (!cpu->since)
        *cpu = (struct cpu){thread_of(replay, from) ? TID_OTHER : from, NULL, record->time};
    /* Mend the chain where a switch is missing. When it happened is unknown, so it gets no time. */
    if (cpu->tid != from && (cpu->thread || thread_of(replay, from)))
        switch_to(replay, &(struct record){.time = record->time,
                                           .sched = {index, .next_tid = from, STATE_SLEEPING}});
    if (cpu->tid != record->sched.next_tid)
        switch_to(replay, record);
}

void sched_take_waking(struct replay *replay, const struct record *record)
{
    struct thread *woken = thread_of(replay, (uint32_t)record->sched.next_tid);
    struct sched_change change = {.cpu = (uint32_t)record->sched.cpu,
                                  .time = record->time,
                                  .from_tid = (uint32_t)record->sched.tid,
                                  .from = thread_of(replay, (uint32_t)record->sched.tid),
                                  .to = woken};

    if (!woken || record->sched.cpu >= MAX_CPUS)
        return;
    change.to_tid = woken->tid;
    waits_wake(replay, woken, change.from, record->time);
    if (!woken->work->running_since && !woken->work->runnable_since) {
        woken->work->runnable_since = record->time;
        woken->work->is_throttled = record->sched.throttled;
    }
    thread_activity_note(replay, woken, record->time, NULL);
    EMIT(replay, waking, &change);
}

void sched_take_neighbour(struct replay *replay, const struct record *record)
{
    GHashTable *neighbours = replay->timeline->neighbours;
    void *key = GUINT_TO_POINTER((uint32_t)record->neighbour.pid);
    struct other_process *known = g_hash_table_lookup(neighbours, key);
    size_t size = strlen(record_string(record, 0)) + 1;

    if (!known && g_hash_table_size(neighbours) < MAX_OTHER_PROCESSES) {
        known = g_malloc0(sizeof(*known) + size);
        known->pid = (uint32_t)record->neighbour.pid;
        memcpy(known->name, record_string(record, 0), size);
        g_hash_table_insert(neighbours, key, known);
    }
    if (known)
        known->cpu_ns += record->neighbour.cpu_ns;
}

/* From `time` on we do not know who runs, so no target may go on being credited. */
void sched_forget(struct replay *replay, uint64_t time)
{
    for (uint32_t i = 0; i < replay->cpus->len; i++)
        if (g_array_index(replay->cpus, struct cpu, i).thread)
            switch_to(replay,
                      &(struct record){.time = time,
                                       .sched = {i, .next_tid = TID_OTHER, STATE_RUNNABLE}});
    EACH (struct thread, thread, replay->timeline->threads) {
        if (thread->end)
            thread->work->asleep_since = 0;
        waits_end(replay, thread, time, 0);
        thread->work->is_clocked &= replay->shared[GROUP_CLOCKS].state == WINDOW_ON;
        thread_activity_note(replay, thread, time, NULL);
    }
}
