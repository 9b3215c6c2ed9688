/* Finds a PJRT plugin's profiler, and sees what the job does with the plugin.
 *
 * A plugin has one tracer, and takes no lock for it. So the job's calls that make a profiler, or
 * that destroy the client under ours, go through wrappers here, which end our piece first. jaxlib
 * reads the plugin's tables at each call, so changing their entries is enough. */
#include <dlfcn.h>

#include "helper.h"

#define MAX_EXTENSIONS 256

struct pjrt_profiler_table pjrt_profiler;

static pjrt_function *create_client;
static pjrt_function *destroy_client;
static atomic_int other_profilers;
static atomic_bool client_is_gone;

static void forget_other_profiler(void)
{
    if (other_profilers-- <= 0)
        other_profilers++; /* it was made before the wrappers */
}

static void *wrap_create(void *arguments)
{
    other_profilers++;
    pieces_give_way();

    void *error = pjrt_profiler.create(arguments);
    if (error)
        forget_other_profiler();
    return error;
}

static void *wrap_destroy(void *arguments)
{
    void *error = pjrt_profiler.destroy(arguments);

    forget_other_profiler();
    return error;
}

static void *wrap_create_client(void *arguments)
{
    void *error = create_client(arguments);

    if (!error)
        client_is_gone = false;
    return error;
}

static void *wrap_destroy_client(void *arguments)
{
    client_is_gone = true;
    pieces_give_way();
    return destroy_client(arguments);
}

static struct pjrt_profiler_table *find_profiler(const struct pjrt_table *table)
{
    if (!table || table->size < sizeof(*table) || table->version.major != PJRT_MAJOR_VERSION ||
        table->version.minor < PJRT_FIRST_MINOR_VERSION)
        return NULL;

    const struct pjrt_extension *extension = table->extensions;
    for (int i = 0; extension && extension->type != PJRT_PROFILER_EXTENSION; i++)
        extension = i < MAX_EXTENSIONS ? extension->next : NULL;

    struct pjrt_profiler_table *found =
        extension && extension->size >= sizeof(*extension) ? extension->profiler : NULL;
    return found && found->size >= sizeof(*found) && found->free_error && found->describe_error &&
                   found->create && found->destroy && found->start && found->stop && found->collect
               ? found
               : NULL;
}

/* Each wrapper that notes an end is in place before the one that notes the begin. */
static enum helper_status watch(uint64_t get_table)
{
    Dl_info place;

    /* This waits for the loader's lock, and fails for a library that has gone again. */
    if (!dladdr1((void *)get_table, &place, &(void *){NULL}, RTLD_DL_SYMENT) ||
        place.dli_saddr != (void *)get_table)
        return HELPER_NO_PLUGIN_PROFILER;

    struct pjrt_table *table = ((struct pjrt_table * (*)(void)) get_table)();
    struct pjrt_profiler_table *profiler = find_profiler(table);
    if (!profiler)
        return HELPER_NO_PLUGIN_PROFILER;
    pjrt_profiler = *profiler;
    create_client = table->create_client;
    destroy_client = table->destroy_client;
    return redirect_entry(&profiler->destroy, wrap_destroy) &&
                   redirect_entry(&profiler->create, wrap_create) &&
                   redirect_entry(&table->create_client, wrap_create_client) &&
                   redirect_entry(&table->destroy_client, wrap_destroy_client)
               ? HELPER_STARTING
               : HELPER_PLUGIN_CANNOT_GIVE_WAY;
}

enum helper_status pjrt_find(uint64_t get_table)
{
    static uint64_t watched;
    static enum helper_status status;

    if (!pjrt_profiler.create) {
        watched = get_table;
        status = watch(get_table);
    }
    return get_table == watched ? status : HELPER_NO_PLUGIN_PROFILER;
}

bool pjrt_has_client(void)
{
    return !client_is_gone;
}

/* jaxlib's own marks show a profiler that was made before the wrappers. */
bool pjrt_has_other_profiler(void)
{
    const int *is_locked = (const int *)channel->pjrt.profiler_lock;

    return other_profilers > 0 || (is_locked && __atomic_load_n(is_locked, __ATOMIC_SEQ_CST)) ||
           hlo_is_being_traced(HELPER_CPU_XLA);
}
