#include "frameworks/framework.h"

#include "base/clock.h"
#include "target/pages.h"
#include "target/process.h"

#define RANK_OF_CATCHES 100 /* after every framework's groups */

_Static_assert(FRAMEWORK_COUNT <= MAX_MEANINGS, "each has a say in what a function means");

#define DECLARE(name) extern const struct framework name##_framework;
#define LIST(name) &name##_framework,

FRAMEWORKS(DECLARE)

const struct framework *const frameworks[FRAMEWORK_COUNT] = {&(struct framework){0},
                                                             FRAMEWORKS(LIST)};

const struct mapping *frameworks_find_mapping(const GPtrArray *mappings)
{
    const struct mapping *found = NULL;

    EACH_FRAMEWORK (id, find_mapping)
        found = found ? found : frameworks[id]->find_mapping(mappings);
    return found;
}

static void *list_traits(void *unused)
{
    static struct group_traits traits[GROUP_COUNT] = {
        [GROUP_CATCH] = {GROUP_CATCH, NEED_IN_TURN, RANK_OF_CATCHES}};
    uint64_t described = 0;

    for (unsigned group = GROUP_NATIVE; group < GROUP_OWN; group++)
        traits[group] = (struct group_traits){group, NEED_IN_TURN, RANK_OF_CATCHES + group};
    for (size_t id = 0; id < FRAMEWORK_COUNT; id++)
        for (size_t i = 0; i < frameworks[id]->group_count; i++) {
            unsigned group = frameworks[id]->groups[i].group;

            g_assert(group < GROUP_COUNT && !(described >> group & 1));
            described |= UINT64_C(1) << group;
            traits[group] = frameworks[id]->groups[i];
        }
    return traits;
}

const struct group_traits *frameworks_group_traits(void)
{
    static GOnce once = G_ONCE_INIT;

    return g_once(&once, list_traits, NULL);
}

const char *frameworks_group_name(unsigned group)
{
    const char *own = frameworks_group_traits()[group].name;

    return own ? own : probe_group_name(group);
}

static void read_pages(struct memory_snapshot *snapshot)
{
    g_autoptr(Pages) pages = pages_open(snapshot->pid);

    snapshot->taken_at = clock_now();
    snapshot->private_bytes = pages_count_own(pages);
    snapshot->resident = process_read_resident(snapshot->pid);
    snapshot->is_fork = process_is_fork(snapshot->pid);
    snapshot->has_arrays = snapshot->private_bytes && snapshot->resident;
}

void frameworks_read_memory(struct memory_readers *readers, const struct facts *facts,
                            struct memory_snapshot *snapshot)
{
    if (snapshot->part == MEMORY_PAGES)
        read_pages(snapshot);
    for (unsigned id = FRAMEWORK_COUNT; id-- > 0 && !snapshot->taken_at;)
        if (frameworks[id]->memory)
            frameworks[id]->memory->read(&readers->states[id], facts, snapshot);
}

void frameworks_forget_memory(struct memory_readers *readers)
{
    EACH_FRAMEWORK (id, memory)
        g_clear_pointer(&readers->states[id], frameworks[id]->memory->forget);
}
