#include "frameworks/pjrt/back_ends.h"

#include "base/clock.h"
#include "frameworks/pjrt/facts.h"
#include "frameworks/python/facts.h"
#include "frameworks/python/python_modules.h"
#include "target/process.h"

#define MAX_PAGES 1024
#define MAX_BACK_ENDS 16
#define INTERVAL (20 * NS_PER_MS)
#define REST_FACTOR 500 /* readings take at most a 500th of the time */

struct watch {
    pid_t pid;
    const struct facts *facts;
    uint64_t globals; /* of JAX's module that lists them, or 0 */
    uint64_t due_at;
};

static bool has_plugin(struct watch *watch)
{
    const struct cpython_view *python = &python_facts(watch->facts)->view;
    struct process_memory own = process_memory(watch->pid);
    g_autofree struct memory *cache = memory_cache_new(&own.memory, MAX_PAGES);
    struct python_item item;

    if (!python->frames.interpreters)
        return false;
    if (!watch->globals)
        watch->globals = python_module_globals(&own.memory, python, "jax._src.xla_bridge");

    struct python_table table = python_dict_table(
        cache, python, python_dict_get(cache, python, watch->globals, "_backends"));
    for (int i = 0; i < MAX_BACK_ENDS && python_table_next(cache, &table, &item); i++)
        if (python_has_type(cache, python, item.key, "str") &&
            !python_str_equals(cache, python, item.key, "cpu"))
            return !process_is_fork(watch->pid); /* a fork's client is its parent's */
    return false;
}

bool back_ends_have_plugin(pid_t pid, const struct facts *facts)
{
    return has_plugin(&(struct watch){.pid = pid, .facts = facts});
}

void *back_ends_start(const struct poll_context *context)
{
    struct watch watch = {.pid = context->pid, .facts = context->facts};

    return pjrt_facts(context->facts)->entry ? g_memdup2(&watch, sizeof(watch)) : NULL;
}

void back_ends_poll(void *state, bool is_last)
{
    struct watch *watch = state;

    if (watch->facts->counts->plugin_is_in_use || clock_now() < watch->due_at)
        return;

    bool had_globals = watch->globals; /* finding those is slow, but does not recur */
    uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
    watch->facts->counts->plugin_is_in_use = has_plugin(watch);

    uint64_t spent =
        !had_globals && watch->globals ? 0 : clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
    watch->due_at = clock_now() + MAX(INTERVAL, REST_FACTOR * spent);
}
