#include "replay/backlog.h"

/* XLA's CPU client queues at most 32 launches for a device. */
#define MAX_LAUNCHES 1024

/* A launch that this many later ones have passed runs where it cannot be seen. */
#define MOST_OVERTAKEN 32

struct unfinished {
    uint64_t flow;
    uint32_t executions;
    uint32_t overtaken;
};

struct waiting {
    uint64_t last_flow;
    void *moment;
};

struct backlog {
    GArray *launches; /* the oldest first */
    GQueue moments;
    GDestroyNotify free_moment;
    uint64_t last_flow;
};

struct backlog *backlog_new(GDestroyNotify free_moment)
{
    struct backlog *backlog = g_new0(struct backlog, 1);

    backlog->launches = g_array_new(false, false, sizeof(struct unfinished));
    backlog->free_moment = free_moment;
    return backlog;
}

void backlog_free(struct backlog *backlog)
{
    backlog_drop_moments(backlog);
    g_array_unref(backlog->launches);
    g_free(backlog);
}

void backlog_launch(struct backlog *backlog, uint64_t flow)
{
    if (backlog->launches->len == MAX_LAUNCHES)
        g_array_remove_index(backlog->launches, 0);
    g_array_append_vals(backlog->launches, &(struct unfinished){flow}, 1);
    backlog->last_flow = flow;
}

static struct unfinished *find(const struct backlog *backlog, uint64_t flow, guint *index)
{
    for (*index = 0; *index < backlog->launches->len; ++*index)
        if (g_array_index(backlog->launches, struct unfinished, *index).flow == flow)
            return &g_array_index(backlog->launches, struct unfinished, *index);
    return NULL;
}

bool backlog_begin_execution(struct backlog *backlog, uint64_t flow)
{
    guint index;
    struct unfinished *launch = find(backlog, flow, &index);

    if (launch)
        launch->executions++;
    return launch;
}

bool backlog_end_execution(struct backlog *backlog, uint64_t flow)
{
    guint index;
    struct unfinished *launch = find(backlog, flow, &index);

    if (!launch || launch->executions-- > 1)
        return launch;

    g_array_remove_index(backlog->launches, index);
    while (index-- > 0) {
        struct unfinished *older = &g_array_index(backlog->launches, struct unfinished, index);

        if (older->executions == 0 && ++older->overtaken == MOST_OVERTAKEN)
            g_array_remove_index(backlog->launches, index);
    }
    return true;
}

void backlog_forget_launches(struct backlog *backlog)
{
    g_array_set_size(backlog->launches, 0);
}

void backlog_add_moment(struct backlog *backlog, void *moment)
{
    g_queue_push_tail(&backlog->moments, g_memdup2(&(struct waiting){backlog->last_flow, moment},
                                                   sizeof(struct waiting)));
}

static void *pop(struct backlog *backlog)
{
    g_autofree struct waiting *oldest = g_queue_pop_head(&backlog->moments);

    return oldest->moment;
}

void *backlog_take_moment(struct backlog *backlog)
{
    const struct waiting *oldest = g_queue_peek_head(&backlog->moments);

    if (!oldest ||
        (backlog->launches->len > 0 &&
         g_array_index(backlog->launches, struct unfinished, 0).flow <= oldest->last_flow))
        return NULL;
    return pop(backlog);
}

size_t backlog_count_moments(const struct backlog *backlog)
{
    return backlog->moments.length;
}

void backlog_drop_moments(struct backlog *backlog)
{
    while (backlog->moments.length > 0)
        backlog->free_moment(pop(backlog));
}
