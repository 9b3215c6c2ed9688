#include "capture/standing_records.h"

#include <glib.h>

#define MAX_NOTICES 20
#define MAX_CPUS 8192
#define KEY(id) GSIZE_TO_POINTER(id)

/* A member's facts are keyed so that a later one replaces the earlier, and so that they sort in an
 * order that a reader can take them in. */
#define FACT(rank, number) KEY((uint64_t)(rank) << 32 | (uint32_t)(number))

enum rank {
    RANK_PROCESS,
    RANK_IDENTITY,
    RANK_THREAD,
    RANK_LABEL,
    RANK_WINDOW,
    RANK_DEVICE,
    RANK_RESIDENT,
    RANK_WAIT,
};

struct member {
    uint32_t owner;
    GTree *facts;
};

struct roster {
    GTree *members;      /* by pid; 0 has the scheduler's window */
    GHashTable *threads; /* tid to pid */
    GArray *running;     /* the tid on each CPU, or 0 */
    GPtrArray *notices;
};

static int compare_keys(const void *a, const void *b, void *unused)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void free_member(void *member)
{
    g_tree_unref(((struct member *)member)->facts);
    g_free(member);
}

struct roster *roster_new(void)
{
    struct roster *roster = g_new(struct roster, 1);

    *roster = (struct roster){
        g_tree_new_full(compare_keys, NULL, NULL, free_member), g_hash_table_new(NULL, NULL),
        g_array_new(false, true, sizeof(uint64_t)), g_ptr_array_new_with_free_func(record_free)};
    return roster;
}

void roster_free(struct roster *roster)
{
    g_tree_unref(roster->members);
    g_hash_table_unref(roster->threads);
    g_array_unref(roster->running);
    g_ptr_array_unref(roster->notices);
    g_free(roster);
}

static struct member *get_member(struct roster *roster, uint64_t pid)
{
    struct member *member = g_tree_lookup(roster->members, KEY(pid));

    if (!member) {
        member = g_new(struct member, 1);
        *member = (struct member){NOBODY, g_tree_new_full(compare_keys, NULL, NULL, record_free)};
        g_tree_insert(roster->members, KEY(pid), member);
    }
    return member;
}

/* Each of these records begins with its pid. */
static bool hold(struct roster *roster, void *key, struct record record)
{
    GTree *facts = get_member(roster, record.fields[0])->facts;

    if (record_equal(g_tree_lookup(facts, key), &record))
        return false;
    g_tree_insert(facts, key, record_copy(&record));
    return true;
}

static void drop(struct roster *roster, uint64_t pid, void *key)
{
    const struct member *member = g_tree_lookup(roster->members, KEY(pid));

    if (member)
        g_tree_remove(member->facts, key);
}

static gboolean is_thread_of(void *tid, void *pid, void *wanted)
{
    return pid == wanted;
}

static void drop_process(struct roster *roster, uint64_t pid)
{
    if (g_tree_remove(roster->members, KEY(pid)))
        g_hash_table_foreach_remove(roster->threads, is_thread_of, KEY(pid));
}

static bool take_process(struct roster *roster, struct record record)
{
    bool is_new = record.process.is_new;

    if (is_new) {
        drop_process(roster, record.process.pid);
        get_member(roster, record.process.pid)->owner =
            roster_process_owner(roster, record.process.parent);
    }
    record.process.is_new = false;
    return hold(roster, FACT(RANK_PROCESS, 0), record);
}

static bool take_thread(struct roster *roster, struct record record)
{
    bool is_new = record.thread.is_new;

    g_hash_table_insert(roster->threads, KEY(record.thread.tid), KEY(record.thread.pid));
    record.thread.is_new = false;
    return hold(roster, FACT(RANK_THREAD, record.thread.tid), record) || is_new;
}

/* The new program may be another user's, until its identity says otherwise. */
static void take_exec(struct roster *roster, uint64_t pid)
{
    get_member(roster, pid)->owner = NOBODY;
    drop(roster, pid, FACT(RANK_IDENTITY, 0));
    for (unsigned group = 0; group < GROUP_COUNT; group++)
        drop(roster, pid, FACT(RANK_WINDOW, group));
}

static bool take_notice(struct roster *roster, const struct record *record)
{
    for (size_t i = 0; i < roster->notices->len; i++)
        if (record_equal(roster->notices->pdata[i], record))
            return false;
    if (roster->notices->len == MAX_NOTICES)
        g_ptr_array_remove_index(roster->notices, 0);
    g_ptr_array_add(roster->notices, record_copy(record));
    return true;
}

static void end_wait(void *tid, void *pid, void *roster)
{
    drop(roster, GPOINTER_TO_SIZE(pid), FACT(RANK_WAIT, GPOINTER_TO_SIZE(tid)));
}

