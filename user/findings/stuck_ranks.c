#include "findings/stuck_ranks.h"

#include <inttypes.h>

#include "analysis/standings.h"
#include "base/text.h"

#define SHOWN_GROUPS 6
#define SHOWN_RUNS 12

static char *describe_place(const struct rank_row *rank)
{
    if (!rank->held_in)
        return g_strdup(rank->whereabouts ? rank->whereabouts : "in no execution");
    return g_strconcat("in ", rank->held_in, rank->held_line ? ", at " : "", rank->held_line, NULL);
}

char *stuck_ranks_describe_one(const struct rank_row *rank)
{
    g_autofree char *who = rank_describe(rank);
    g_autofree char *place = describe_place(rank);

    *who = g_ascii_toupper(*who);
    return g_strdup_printf(
        "%s has been %s for %s%s, and is %s.", who, rank->is_running ? "executing" : "held up",
        rank->held_from_start ? "at least " : "", DURATION(rank->held_ns), place);
}

/* "Ranks 0-3, 7". The indexes are in order. */
static void append_indexes(GString *text, const GArray *indexes)
{
    const uint32_t *all = (const uint32_t *)indexes->data;

    g_string_append_printf(text, "Rank%s ", plural(indexes->len));
    for (guint first = 0, last, runs = 0; first < indexes->len; first = last + 1, runs++) {
        if (runs == SHOWN_RUNS) {
            g_string_append_printf(text, " and %u more", indexes->len - first);
            return;
        }
        for (last = first; last + 1 < indexes->len && all[last + 1] == all[last] + 1;)
            last++;
        g_string_append_printf(text, "%s%u", first ? ", " : "", all[first]);
        if (last > first)
            g_string_append_printf(text, "-%u", all[last]);
    }
}

struct group {
    char *place;
    const struct rank_row *longest;
    GArray *indexes;
};

static void free_group(void *group)
{
    g_free(((struct group *)group)->place);
    g_array_unref(((struct group *)group)->indexes);
    g_free(group);
}

/* Adds the ranks for which `describe` has a place. */
static void group_ranks(GPtrArray *groups, struct rank_row *const *ranks, guint count,
                        char *(*describe)(const struct rank_row *rank))
{
    g_autoptr(GHashTable) by_place = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < count; i++) {
        const struct rank_row *rank = ranks[i];
        g_autofree char *place = describe(rank);

        if (!place)
            continue;

        struct group *group = g_hash_table_lookup(by_place, place);
        if (!group) {
            group = NEW(struct group, .place = g_steal_pointer(&place), .longest = rank,
                        .indexes = g_array_new(false, false, sizeof(uint32_t)));
            g_ptr_array_add(groups, group);
            g_hash_table_insert(by_place, group->place, group);
        }
        group->longest = rank->held_ns > group->longest->held_ns ? rank : group->longest;
        g_array_append_val(group->indexes, rank->index);
    }
}

static char *describe_waiter(const struct rank_row *rank)
{
    return rank->is_in_collective ? describe_place(rank) : NULL;
}

static char *describe_absentee(const struct rank_row *rank)
{
    return rank->is_in_collective || rank->is_bystander ? NULL : describe_place(rank);
}

static char *describe_odd_call(const struct rank_row *rank)
{
    if (!rank->odd_call)
        return NULL;

    g_autofree char *call = standing_describe(rank->odd_call);
    GString *text = g_string_new(call);

    if (rank->odd_call->bytes)
        g_string_append_printf(text, " with %" PRIu64 " bytes", rank->odd_call->bytes);
    if (rank->line)
        g_string_append_printf(text, " (now at %s)", rank->line);
    return g_string_free(text, false);
}

static void append_members(GString *text, const struct group *group)
{
    g_autofree char *who = rank_describe(group->longest);

    *who = g_ascii_toupper(*who);
    if (group->indexes->len == 1)
        g_string_append(text, who);
    else
        append_indexes(text, group->indexes);
}

static void append_call(GString *text, const struct group *group)
{
    g_string_append_printf(text, " called %s. ", group->place);
}

static void append_place(GString *text, const struct group *group)
{
    const struct rank_row *rank = group->longest;
    bool is_one = group->indexes->len == 1;

    if (rank->is_in_collective)
        g_string_append_printf(text, " %s waited for %s%s %s. ", is_one ? "has" : "have",
                               rank->held_from_start ? "at least " : "", DURATION(rank->held_ns),
                               group->place);
    else
        g_string_append_printf(text, " %s not come, and %s %s. ", is_one ? "has" : "have",
                               is_one ? "is" : "are", group->place);
}

static void append_unrecorded(GString *text, struct rank_row *const *ranks, guint count)
{
    g_autoptr(GArray) missing = g_array_new(false, false, sizeof(uint32_t));

    for (uint32_t index = 0, next = 0; index < ranks[0]->count; index++) {
        while (next < count && ranks[next]->index < index)
            next++;
        if (next == count || ranks[next]->index != index)
            g_array_append_val(missing, index);
    }
    if (missing->len == 0)
        return;
    append_indexes(text, missing);
    g_string_append(text, missing->len == 1 ? " was not recorded." : " were not recorded.");
}

static GString *describe_groups(const GPtrArray *groups,
                                void (*append)(GString *text, const struct group *group))
{
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < MIN(groups->len, SHOWN_GROUPS); i++) {
        append_members(text, groups->pdata[i]);
        append(text, groups->pdata[i]);
    }
    if (groups->len > SHOWN_GROUPS)
        g_string_append_printf(text, "The others are in %u more places. ",
                               groups->len - SHOWN_GROUPS);
    return text;
}

/* Those that wait come first. */
char *stuck_ranks_describe(struct rank_row *const *ranks, guint count)
{
    g_autoptr(GPtrArray) waiters = g_ptr_array_new_with_free_func(free_group);
    g_autoptr(GPtrArray) absentees = g_ptr_array_new_with_free_func(free_group);

    group_ranks(waiters, ranks, count, describe_waiter);
    group_ranks(absentees, ranks, count, describe_absentee);
    if (waiters->len == 0)
        return NULL;

    GString *text = describe_groups(waiters, append_place);
    g_autoptr(GString) rest = describe_groups(absentees, append_place);
    g_string_append(text, rest->str);
    append_unrecorded(text, ranks, count);
    return g_strchomp(g_string_free(text, false));
}

char *stuck_ranks_describe_mismatch(struct rank_row *const *ranks, guint count)
{
    g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func(free_group);

    group_ranks(groups, ranks, count, describe_odd_call);
    return groups->len ? g_strchomp(g_string_free(describe_groups(groups, append_call), false))
                       : NULL;
}
