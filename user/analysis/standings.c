#include "analysis/standings.h"

#include <inttypes.h>

#include "base/containers.h"

/* One series of numbers, in all the ranks that have it. */
struct series {
    uint64_t least;   /* of the ranks' latest numbers */
    uint64_t read_at; /* these two are of the rank that was last seen to be there */
    uint64_t still_ns;
    bool is_awaited;
};

/* One number of such a series. */
struct call {
    const struct standing *first;
    bool differs;
    bool is_pending;
};

/* One of NCCL's communicators. */
struct group {
    const struct rank_row *latest_ahead; /* these two mark the rank that is being counted */
    const struct rank_row *latest_member;
    unsigned ahead;
    unsigned members;
};

struct comparison {
    GHashTable *series;
    GHashTable *calls;
    GHashTable *groups;
};

static void *key_of(uint64_t group, uint64_t part)
{
    return GSIZE_TO_POINTER(group + part * UINT64_C(0x9e3779b97f4a7c15));
}

static bool is_from_nccl(const struct standing *standing)
{
    return standing->source == STANDING_FROM_NCCL;
}

static struct series *series_of(const struct comparison *all, const struct standing *standing)
{
    return VALUE_OF(
        struct series, all->series,
        key_of(standing->group, is_from_nccl(standing) ? g_str_hash(standing->name) : 0));
}

static struct call *call_of(const struct comparison *all, const struct standing *standing)
{
    return VALUE_OF(struct call, all->calls, key_of(standing->group, standing->number));
}

static struct group *group_of(const struct comparison *all, const struct standing *standing)
{
    return VALUE_OF(struct group, all->groups, key_of(standing->group, 0));
}

/* PyTorch's come together for each group, the latest first. */
static bool is_latest(const struct rank_row *rank, const struct standing *standing)
{
    return is_from_nccl(standing) || standing == (const struct standing *)rank->standings->data ||
           standing[-1].group != standing->group;
}

static void note_number(struct series *series, const struct standing *own)
{
    if (!series->read_at || own->number < series->least ||
        (own->number == series->least && own->read_at > series->read_at))
        *series = (struct series){own->number, MAX(own->read_at, 1), own->still_ns};
}

static void note_call(struct call *call, const struct standing *own)
{
    call->first = call->first ? call->first : own;
    call->is_pending |= own->pending_ns >= STANDINGS_LEAST_NS;
    call->differs |= !g_str_equal(own->name, call->first->name) ||
                     (own->bytes && call->first->bytes && own->bytes != call->first->bytes);
}

static void note_member(const struct comparison *all, const struct rank_row *rank,
                        const struct standing *own)
{
    struct group *group = group_of(all, own);

    group->members += group->latest_member != rank;
    group->latest_member = rank;
    if (own->number > series_of(all, own)->least) {
        group->ahead += group->latest_ahead != rank;
        group->latest_ahead = rank;
    }
}

/* Had they all made the same calls, one of them would be ahead of nobody, whenever it was read. */
static bool is_odd(const struct comparison *all, const struct standing *own)
{
    if (!is_from_nccl(own))
        return call_of(all, own)->differs && call_of(all, own)->is_pending;
    return group_of(all, own)->ahead == group_of(all, own)->members &&
           own->number > series_of(all, own)->least;
}

/* PyTorch says more than NCCL does, and a rank's earliest call holds up the others. */
static bool comes_before(const struct standing *a, const struct standing *b)
{
    if (!b || a->source != b->source)
        return !b || !is_from_nccl(a);
    return !is_from_nccl(a) &&
           (a->group == b->group ? a->number < b->number : a->pending_ns > b->pending_ns);
}

/* For how long it is known to have waited for a rank that is behind it. */
static uint64_t known_wait(const struct series *series, const struct standing *own)
{
    uint64_t own_ns = is_from_nccl(own) ? own->still_ns : own->pending_ns;

    if (own->number <= series->least)
        return 0;
    return MIN(MIN(own_ns, series->still_ns),
               elapsed(elapsed(own_ns, own->read_at), series->read_at));
}

