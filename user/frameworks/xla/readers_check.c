#include "frameworks/xla/readers_check.h"

#include "base/clock.h"
#include "frameworks/python/facts.h"
#include "frameworks/xla/executables/executables.h"
#include "frameworks/xla/executables/launch_counters.h"
#include "frameworks/xla/facts.h"
#include "frameworks/xla/modules/hlo_reader.h"
#include "frameworks/xla/modules/hlo_registry.h"
#include "frameworks/xla/modules/thunk.h"
#include "target/process.h"

/* A reading fails while the job makes or frees an executable. */
#define TRIES 8

static bool can_count(const struct xla_view *view, const struct inspection *inspection)
{
    struct launch_counters *counters =
        launch_counters_new(xla_facts(&inspection->facts)->jaxlib->layout.executable_module);
    bool counted = false;

    for (int i = 0; !counted && i < TRIES; i++)
        counted = launch_counters_read(counters, view, &python_facts(&inspection->facts)->view,
                                       clock_now());
    launch_counters_free(counters);
    return counted;
}

/* NULL with no error if the module does nothing. */
static char *describe(const struct xla_view *view, const struct executable *executable,
                      GError **error)
{
    g_autoptr(HloModule) module =
        hlo_module_read(view, executable->module, HLO_MAX_INSTRUCTIONS, error);
    struct thunk thunk;

    if (!module || hlo_may_be_idle(module->name) || hlo_module_is_idle(module))
        return NULL;
    if (!thunk_read(view, thunk_of_executable(view, executable->compiled), &thunk))
        fail(error, "the ops of %s cannot be read", module->name);
    else if (!module->has_shapes)
        fail(error, "the shapes of %s cannot be read", module->name);
    else
        return g_strdup_printf("the counters, and the %u instructions of %s, can be read",
                               module->instructions->len, module->name);
    return NULL;
}

/* Only the CPU's modules are in this registry. */
static bool has_unlisted_modules(const struct xla_view *view, const GArray *executables)
{
    g_autoptr(GHashTable) registered = hlo_registry_ids(view);

    for (size_t i = 0; i < executables->len; i++)
        if (g_array_index(executables, struct executable, i).compiled)
            return false;
    return executables->len > 0 && g_hash_table_size(registered) > 0;
}

char *readers_check(const struct inspection *inspection, GError **error)
{
    struct process_memory memory = process_memory(inspection->pid);
    struct xla_view view = {&memory.memory, xla_facts(&inspection->facts)->jaxlib->symbols,
                            xla_facts(&inspection->facts)->bias};
    struct executable_finder finder = {0};
    g_autoptr(GArray) executables = NULL;
    g_autoptr(GError) first_error = NULL;

    for (int i = 0; !executables && i < TRIES; i++)
        executables =
            executables_list(&finder, &view, &python_facts(&inspection->facts)->view,
                             xla_facts(&inspection->facts)->jaxlib->layout.executable_module);
    if (!executables || !can_count(&view, inspection)) {
        fail(error, "JAX's %s cannot be read", executables ? "launch counters" : "executables");
        return NULL;
    }

    for (size_t i = 0; i < MIN(executables->len, TRIES); i++) {
        const struct executable *executable = &g_array_index(executables, struct executable, i);
        char *found = executable->compiled
                          ? describe(&view, executable, first_error ? NULL : &first_error)
                          : NULL;

        if (found)
            return found;
    }
    if (!first_error && has_unlisted_modules(&view, executables))
        fail(&first_error, "JAX's executables cannot be tied to their modules");
    if (!first_error)
        return g_strdup("the counters can be read; no module for the CPU was there to try");
    g_propagate_error(error, g_steal_pointer(&first_error));
    return NULL;
}
