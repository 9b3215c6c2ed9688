#include "record/snapshot.h"

#include <string.h>

#include "frameworks/framework.h"
#include "target/process.h"

#define MAX_COPIED_BYTES (16U << 20) /* between two listings */

/* The process whose threads are being copied. */
struct open_process {
    struct process_memory memory;
    void *state; /* the interpreter's, or NULL */
};

static void close_process(struct open_process *process)
{
    if (process->state)
        the_interpreter.close_threads(g_steal_pointer(&process->state));
}

static void turn_to(struct open_process *process, const struct loader *loader, struct drain *drain,
                    pid_t pid)
{
    g_autofree struct record *notice = NULL;

    if (process->memory.pid == pid)
        return;

    close_process(process);
    process->memory = process_memory(pid);
    process->state = the_interpreter.open_threads(loader, pid, &notice);
    if (notice)
        drain_record(drain, notice);
}

static struct stack_event *copy_thread(struct open_process *process,
                                       const struct thread_snapshot *thread,
                                       enum snapshot_scope scope)
{
    struct memory *memory = &process->memory.memory;
    uint64_t bottom = thread->registers[REGISTER_SP] - RED_ZONE;
    struct stack_event head = {
        .header = {.type = EVENT_WAIT, .pid = thread->pid, .tid = thread->tid},
        .stack_address = bottom,
        .stack_size = (uint32_t)MIN(thread->stack_top - bottom, MAX_STACK_COPY),
        .wait = thread->wait,
        .kernel_depth = scope == SNAPSHOT_STACKS ? thread->kernel_depth : 0};

    if (process->state)
        the_interpreter.read_thread(process->state, thread->thread_pointer, &head.python);
    if (scope == SNAPSHOT_PYTHON && head.python.depth == 0)
        return NULL;

    head.stack_offset = SIZE_WITH_FRAMES(struct stack_event, python, head.python.depth);
    head.wait.is_snapshot = true;
    memcpy(head.registers, thread->registers, sizeof(head.registers));
    memcpy(head.kernel, thread->kernel, sizeof(head.kernel));

    char *event = g_malloc(head.stack_offset + head.stack_size);
    memcpy(event, &head, head.stack_offset);
    memory_read_some(memory, bottom, event + head.stack_offset, head.stack_size);
    return (struct stack_event *)event;
}

/* `copies` maps a tid to its event. */
static void queue_unchanged(const struct loader *loader, struct drain *drain, GHashTable *copies,
                            enum snapshot_scope scope)
{
    g_autoptr(GArray) threads = g_hash_table_size(copies) ? loader_list_threads(loader) : NULL;

    for (size_t i = 0; threads && i < threads->len; i++) {
        const struct thread_snapshot *now = &g_array_index(threads, struct thread_snapshot, i);
        const struct stack_event *event = g_hash_table_lookup(copies, GUINT_TO_POINTER(now->tid));

        /* This is all that `stacks` is for, and it has no probes on that could slow the job. */
        while (event && scope == SNAPSHOT_STACKS && !drain_has_room(drain))
            g_usleep(1000);
        if (event && !now->is_running && now->switches == event->switches)
            drain_stack(drain, event);
    }
    g_hash_table_remove_all(copies);
}

void snapshot_take(const struct loader *loader, struct drain *drain, enum snapshot_scope scope,
                   pid_t pid)
{
    g_autoptr(GArray) threads = loader_list_threads(loader);
    g_autoptr(GHashTable) copies = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct open_process process = {0};
    size_t bytes = 0;

    for (size_t i = 0; i < threads->len; i++) {
        const struct thread_snapshot *thread = &g_array_index(threads, struct thread_snapshot, i);

        if (pid && thread->pid != (uint32_t)pid)
            continue;
        turn_to(&process, loader, drain, (pid_t)thread->pid);

        struct stack_event *event =
            thread->is_running ? NULL : copy_thread(&process, thread, scope);

        if (!event)
            continue;
        event->switches = thread->switches;
        bytes += event->stack_offset + event->stack_size;
        g_hash_table_insert(copies, GUINT_TO_POINTER(thread->tid), event);
        if (bytes > MAX_COPIED_BYTES) {
            queue_unchanged(loader, drain, copies, scope);
            bytes = 0;
        }
    }
    queue_unchanged(loader, drain, copies, scope);
    close_process(&process);
}
