#include "frameworks/xla/ops/op_runs.h"

#include "frameworks/xla/ops/op_names.h"

#define MAX_OPEN_OPS 1024

struct run {
    uint64_t begin;
    uint64_t stack;
    uint64_t thunk;
    uint64_t params;
    uint64_t pending; /* its result, once its call has returned without it */
    uint32_t tid;
    uint32_t op;
    uint64_t returned_at; /* 0 once something waits for that result */
};

/* There are about as many as there are cores, so a list will do. */
struct op_runs {
    GArray *open;
};

#define RUN(process, index) (&g_array_index((process)->op_runs->open, struct run, index))
#define EACH_RUN(process, index) for (guint index = (process)->op_runs->open->len; (index)-- > 0;)

struct op_runs *op_runs_new(void)
{
    struct op_runs *runs = g_new(struct op_runs, 1);

    runs->open = g_array_new(false, false, sizeof(struct run));
    return runs;
}

void op_runs_free(struct op_runs *runs)
{
    g_array_unref(runs->open);
    g_free(runs);
}

static void finish(struct xla_process *process, guint index, bool truncated)
{
    const struct run *run = RUN(process, index);
    uint64_t end =
        MAX(run->returned_at && !truncated ? run->returned_at : process->job->now, run->begin);
    struct record record = {
        RECORD_OP_RUN, end,
        .run = {(uint64_t)process->job->pid, run->op, end - run->begin, truncated}};

    definitions_write(process->job->context->definitions, &record);
    g_array_remove_index(process->op_runs->open, index);
}

/* A call that holds one op returns that op's result, so several can end together. */
static void finish_waiters(struct xla_process *process, uint64_t pending)
{
    EACH_RUN (process, i)
        if (pending && RUN(process, i)->pending == pending)
            finish(process, i, false);
}

/* A thread waits for a pending result before it goes on, unless that came just after we looked. */
static void finish_unawaited(struct xla_process *process, uint32_t tid)
{
    EACH_RUN (process, i)
        if (RUN(process, i)->returned_at && RUN(process, i)->tid == tid)
            finish(process, i, false);
}

static void take_call(struct xla_process *process, const struct op_event *event)
{
    finish_unawaited(process, event->header.tid);
    EACH_RUN (process, i)
        if (RUN(process, i)->thunk == event->thunk && RUN(process, i)->params == event->params)
            finish(process, i, !RUN(process, i)->returned_at);
    if (process->op_runs->open->len == MAX_OPEN_OPS)
        finish(process, 0, true);

    struct run run = {.begin = process->job->now,
                      .stack = event->stack,
                      .thunk = event->thunk,
                      .params = event->params,
                      .tid = event->header.tid,
                      .op = op_names_find(process, event->thunk)};
    g_array_append_val(process->op_runs->open, run);
}

static void take_return(struct xla_process *process, const struct op_event *event)
{
    guint index = G_MAXUINT;

    EACH_RUN (process, i)
        if (RUN(process, i)->tid == event->header.tid && RUN(process, i)->stack == event->stack &&
            !RUN(process, i)->pending)
            index = i;
    if (index == G_MAXUINT)
        return;
    if (event->pending) {
        RUN(process, index)->pending = event->pending;
        RUN(process, index)->returned_at = process->job->now;
        return;
    }

    /* What this op called on this thread cannot outlast it. */
    EACH_RUN (process, i)
        if (i >= index && RUN(process, i)->tid == event->header.tid &&
            RUN(process, i)->stack <= event->stack)
            finish(process, i, i > index && !RUN(process, i)->pending);
}

static void take_await(struct xla_process *process, const struct op_event *event)
{
    EACH_RUN (process, i)
        if (RUN(process, i)->pending == event->pending)
            RUN(process, i)->returned_at = 0;
}

static uint64_t result_of(const struct xla_process *process, const struct op_event *event)
{
    EACH_RUN (process, i)
        if ((RUN(process, i)->thunk == event->thunk || RUN(process, i)->thunk == event->pointee) &&
            RUN(process, i)->params == event->params)
            return RUN(process, i)->pending;
    return 0;
}

static void take_end(struct xla_process *process, const struct op_event *event)
{
    uint64_t pending =
        event->action == ACTION_OP_READY ? event->pending : result_of(process, event);

    finish_unawaited(process, event->header.tid);
    finish_waiters(process, pending);
}

void op_runs_take(struct xla_process *process, const struct op_event *event)
{
    if (event->action == ACTION_OP_CALL)
        take_call(process, event);
    else if (event->action == ACTION_OP_RETURN)
        take_return(process, event);
    else if (event->action == ACTION_OP_AWAIT)
        take_await(process, event);
    else
        take_end(process, event);
}

void op_runs_end_execution(struct xla_process *process, uint32_t tid)
{
    EACH_RUN (process, i)
        if (RUN(process, i)->tid == tid && RUN(process, i)->pending)
            finish(process, i, false);
}

void op_runs_cut(struct xla_process *process)
{
    EACH_RUN (process, i)
        finish(process, i, true);
}
