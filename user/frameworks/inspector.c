#include "frameworks/inspector.h"

#include <stdatomic.h>

#include "base/io.h"
#include "capture/notice.h"
#include "frameworks/cuda/probes.h"

#define INSPECTION_TRIES 3
#define MAX_LIBRARIES 256

/* A mapped file, and whatever has been worked out about it so far. */
struct library {
    atomic_uint users;
    bool was_idle; /* at the last sweep too */
    struct elf_file *file;
    GError *error; /* why `file` is NULL */
    struct jaxlib *jaxlib;
    bool python_identified;
    struct cpython python;
    GArray *probes; /* of a library that has one group */
    GArray *native[MAX_NATIVE_PROBES];
    GError *native_errors[MAX_NATIVE_PROBES];
};

struct inspector {
    const GPtrArray *native_probes;
    GHashTable *libraries;
    bool expects_cupti;
};

struct visit {
    struct inspector *inspector;
    pid_t pid;
    const GPtrArray *mappings;
    struct inspection *inspection;
};

static void free_library(void *data)
{
    struct library *library = data;

    for (size_t i = 0; i < MAX_NATIVE_PROBES; i++) {
        g_clear_pointer(&library->native[i], g_array_unref);
        g_clear_error(&library->native_errors[i]);
    }
    g_clear_pointer(&library->probes, g_array_unref);
    jaxlib_free(library->jaxlib);
    g_clear_error(&library->error);
    elf_file_close(library->file);
    g_free(library);
}

struct inspector *inspector_new(const GPtrArray *native_probes)
{
    struct inspector *inspector = g_new0(struct inspector, 1);

    inspector->native_probes = native_probes;
    inspector->libraries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_library);
    return inspector;
}

void inspector_expect_cupti(struct inspector *inspector)
{
    inspector->expects_cupti = true;
}

