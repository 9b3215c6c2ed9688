#include "record/target_finder.h"

#include <unistd.h>

#include "base/clock.h"
#include "frameworks/xla/jaxlib.h"
#include "target/cgroup.h"
#include "target/container.h"
#include "target/process.h"

/* A process is looked into again after a quarter of the time for which it has not changed. */
#define LONGEST_NEGLECT (10 * NS_PER_SECOND)

struct sighting {
    uint64_t round;
    uint64_t changed_at;
    uint64_t examined_at;
    uint64_t library_kb;
    bool is_inside;
    bool has_jax;
    bool reported;
};

struct scout {
    const struct selection *selection;
    char **folders;
    char *container_cgroup;
    GHashTable *sightings; /* by pid */
    uint64_t round;
};

struct scout *scout_new(const struct selection *selection, GError **error)
{
    struct scout scout = {.selection = selection};

    if (!process_check_procfs(error) ||
        (selection->cgroup && !(scout.folders = cgroup_find_folders(selection->cgroup, error))) ||
        (selection->container &&
         !(scout.container_cgroup = container_find_cgroup(selection->container, error))))
        return NULL;
    for (size_t i = 0; i < selection->pids->len; i++)
        if (!process_check(g_array_index(selection->pids, pid_t, i), error)) {
            g_strfreev(scout.folders);
            g_free(scout.container_cgroup);
            return NULL;
        }
    scout.sightings = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return g_memdup2(&scout, sizeof(scout));
}

void scout_free(struct scout *scout)
{
    if (!scout)
        return;
    g_strfreev(scout->folders);
    g_free(scout->container_cgroup);
    g_hash_table_unref(scout->sightings);
    g_free(scout);
}

bool scout_process_has_jax(pid_t pid)
{
    g_autoptr(GPtrArray) mappings = maps_read(pid, NULL);

    return mappings && jaxlib_find_mapping(mappings);
}

static bool is_in_container(const struct scout *scout, pid_t pid)
{
    g_auto(GStrv) paths = cgroup_read_paths(pid);

    for (char **path = paths; *path; path++)
        if (cgroup_is_within(*path, scout->container_cgroup))
            return true;
    return false;
}

static void examine(const struct scout *scout, pid_t pid, struct sighting *sighting, uint64_t now)
{
    struct process_status status;

    sighting->examined_at = now;
    sighting->is_inside = !scout->container_cgroup || is_in_container(scout, pid);
    if (!sighting->is_inside || sighting->reported)
        return;
    sighting->is_inside = process_read_status(pid, &status) && status.has_memory;
    if (sighting->is_inside && scout->selection->only_jax &&
        status.library_kb != sighting->library_kb) {
        sighting->library_kb = status.library_kb;
        sighting->changed_at = now;
        sighting->has_jax = scout_process_has_jax(pid);
    }
}

static GArray *list_candidates(const struct scout *scout)
{
    if (!scout->folders)
        return process_list_all();

    GArray *pids = g_array_new(false, false, sizeof(pid_t));
    for (char **folder = scout->folders; *folder; folder++)
        cgroup_list_processes(*folder, pids);
    return pids;
}

static gboolean is_gone(void *pid, void *sighting, void *scout)
{
    return ((struct sighting *)sighting)->round != ((struct scout *)scout)->round;
}

GArray *scout_look(struct scout *scout)
{
    const struct selection *selection = scout->selection;

    if (selection->pids->len > 0)
        return scout->round++ ? g_array_new(false, false, sizeof(pid_t))
                              : g_array_copy(selection->pids);

    GArray *found = g_array_new(false, false, sizeof(pid_t));
    g_autoptr(GArray) pids = list_candidates(scout);
    uint64_t now = clock_now();
    pid_t self = getpid();

    scout->round++;
    for (size_t i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        struct sighting *sighting = g_hash_table_lookup(scout->sightings, GINT_TO_POINTER(pid));

        if (!sighting) {
            sighting = g_new(struct sighting, 1);
            *sighting = (struct sighting){.changed_at = now};
            g_hash_table_insert(scout->sightings, GINT_TO_POINTER(pid), sighting);
        }
        sighting->round = scout->round;
        if (now - sighting->examined_at >= MIN((now - sighting->changed_at) / 4, LONGEST_NEGLECT))
            examine(scout, pid, sighting, now);

        bool is_wanted =
            sighting->is_inside && (sighting->has_jax || !selection->only_jax) && pid != self;
        if (is_wanted && !sighting->reported)
            g_array_append_val(found, pid);
        sighting->reported = is_wanted;
    }
    g_hash_table_foreach_remove(scout->sightings, is_gone, scout);
    return found;
}

bool scout_has_lost(struct scout *scout, pid_t pid)
{
    const struct sighting *sighting = g_hash_table_lookup(scout->sightings, GINT_TO_POINTER(pid));
    struct process_status status;

    if ((!scout->folders && !scout->container_cgroup) || (sighting && sighting->is_inside))
        return false;
    /* One that is exiting has left its cgroup too, and BPF is about to say so. */
    return process_read_status(pid, &status) && status.has_memory &&
           (scout->folders || !is_in_container(scout, pid));
}
