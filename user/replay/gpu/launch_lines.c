#include "replay/gpu/launch_lines.h"

#include <inttypes.h>

#include "base/bounded.h"

#define MAX_PROGRAMS 20000
#define LATEST 256

struct lines {
    const struct source *latest[LATEST];
    uint64_t seen;
    uint64_t dealt;
    bool differ;
};

/* With a `program` of 0, it stands for all executables of that name. */
static char *key_of(const char *module, uint64_t program)
{
    return g_strdup_printf("%" PRIu64 " %s", program, module);
}

static void learn(GHashTable *all, const struct open_span *execution, uint64_t program)
{
    const struct source *source = execution->callers ? execution->callers->source : NULL;
    g_autofree char *key = key_of(execution->name, program);
    struct lines *lines = g_hash_table_lookup(all, key);

    if (!lines)
        insert_within(all, MAX_PROGRAMS, g_steal_pointer(&key), lines = g_new0(struct lines, 1));
    lines->differ |= lines->seen && lines->latest[0] != source;
    lines->latest[lines->seen++ % LATEST] = source;
}

void launch_lines_learn(const struct open_span *execution)
{
    struct process_work *work = execution->thread->process->work;

    if (!work->launch_lines)
        work->launch_lines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    learn(work->launch_lines, execution, 0);
    if (execution->program)
        learn(work->launch_lines, execution, execution->program);
}

/* A function has an executable for each shape, and those may be called from different lines. */
const struct source *launch_lines_deal(const struct process *process, const char *module,
                                       uint64_t program)
{
    GHashTable *all = process->work->launch_lines;
    g_autofree char *key = all ? key_of(module, program) : NULL;
    struct lines *own = all ? g_hash_table_lookup(all, key) : NULL;

    if (own)
        return own->latest[own->dealt++ % MIN(own->seen, LATEST)];

    g_autofree char *name = all ? key_of(module, 0) : NULL;
    const struct lines *any = all ? g_hash_table_lookup(all, name) : NULL;
    return any && !any->differ ? any->latest[0] : NULL;
}