void inspector_free(struct inspector *inspector)
{
    g_hash_table_unref(inspector->libraries);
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

static void end_lease(void *library)
{
    ((struct library *)library)->users--;
}

void inspection_keep(const struct inspection *inspection, GPtrArray *leases)
{
    g_ptr_array_set_free_func(leases, end_lease);
    for (size_t i = 0; i < inspection->leases->len; i++) {
        struct library *library = inspection->leases->pdata[i];

        if (!g_ptr_array_find(leases, library, NULL)) {
            library->users++;
            g_ptr_array_add(leases, library);
        }
    }
}

static struct library *open_library(const struct visit *visit, const struct mapping *mapping,
                                    GError **error)
{
    GHashTable *libraries = visit->inspector->libraries;
    int fd = maps_open(visit->pid, mapping, error);

    if (fd < 0)
        return NULL;

    g_autofree char *key = maps_file_key(fd);
    struct library *library = g_hash_table_lookup(libraries, key);

    if (library) {
        close(fd);
    } else if (g_hash_table_size(libraries) >= MAX_LIBRARIES) {
        close(fd);
        fail(error, "cannot read %s: %d other libraries are open already (record fewer processes)",
             mapping->name, MAX_LIBRARIES);
    } else {
        library = g_new0(struct library, 1);
        library->file = elf_file_open(fd, &library->error);
        g_hash_table_insert(libraries, g_steal_pointer(&key), library);
    }
    if (library) {
        library->users++;
        library->was_idle = false;
        g_ptr_array_add(visit->inspection->leases, library);
    }
    return library;
}

G_GNUC_PRINTF(3, 4)
static const char *add_notice(const struct visit *visit, const char *shape, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    struct record *notice = notice_new_valist(shape, format, args);
    va_end(args);
    g_ptr_array_add(visit->inspection->notices, notice);
    return notice_text(notice);
}

static void identify_python(const struct visit *visit)
{
    const struct mapping *mapping =
        cpython_find_mapping(visit->mappings, jaxlib_find_mapping(visit->mappings));
    struct library *library = mapping ? open_library(visit, mapping, NULL) : NULL;
    g_autoptr(GError) error = NULL;
    uint64_t bias;

    if (!library || !library->file ||
        !elf_file_bias(library->file, mapping->start, mapping->offset, &bias))
        return;
    if (!library->python_identified)
        library->python = cpython_identify(library->file);
    library->python_identified = true;
    visit->inspection->python = library->python;
    if (!cpython_view(&library->python, bias, &visit->inspection->python_view, &error) &&
        library->python.runtime)
        add_notice(visit, "no_python_frames cause", "Python frames are not recorded: %s",
                   error->message);
}

static void plan_jaxlib(const struct visit *visit, struct library *library, uint64_t bias)
{
    struct inspection *inspection = visit->inspection;
    g_autoptr(GError) python_error = NULL;

    if (!library->jaxlib)
        library->jaxlib = jaxlib_new(library->file);
    for (size_t i = 0; i < library->jaxlib->problems->len; i++)
        add_notice(visit, "jaxlib_feature_missing version cause", "jaxlib %s: %s",
                   inspection->jaxlib_version, (const char *)library->jaxlib->problems->pdata[i]);

    inspection->jaxlib = library->jaxlib;
    inspection->jaxlib_bias = bias;

    struct runtime_layout layout = jaxlib_layout(library->jaxlib, bias);
    if (!cpython_layout(&inspection->python, &layout, &python_error))
        add_notice(visit, "no_annotations cause", "annotations are not recorded: %s",
                   python_error->message);

    for (size_t group = 0; group < GROUP_NATIVE; group++) {
        const GArray *probes = library->jaxlib->probes[group];

        if (probes->len > 0 && !(group == GROUP_ANNOTATION && python_error))
            inspection->groups[group] = (struct probe_plan){
                .settled = true, .file = library->file, .probes = probes, .layout = layout};
    }
}

static bool inspect_jaxlib(const struct visit *visit, GError **error)
{
    const struct mapping *mapping = jaxlib_find_mapping(visit->mappings);
    struct inspection *inspection = visit->inspection;
    uint64_t bias;

    if (!mapping)
        return true;

    struct library *library = open_library(visit, mapping, error);
    if (!library)
        return false;

    inspection->jaxlib_version = jaxlib_read_version(visit->pid, mapping);
    for (size_t group = 0; group < GROUP_NATIVE; group++)
        inspection->groups[group].settled = JAXLIB_GROUPS >> group & 1;

    if (library->file && elf_file_bias(library->file, mapping->start, mapping->offset, &bias))
        plan_jaxlib(visit, library, bias);
    else
        add_notice(
            visit, "jaxlib_unreadable version file cause",
            "jaxlib %s: cannot read %s, so launches, annotations and ops are not recorded: %s",
            inspection->jaxlib_version, mapping->name,
            library->error ? library->error->message : "its segments are not as mapped");
    return true;
}

/* One function can be named in many ways, and must count once. */
static bool repeats_earlier_probe(const struct inspection *inspection,
                                  const struct probe_plan *plan)
{
    for (const struct probe_plan *other = &inspection->groups[GROUP_NATIVE]; other < plan; other++)
        if (plan->probes && other->probes && plan->file == other->file && plan->probes->len &&
            other->probes->len &&
            g_array_index(plan->probes, struct probe, 0).offset ==
                g_array_index(other->probes, struct probe, 0).offset)
            return true;
    return false;
}

static bool inspect_native(const struct visit *visit, size_t index, GError **error)
{
    const struct native_probe *probe = visit->inspector->native_probes->pdata[index];
    const struct mapping *mapping = native_probe_find_mapping(probe, visit->mappings);

    if (!mapping)
        return true;

    struct library *library = open_library(visit, mapping, error);
    if (!library)
        return false;

    GError **failure = library->file ? &library->native_errors[index] : &library->error;
    if (!library->native[index] && !*failure)
        library->native[index] = native_probe_plan(probe, library->file, failure);

    struct probe_plan *plan = &visit->inspection->groups[GROUP_NATIVE + index];
    *plan = (struct probe_plan){
        .settled = true, .file = library->file, .probes = library->native[index]};
    if (repeats_earlier_probe(visit->inspection, plan))
        plan->probes = NULL;
    if (*failure)
        plan->problem =
            add_notice(visit, "probe_failed symbol library cause", "cannot probe %s in %s: %s",
                       probe->symbol, mapping->name, (*failure)->message);
    return true;
}

static void inspect_library(const struct visit *visit, const struct mapping *mapping,
                            unsigned group, GArray *(*plan)(const struct elf_file *file))
{
    struct library *library = mapping ? open_library(visit, mapping, NULL) : NULL;

    if (!library || !library->file)
        return;
    if (!library->probes)
        library->probes = plan(library->file);

    bool any = library->probes && library->probes->len > 0;
    visit->inspection->groups[group] = (struct probe_plan){
        .settled = true, .file = library->file, .probes = any ? library->probes : NULL};
    if (!any)
        add_notice(visit, "library_not_probed group library",
                   "%s are not probed: the functions for them in %s are missing or unsuitable",
                   probe_group_name(group), mapping->name);
}

static void inspect_cuda_plugin(const struct visit *visit)
{
    const struct mapping *mapping = maps_find(visit->mappings, CUDA_PLUGIN_FILE);
    struct library *library = mapping ? open_library(visit, mapping, NULL) : NULL;
    struct inspection *inspection = visit->inspection;

    if (!library || !library->file ||
        !elf_file_bias(library->file, mapping->start, mapping->offset, &inspection->plugin_bias))
        return;
    if (!library->jaxlib)
        library->jaxlib = cuda_plugin_new(library->file, visit->inspector->expects_cupti);
    inspection->plugin = library->jaxlib;
    for (size_t i = 0; i < library->jaxlib->problems->len; i++)
        add_notice(visit, "plugin_feature_missing cause", "the CUDA plugin: %s",
                   (const char *)library->jaxlib->problems->pdata[i]);
    for (unsigned group = GROUP_GPU_LAUNCH; group <= GROUP_GPU_OP; group++) {
        const GArray *probes = library->jaxlib->probes[group];

        inspection->groups[group] =
            (struct probe_plan){.settled = true,
                                .file = library->file,
                                .probes = probes->len ? probes : NULL,
                                .layout = jaxlib_layout(library->jaxlib, inspection->plugin_bias)};
    }
}

static void inspect_gpu(const struct visit *visit)
{
    const GPtrArray *mappings = visit->mappings;

    if (!MACHINE_HAS_GPU_PATH) {
        if (maps_find(mappings, CUDA_PLUGIN_FILE))
            add_notice(visit, "no_gpu_support",
                       "executions on a GPU are not recorded on " MACHINE_NAME);
        return;
    }
    inspect_cuda_plugin(visit);
    inspect_library(visit, maps_find(mappings, CUDA_DRIVER_FILE), GROUP_DRIVER, cuda_driver_plan);

    const struct mapping *nvtx = maps_find(mappings, NVTX3_FILE);
    inspect_library(visit, nvtx ? nvtx : maps_find(mappings, NVTX_FILE), GROUP_NVTX, nvtx_plan);
}

static struct inspection *inspect_once(struct inspector *inspector, pid_t pid, GError **error)
{
    g_autoptr(GPtrArray) mappings = maps_read(pid, error);
    g_autoptr(Inspection) inspection = g_new0(struct inspection, 1);
    struct visit visit = {inspector, pid, mappings, inspection};

    inspection->notices = g_ptr_array_new_with_free_func(g_free);
    inspection->leases = g_ptr_array_new_with_free_func(end_lease);
    if (!mappings)
        return NULL;
    identify_python(&visit);
    if (!inspect_jaxlib(&visit, error))
        return NULL;
    for (size_t i = 0; inspector->native_probes && i < inspector->native_probes->len; i++)
        if (!inspect_native(&visit, i, error))
            return NULL;
    if (inspector->native_probes && inspector->native_probes->len > 0)
        inspect_library(&visit, native_probe_find_cxx_runtime(mappings), GROUP_CATCH,
                        native_probe_plan_catch);
    inspect_gpu(&visit);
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

void inspection_free(struct inspection *inspection)
{
    g_free(inspection->jaxlib_version);
    g_ptr_array_unref(inspection->notices);
    g_ptr_array_unref(inspection->leases);
    g_free(inspection);
}
