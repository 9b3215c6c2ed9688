#include "frameworks/xla/executables/route.h"

#include "frameworks/xla/executables/loaded_executable.h"

#define MAX_CANDIDATES 4
#define MAX_WITNESSES 32

static uint64_t handle_at(const GArray *executables, size_t index)
{
    return g_array_index(executables, struct executable, index).handle;
}

static guint count_ends(const struct route *route, const struct route_guide *guide,
                        const GArray *executables, size_t first)
{
    g_autoptr(GHashTable) ends = g_hash_table_new(NULL, NULL);

    for (size_t i = first; i < MIN(executables->len, first + MAX_WITNESSES); i++)
        g_hash_table_add(ends,
                         GSIZE_TO_POINTER(guide->follow(guide, handle_at(executables, i), route)));
    g_hash_table_remove(ends, NULL);
    return g_hash_table_size(ends);
}

void route_choose(struct chosen_route *chosen, const struct route_guide *guide,
                  const GArray *executables)
{
    uint64_t list = executables->len ? handle_at(executables, 0) + executables->len : 0;
    unsigned candidates = 0;
    size_t first = 0; /* those before it are another back end's, or have led nowhere */
    guint most = 0;

    if (chosen->is_confirmed || chosen->tried_on == list)
        return;
    for (size_t i = 0; i < executables->len && candidates < MAX_CANDIDATES; i++) {
        struct route route = {0};

        if (!guide->search(guide, handle_at(executables, i), &route))
            continue;
        first = candidates++ ? first : i;

        guint ends = count_ends(&route, guide, executables, first);
        chosen->route = ends > most ? route : chosen->route;
        most = MAX(most, ends);
        if (most == MIN(executables->len - first, MAX_WITNESSES))
            break;
    }
    chosen->is_confirmed = most > 1;
    chosen->tried_on = list;
}
