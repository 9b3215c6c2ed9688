#include "record/probe_groups.h"

#include "base/clock.h"
#include "target/process.h"

struct group {
    struct probe_plan plan;
    struct loader_attachment *attachment; /* NULL while it is paused */
    double stepped_share;
    struct loader_usage usage; /* as last read */
    uint64_t window_cost_ns;
};

struct probe_groups {
    const struct probing *probing;
    pid_t pid;
    struct group *groups[GROUP_COUNT];
    struct process_budget budget;
    uint64_t governed_at;
};

struct probe_groups *probe_groups_new(const struct probing *probing, pid_t pid)
{
    struct probe_groups *probes = g_new0(struct probe_groups, 1);

    probes->probing = probing;
    probes->pid = pid;
    probes->governed_at = clock_now();
    process_budget_init(&probes->budget, probing->governor);
    return probes;
}

void probe_groups_free(struct probe_groups *probes)
{
    for (size_t i = 0; i < GROUP_COUNT; i++) {
        if (probe_groups_is_on(probes, (unsigned)i))
            loader_detach(probes->probing->loader, probes->groups[i]->attachment);
        g_free(probes->groups[i]);
    }
    g_free(probes);
}

bool probe_groups_is_on(const struct probe_groups *probes, unsigned group)
{
    return probes->groups[group] && probes->groups[group]->attachment;
}

static void write_window(const struct probe_groups *probes, unsigned index, enum window_state state)
{
    struct record record = {RECORD_WINDOW, .window = {(uint64_t)probes->pid, index, state,
                                                      probes->groups[index]->window_cost_ns}};

    drain_record(probes->probing->drain, &record);
    probes->groups[index]->window_cost_ns = 0;
}

static void pause_group(struct probe_groups *probes, unsigned index)
{
    if (probes->groups[index]->attachment)
        loader_detach(probes->probing->loader, g_steal_pointer(&probes->groups[index]->attachment));
    write_window(probes, index, WINDOW_PAUSED);
}

/* The window opens before the first hit can count, and closes after the last. */
static void resume_group(struct probe_groups *probes, unsigned index)
{
    struct loader *loader = probes->probing->loader;
    struct group *group = probes->groups[index];
    g_autoptr(GError) error = NULL;

    group->usage = (struct loader_usage){0};
    group->attachment = loader_attach(loader, probes->pid, index, &group->plan, &error);
    if (group->attachment) {
        write_window(probes, index, WINDOW_ON);
        if (loader_activate(loader, group->attachment, &error))
            return;
    }
    if (!process_has_exited(probes->pid))
        drain_notice(probes->probing->drain, "probes_failed group pid cause",
                     "the %s of process %d are not recorded: %s", probe_group_name(index),
                     probes->pid, error->message);
    pause_group(probes, index);
    g_clear_pointer(&probes->groups[index], g_free);
}

void probe_groups_add(struct probe_groups *probes, unsigned index, const struct probe_plan *plan)
{
    struct group *group = probes->groups[index] = g_new0(struct group, 1);

    group->plan = *plan;
    group->stepped_share = (double)probes_count_stepped(plan->probes) / MAX(plan->probes->len, 1);
    if (probes->budget.accounts[index].paused)
        pause_group(probes, index);
    else
        resume_group(probes, index);
}

void probe_groups_remove(struct probe_groups *probes, unsigned index)
{
    if (!probes->groups[index])
        return;
    if (probes->groups[index]->attachment)
        loader_detach(probes->probing->loader, probes->groups[index]->attachment);
    write_window(probes, index, WINDOW_OFF);
    g_clear_pointer(&probes->groups[index], g_free);
}

static uint64_t read_cost(const struct probe_groups *probes, unsigned index)
{
    struct group *group = probes->groups[index];
    struct loader_usage usage = loader_usage(probes->probing->loader, group->attachment);
    uint64_t cost = governor_price(probes->probing->governor, index, usage.hits - group->usage.hits,
                                   group->stepped_share, usage.spent_ns - group->usage.spent_ns);

    group->usage = usage;
    group->window_cost_ns += cost;
    return cost;
}

void probe_groups_govern(struct probe_groups *probes, const struct process_counts *counts)
{
    uint64_t now = clock_now();
    struct process_budget_reading reading = {.elapsed_ns = now - probes->governed_at,
                                             .op_samples = counts->op_samples,
                                             .runtime_samples = counts->runtime_samples};

    probes->governed_at = now;
    for (unsigned i = 0; i < GROUP_COUNT; i++) {
        reading.groups |= (uint64_t)(probes->groups[i] != NULL) << i;
        reading.cost_ns[i] = probe_groups_is_on(probes, i) ? read_cost(probes, i) : 0;
    }
    if (!reading.groups)
        return;
    process_budget_update(&probes->budget, probes->probing->governor, &reading);

    /* Launches go off first and on last, so that each one that is seen has its execution. */
    for (unsigned i = 0; i < GROUP_COUNT; i++)
        if (probe_groups_is_on(probes, i) && probes->budget.accounts[i].paused)
            pause_group(probes, i);
    for (unsigned i = GROUP_COUNT; i-- > 0;)
        if (probes->groups[i] && !probe_groups_is_on(probes, i) &&
            !probes->budget.accounts[i].paused)
            resume_group(probes, i);
}