char *standing_describe(const struct standing *standing)
{
    return g_strdup_printf("%s number %" PRIu64 " of %s %s", standing->name, standing->number,
                           is_from_nccl(standing) ? "NCCL's communicator" : "the group",
                           standing->group_name);
}

/* NCCL does not keep the order of calls of different kinds. */
static char *describe_wait(const struct comparison *all, const struct rank_row *rank,
                           const struct standing *found)
{
    if (!is_from_nccl(found))
        return standing_describe(found);

    GString *text = g_string_new(NULL);
    EACH_ITEM (const struct standing, own, rank->standings) {
        struct standing first = *own;

        if (!is_from_nccl(own) || known_wait(series_of(all, own), own) < STANDINGS_LEAST_NS)
            continue;
        first.number = series_of(all, own)->least + 1;

        g_autofree char *words = standing_describe(&first);
        g_string_append_printf(text, "%s%s", text->len ? " or " : "", words);
    }
    return g_string_free(text, false);
}

static void hold(struct rank_row *rank, char *place, uint64_t ns)
{
    g_free(rank->held_in);
    rank->held_in = place;
    if (!rank->held_line)
        rank->held_line = g_strdup(rank->line);
    if (!rank->is_in_collective || ns > rank->held_ns) {
        rank->held_ns = ns;
        rank->held_from_start = true;
    }
    rank->is_in_collective = true;
    rank->is_running = false;
}

/* Returns the standing that it waits in, or NULL. */
static const struct standing *find_wait(const struct comparison *all, struct rank_row *rank)
{
    const struct standing *found = NULL;

    EACH_ITEM (const struct standing, own, rank->standings) {
        struct series *series = series_of(all, own);
        uint64_t ns = known_wait(series, own);
        bool is_seen = rank->is_in_collective && own->pending_ns; /* by its stacks or a probe */

        rank->may_wait |= ns > 0 && ns < STANDINGS_LEAST_NS;
        series->is_awaited |= ns >= STANDINGS_LEAST_NS;
        if ((ns >= STANDINGS_LEAST_NS || is_seen) && comes_before(own, found))
            found = own;
        if (is_odd(all, own) && comes_before(own, rank->odd_call))
            rank->odd_call = own;
    }
    if (found)
        hold(rank, describe_wait(all, rank, found),
             is_from_nccl(found) ? known_wait(series_of(all, found), found) : found->pending_ns);
    return found;
}

static bool is_behind(const struct comparison *all, const struct rank_row *rank)
{
    EACH_ITEM (const struct standing, own, rank->standings)
        if (is_latest(rank, own) && series_of(all, own)->is_awaited &&
            own->number == series_of(all, own)->least)
            return true;
    return false;
}

static void note_all(const struct comparison *all, struct rank_row *const *ranks, guint count)
{
    for (guint i = 0; i < count; i++) {
        EACH_ITEM (const struct standing, own, ranks[i]->standings) {
            if (is_latest(ranks[i], own))
                note_number(series_of(all, own), own);
            if (!is_from_nccl(own))
                note_call(call_of(all, own), own);
        }
    }
    for (guint i = 0; i < count; i++)
        EACH_ITEM (const struct standing, own, ranks[i]->standings)
            if (is_from_nccl(own))
                note_member(all, ranks[i], own);
}

void standings_compare(struct rank_row *const *ranks, guint count)
{
    g_autoptr(GHashTable) series = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) calls = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) groups = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    const struct comparison all = {series, calls, groups};
    bool all_are_awaited = false;
    bool some_are_behind = false;

    note_all(&all, ranks, count);
    for (guint i = 0; i < count; i++) {
        const struct standing *wait = find_wait(&all, ranks[i]);

        all_are_awaited |= wait && wait->has_all;
    }
    EACH_VALUE (const struct series, one, series)
        some_are_behind |= one->is_awaited;
    for (guint i = 0; i < count; i++)
        ranks[i]->is_bystander = some_are_behind && !all_are_awaited &&
                                 !ranks[i]->is_in_collective && !is_behind(&all, ranks[i]);
}
