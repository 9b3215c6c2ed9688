#include "support.h"

#include "frameworks/xla/executables/executables.h"

#define TRUE_HOP 2824
#define STALE_HOP 424
#define END_OF(handle) (1000 + (handle))

/* Handles count from 1. Bit n of a mask is for handle n. */
struct heap {
    struct route_guide guide;
    unsigned stale;     /* have a stale pointer to the object of another */
    unsigned dead_ends; /* have one that leads nowhere */
};

static bool search(const struct route_guide *guide, uint64_t handle, struct route *route)
{
    const struct heap *heap = (const struct heap *)guide;

    route->hops[route->length++] = heap->stale >> handle & 1 ? STALE_HOP : TRUE_HOP;
    return !(heap->dead_ends >> handle & 1);
}

static uint64_t follow(const struct route_guide *guide, uint64_t handle, const struct route *route)
{
    if (route->hops[0] == TRUE_HOP)
        return END_OF(handle);
    return ((const struct heap *)guide)->stale >> handle & 1 ? END_OF(9) : 0;
}

static void choose(struct chosen_route *chosen, unsigned stale, unsigned dead_ends, uint64_t count)
{
    g_autoptr(GArray) executables = g_array_new(false, true, sizeof(struct executable));

    for (uint64_t handle = 1; handle <= count; handle++)
        g_array_append_vals(executables, &(struct executable){.handle = handle}, 1);
    route_choose(chosen, &(struct heap){{search, follow}, stale, dead_ends}.guide, executables);
}

static void stale_pointers_in_the_newest_executables_are_outvoted(void **state)
{
    static const unsigned cases[][3] = {{0, 0, 2}, {2, 0, 2}, {14, 0, 4}, {0, 2, 3}, {4, 2, 20}};

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct chosen_route chosen = {0};

        choose(&chosen, cases[i][0], cases[i][1], cases[i][2]);
        assert_int_equal(chosen.route.hops[0], TRUE_HOP);
        assert_true(chosen.is_confirmed);
    }
}

static void what_a_lone_executable_suggested_is_checked_once_there_are_more(void **state)
{
    struct chosen_route chosen = {0};

    choose(&chosen, 2, 0, 1);
    assert_false(chosen.is_confirmed);
    choose(&chosen, 2, 0, 2);
    assert_int_equal(chosen.route.hops[0], TRUE_HOP);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stale_pointers_in_the_newest_executables_are_outvoted),
        cmocka_unit_test(what_a_lone_executable_suggested_is_checked_once_there_are_more),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
