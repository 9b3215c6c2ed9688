#include "replay/gpu/eager_kernels.h"

#include <string.h>

#include "model/ids.h"
#include "replay/processes.h"

#define MAX_LAUNCHES 200000 /* of one thread, whose calls have not come yet */
#define MAX_OPS_KEPT 4096   /* for one kernel */
#define MAX_KERNELS 20000

struct op_launch {
    uint64_t time;
    const struct op *op;
};

/* The ops of one kernel's latest launches. */
struct kernel_ops {
    GPtrArray *ops;
    uint64_t seen;
    uint64_t given;
};

void eager_kernels_take_launch(struct replay *replay, const struct record *record)
{
    const struct op *op = ids_op(replay->timeline->ids, record->op_launch.op);

    if (!op)
        return;

    GQueue *launches = &processes_find_thread(replay, record->op_launch.pid, record->op_launch.tid)
                            ->work->op_launches;
    if (launches->length == MAX_LAUNCHES)
        g_free(g_queue_pop_head(launches));
    g_queue_push_tail(launches, NEW(struct op_launch, .time = record->time, .op = op));
}

const struct op *eager_kernels_op_of_call(const struct thread *thread, const struct span *call)
{
    GQueue *launches = &thread->work->op_launches;
    const struct op_launch *next;
    const struct op *op = NULL;

    while ((next = g_queue_peek_head(launches)) && next->time < call->end) {
        op = next->time >= thread->work->called_at ? next->op : NULL;
        g_free(g_queue_pop_head(launches));
    }
    return strstr(call->name, "Launch") ? op : NULL;
}

static void free_kernel(void *kernel)
{
    g_ptr_array_unref(((struct kernel_ops *)kernel)->ops);
    g_free(kernel);
}

static void learn(struct process_work *work, const struct frame *code, const struct op *op)
{
    if (!work->kernel_ops)
        work->kernel_ops = g_hash_table_new_full(NULL, NULL, NULL, free_kernel);

    struct kernel_ops *kernel = g_hash_table_lookup(work->kernel_ops, code);
    if (!kernel && g_hash_table_size(work->kernel_ops) == MAX_KERNELS)
        return;
    if (!kernel)
        g_hash_table_insert(work->kernel_ops, (void *)code,
                            kernel = NEW(struct kernel_ops, .ops = g_ptr_array_new()));
    if (kernel->ops->len < MAX_OPS_KEPT)
        g_ptr_array_add(kernel->ops, NULL);
    kernel->ops->pdata[kernel->seen++ % MAX_OPS_KEPT] = (void *)op;
}

bool eager_kernels_give_op(struct replay *replay, struct process *process, const struct op *probed,
                           struct gpu_work *work)
{
    GHashTable *kernels = process->work->kernel_ops;
    struct kernel_ops *kernel =
        kernels && !probed ? g_hash_table_lookup(kernels, work->code) : NULL;

    if (probed)
        learn(process->work, work->code, probed);
    else if (kernel)
        replay->inferred_gpu_ns += work->end - work->begin;
    else
        return false;
    work->op = probed ? probed : kernel->ops->pdata[kernel->given++ % kernel->ops->len];
    work->op_is_known = true;
    work->is_inferred = !probed;
    return true;
}