static void wake(struct roster *roster, uint64_t tid)
{
    end_wait(KEY(tid), g_hash_table_lookup(roster->threads, KEY(tid)), roster);
}

static void forget_scheduling(struct roster *roster)
{
    g_array_set_size(roster->running, 0);
    g_hash_table_foreach(roster->threads, end_wait, roster);
}

static bool take_wait(struct roster *roster, struct record record)
{
    bool is_new = !record.wait.is_snapshot;

    record.wait.is_snapshot = true;
    return hold(roster, FACT(RANK_WAIT, record.wait.tid), record) || is_new;
}

static bool take_switch(struct roster *roster, const struct record *record)
{
    if (record->sched.cpu >= MAX_CPUS)
        return false;
    if (record->sched.cpu >= roster->running->len)
        g_array_set_size(roster->running, (guint)record->sched.cpu + 1);

    uint64_t *running = &g_array_index(roster->running, uint64_t, record->sched.cpu);
    uint64_t before = *running;

    wake(roster, record->sched.next_tid);

    *running = record->sched.next_tid == TID_OTHER ? 0 : record->sched.next_tid;
    return !before || before != *running;
}

bool roster_take(struct roster *roster, const struct record *record)
{
    switch (record->type) {
    case RECORD_PROCESS:
        return take_process(roster, *record);
    case RECORD_IDENTITY:
        get_member(roster, record->identity.pid)->owner = (uint32_t)record->identity.owner;
        return hold(roster, FACT(RANK_IDENTITY, 0), *record);
    case RECORD_THREAD:
        return take_thread(roster, *record);
    case RECORD_THREAD_LABEL:
        return hold(roster, FACT(RANK_LABEL, record->thread.tid), *record);
    case RECORD_WINDOW:
        if (record->window.group == GROUP_SCHED && record->window.state != WINDOW_ON)
            forget_scheduling(roster);
        return hold(roster, FACT(RANK_WINDOW, record->window.group), *record);
    case RECORD_GPU_DEVICE:
        return hold(roster, FACT(RANK_DEVICE, record->device.ordinal), *record);
    case RECORD_NOTICE:
        return take_notice(roster, record);
    case RECORD_SWITCH:
        return take_switch(roster, record);
    case RECORD_WAKING:
        wake(roster, record->sched.next_tid);
        return true;
    case RECORD_WAIT:
        return take_wait(roster, *record);
    case RECORD_RESIDENT:
        return hold(roster, FACT(RANK_RESIDENT, 0), *record);
    case RECORD_LOSS:
        forget_scheduling(roster);
        return true;
    case RECORD_EXEC:
        take_exec(roster, record->process.pid);
        return true;
    case RECORD_THREAD_EXIT:
        wake(roster, record->thread.tid);
        g_hash_table_remove(roster->threads, KEY(record->thread.tid));
        drop(roster, record->thread.pid, FACT(RANK_THREAD, record->thread.tid));
        drop(roster, record->thread.pid, FACT(RANK_LABEL, record->thread.tid));
        return true;
    case RECORD_PROCESS_EXIT:
        drop_process(roster, record->exit.pid);
        return true;
    default:
        return true;
    }
}

void roster_visit(const struct roster *roster, uint64_t pid, roster_visitor *visit, void *context)
{
    for (GTreeNode *node = g_tree_node_first(roster->members); node;
         node = g_tree_node_next(node)) {
        const struct member *member = g_tree_node_value(node);

        if (pid && g_tree_node_key(node) != KEY(pid))
            continue;
        for (GTreeNode *fact = g_tree_node_first(member->facts); fact;
             fact = g_tree_node_next(fact))
            visit(context, g_tree_node_value(fact));
    }
    for (size_t cpu = 0; !pid && cpu < roster->running->len; cpu++) {
        uint64_t tid = g_array_index(roster->running, uint64_t, cpu);

        if (tid)
            visit(context,
                  &(struct record){RECORD_SWITCH, .sched = {cpu, TID_OTHER, tid, STATE_SLEEPING}});
    }
    for (size_t i = 0; !pid && i < roster->notices->len; i++)
        visit(context, roster->notices->pdata[i]);
}

uint32_t roster_process_owner(const struct roster *roster, uint64_t pid)
{
    const struct member *member = g_tree_lookup(roster->members, KEY(pid));

    return member ? member->owner : NOBODY;
}

uint32_t roster_thread_owner(const struct roster *roster, uint64_t tid)
{
    return roster_process_owner(roster,
                                GPOINTER_TO_SIZE(g_hash_table_lookup(roster->threads, KEY(tid))));
}
