#include "frameworks/inspector.h"

#include "frameworks/framework.h"
#include "kernel/native_probe.h"

#define INSPECTION_TRIES 3

struct inspector {
    const GPtrArray *native_probes;
    GHashTable *libraries;
    struct quota *quota;
    bool expects_helper;
    bool expects_cupti;
    bool prefers_plugin;
};

/* What one library has for the --probes. */
struct native_plans {
    GArray *probes[MAX_NATIVE_PROBES];
    GError *errors[MAX_NATIVE_PROBES];
};

struct inspector *inspector_new(const GPtrArray *native_probes)
{
    struct inspector *inspector = g_new0(struct inspector, 1);

    inspector->native_probes = native_probes;
    inspector->libraries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, library_free);
    inspector->quota = quota_new();
    return inspector;
}

void inspector_expect_helper(struct inspector *inspector, bool with_cupti, bool prefers_plugin)
{
    inspector->expects_helper = true;
    inspector->expects_cupti = with_cupti;
    inspector->prefers_plugin = prefers_plugin;
}

void inspector_free(struct inspector *inspector)
{
    g_hash_table_unref(inspector->libraries);
    quota_release(inspector->quota);
    g_free(inspector);
}

static gboolean is_stale(void *key, void *data, void *unused)
{
    struct library *library = data;
    bool was_idle = library->was_idle;

    library->was_idle = library->users == 0;
    return was_idle && library->was_idle;
}

void inspector_sweep(struct inspector *inspector)
{
    g_hash_table_foreach_remove(inspector->libraries, is_stale, NULL);
}

static void *new_native_plans(const struct elf_file *file)
{
    return g_new0(struct native_plans, 1);
}

static void free_native_plans(void *data)
{
    struct native_plans *plans = data;

    for (size_t i = 0; i < MAX_NATIVE_PROBES; i++) {
        g_clear_pointer(&plans->probes[i], g_array_unref);
        g_clear_error(&plans->errors[i]);
    }
    g_free(plans);
}

/* One function can be named in many ways, and must count once. */
static bool repeats_earlier_probe(const struct inspection *inspection,
                                  const struct probe_plan *plan)
{
    for (size_t i = 0; plan->probes && plan->probes->len && i < inspection->plans->len; i++) {
        const struct probe_plan *other = &g_array_index(inspection->plans, struct probe_plan, i);

        if (other->framework == NO_FRAMEWORK && other->file == plan->file &&
            g_array_index(plan->probes, struct probe, 0).offset ==
                g_array_index(other->probes, struct probe, 0).offset)
            return true;
    }
    return false;
}

static bool inspect_native(struct inspection *inspection, const struct native_probe *probe,
                           unsigned index, GError **error)
{
    const struct mapping *mapping = native_probe_find_mapping(probe, inspection->mappings);
    struct library *library = mapping ? inspection_open(inspection, mapping, error) : NULL;

    inspection->awaits_code |= !mapping;
    if (!library)
        return !mapping;

    struct native_plans *plans =
        library_load(library, "--probe", new_native_plans, free_native_plans);
    GError **failure = library->file ? &plans->errors[index] : &library->error;
    if (!plans->probes[index] && !*failure)
        plans->probes[index] = native_probe_plan(probe, library->file, failure);

    struct probe_plan plan = {GROUP_NATIVE + index, NO_FRAMEWORK, library->file,
                              plans->probes[index]};
    inspection->native_found |= UINT64_C(1) << index;
    if (!repeats_earlier_probe(inspection, &plan))
        inspection_plan(inspection, plan, NULL, 0);
    if (*failure)
        inspection->native_problems[index] = inspection_notice(
            inspection, "function_not_probed symbol library cause", "cannot probe %s in %s: %s",
            probe->symbol, mapping->name, (*failure)->message);
    return true;
}

static void *plan_catches(const struct elf_file *file)
{
    return native_probe_plan_catch(file);
}

static struct inspection *inspect_once(struct inspector *inspector, pid_t pid, GError **error)
{
    GPtrArray *mappings = maps_read(pid, error);
    g_autoptr(Inspection) inspection =
        mappings ? inspection_new(pid, mappings, inspector->libraries) : NULL;
    unsigned native_count = inspector->native_probes ? inspector->native_probes->len : 0;

    if (!inspection)
        return NULL;
    inspection->quota = inspector->quota;
    inspection->expects_helper = inspector->expects_helper;
    inspection->expects_cupti = inspector->expects_cupti;
    inspection->prefers_plugin = inspector->prefers_plugin;
    inspection->awaits_code = !inspection->is_job;
    EACH_FRAMEWORK (id, inspect)
        if (!frameworks[id]->inspect(inspection, error))
            return NULL;

    for (unsigned i = 0; i < native_count; i++)
        if (!inspect_native(inspection, inspector->native_probes->pdata[i], i, error))
            return NULL;
    if (native_count > 0)
        inspection->awaits_code |=
            !inspection_plan_library(inspection, native_probe_find_cxx_runtime(mappings),
                                     (struct probe_plan){GROUP_CATCH}, plan_catches);
    return g_steal_pointer(&inspection);
}

/* A mapping can go between its listing and its opening, as in an exec. */
struct inspection *inspect(struct inspector *inspector, pid_t pid, GError **error)
{
    struct inspection *inspection = NULL;

    for (int left = INSPECTION_TRIES; !inspection && left > 0; left--)
        inspection = inspect_once(inspector, pid, left == 1 ? error : NULL);
    return inspection;
}
