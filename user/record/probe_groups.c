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

struct probed {
    const struct probing *probing;
    pid_t pid;
    struct group *groups[GROUP_COUNT];
    struct throttle throttle;
    uint64_t governed_at;
};

struct probed *probed_new(const struct probing *probing, pid_t pid)
{
    struct probed *probed = g_new0(struct probed, 1);

    probed->probing = probing;
    probed->pid = pid;
    probed->governed_at = clock_now();
    throttle_init(&probed->throttle, probing->governor);
    return probed;
}

void probed_free(struct probed *probed)
{
    for (size_t i = 0; i < GROUP_COUNT; i++) {
        if (probed_is_on(probed, (unsigned)i))
            loader_detach(probed->probing->loader, probed->groups[i]->attachment);
        g_free(probed->groups[i]);
    }
    g_free(probed);
}

bool probed_is_on(const struct probed *probed, unsigned group)
{
    return probed->groups[group] && probed->groups[group]->attachment;
}

static void write_window(const struct probed *probed, unsigned index, enum window_state state)
{
    struct record record = {RECORD_WINDOW, .window = {(uint64_t)probed->pid, index, state,
                                                      probed->groups[index]->window_cost_ns}};

    drain_record(probed->probing->drain, &record);
    probed->groups[index]->window_cost_ns = 0;
}

static void pause_group(struct probed *probed, unsigned index)
{
    if (probed->groups[index]->attachment)
        loader_detach(probed->probing->loader, g_steal_pointer(&probed->groups[index]->attachment));
    write_window(probed, index, WINDOW_PAUSED);
}

/* The window opens before the first hit can count, and closes after the last. */
static void resume_group(struct probed *probed, unsigned index)
{
    struct loader *loader = probed->probing->loader;
    struct group *group = probed->groups[index];
    g_autoptr(GError) error = NULL;

    group->usage = (struct loader_usage){0};
    group->attachment = loader_attach(loader, probed->pid, index, &group->plan, &error);
    if (group->attachment) {
        write_window(probed, index, WINDOW_ON);
        if (loader_activate(loader, group->attachment, &error))
            return;
    }
    if (!process_has_exited(probed->pid))
        drain_notice(probed->probing->drain, "the %s of process %d are not recorded: %s",
                     probe_group_name(index), probed->pid, error->message);
    pause_group(probed, index);
    g_clear_pointer(&probed->groups[index], g_free);
}

void probed_add(struct probed *probed, unsigned index, const struct probe_plan *plan)
{
    struct group *group = probed->groups[index] = g_new0(struct group, 1);

    group->plan = *plan;
    group->stepped_share = (double)probes_count_stepped(plan->probes) / MAX(plan->probes->len, 1);
    if (probed->throttle.accounts[index].paused)
        pause_group(probed, index);
    else
        resume_group(probed, index);
}

void probed_remove(struct probed *probed, unsigned index)
{
    if (!probed->groups[index])
        return;
    if (probed->groups[index]->attachment)
        loader_detach(probed->probing->loader, probed->groups[index]->attachment);
    write_window(probed, index, WINDOW_OFF);
    g_clear_pointer(&probed->groups[index], g_free);
}

static uint64_t read_cost(const struct probed *probed, unsigned index)
{
    struct group *group = probed->groups[index];
    struct loader_usage usage = loader_usage(probed->probing->loader, group->attachment);
    uint64_t cost = governor_price(probed->probing->governor, index, usage.hits - group->usage.hits,
                                   group->stepped_share, usage.spent_ns - group->usage.spent_ns);

    group->usage = usage;
    group->window_cost_ns += cost;
    return cost;
}

void probed_govern(struct probed *probed, const struct census *census)
{
    uint64_t now = clock_now();
    struct throttle_reading reading = {.elapsed_ns = now - probed->governed_at,
                                       .op_samples = census->op_samples,
                                       .runtime_samples = census->runtime_samples};

    probed->governed_at = now;
    for (unsigned i = 0; i < GROUP_COUNT; i++) {
        reading.groups |= (uint64_t)(probed->groups[i] != NULL) << i;
        reading.cost_ns[i] = probed_is_on(probed, i) ? read_cost(probed, i) : 0;
    }
    if (!reading.groups)
        return;
    throttle_update(&probed->throttle, probed->probing->governor, &reading);

    /* Launches go off first and on last, so that each one that is seen has its execution. */
    for (unsigned i = 0; i < GROUP_COUNT; i++)
        if (probed_is_on(probed, i) && probed->throttle.accounts[i].paused)
            pause_group(probed, i);
    for (unsigned i = GROUP_COUNT; i-- > 0;)
        if (probed->groups[i] && !probed_is_on(probed, i) && !probed->throttle.accounts[i].paused)
            resume_group(probed, i);
}
