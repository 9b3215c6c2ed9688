/* Who waits for whom, by the ranks' counts, in the cases that the rig cannot act out. */
#include "support.h"

#include "analysis/standings.h"

#define RANKS 3
#define NOW (1000 * NS_PER_SECOND)
#define LONG_NS (5 * NS_PER_SECOND)

static struct rank_row rows[RANKS];

static int clear_rows(void **state)
{
    for (size_t i = 0; i < RANKS; i++) {
        g_free(rows[i].held_in);
        g_clear_pointer(&rows[i].standings, g_array_unref);
        rows[i] =
            (struct rank_row){.standings = g_array_new(false, false, sizeof(struct standing))};
    }
    return 0;
}

static struct standing *add(size_t rank, uint64_t group, const char *name, uint64_t number)
{
    GArray *all = rows[rank].standings;
    struct standing standing = {.name = name,
                                .group_name = group == 1 ? "one" : "two",
                                .group = group,
                                .number = number,
                                .read_at = NOW,
                                .still_ns = LONG_NS};

    g_array_append_val(all, standing);
    return &g_array_index(all, struct standing, all->len - 1);
}

static struct standing *add_call(size_t rank, uint64_t number, uint64_t pending_ns)
{
    struct standing *standing = add(rank, 1, "nccl:all_reduce", number);

    standing->source = STANDING_FROM_TORCH;
    standing->pending_ns = pending_ns;
    return standing;
}

static void compare(void)
{
    standings_compare((struct rank_row *[]){&rows[0], &rows[1], &rows[2]}, RANKS);
}

static void a_rank_that_has_run_ahead_waits_in_the_first_that_another_lacks(void **state)
{
    add(0, 1, "AllGather", 9);
    add(0, 1, "AllReduce", 25);
    add(1, 1, "AllGather", 7);
    add(1, 1, "AllReduce", 20);
    add(2, 2, "AllReduce", 3);
    compare();
    assert_string_equal(rows[0].held_in, "AllGather number 8 of NCCL's communicator one or "
                                         "AllReduce number 21 of NCCL's communicator one");
    assert_null(rows[0].odd_call);
    assert_false(rows[1].is_in_collective || rows[1].is_bystander);
    assert_true(rows[2].is_bystander);
}

static void a_rank_that_is_held_up_in_another_group_is_not_to_blame(void **state)
{
    add(0, 1, "AllReduce", 5);
    add(1, 1, "AllReduce", 4);
    add(1, 2, "AllReduce", 8);
    add(2, 2, "AllReduce", 7);
    compare();
    assert_string_equal(rows[1].held_in, "AllReduce number 8 of NCCL's communicator two");
    assert_true(rows[0].is_in_collective);
    assert_false(rows[2].is_in_collective || rows[2].is_bystander);
}

static void a_rank_that_was_read_too_early_is_not_behind(void **state)
{
    add(0, 1, "AllReduce", 5);
    add(1, 1, "AllReduce", 4)->read_at = NOW - LONG_NS + STANDINGS_LEAST_NS / 2;
    compare();
    assert_false(rows[0].is_in_collective);
    assert_true(rows[0].may_wait);
}

static void a_clock_that_is_ahead_does_not_make_a_busy_rank_stuck(void **state)
{
    add(0, 1, "AllReduce", 5);

    struct standing *behind = add(1, 1, "AllReduce", 4);
    behind->read_at = NOW + 60 * NS_PER_SECOND;
    behind->still_ns = 100 * NS_PER_MS;
    compare();
    assert_false(rows[0].is_in_collective);
}

static void entries_that_no_rank_retires_are_no_hang(void **state)
{
    for (size_t rank = 0; rank < RANKS; rank++)
        add_call(rank, 5, LONG_NS);
    compare();
    for (size_t rank = 0; rank < RANKS; rank++)
        assert_false(rows[rank].is_in_collective || rows[rank].odd_call);
}

static void a_mismatch_is_found_behind_later_calls(void **state)
{
    for (size_t rank = 0; rank < RANKS; rank++) {
        add_call(rank, 6, LONG_NS)->bytes = 8;
        add_call(rank, 5, LONG_NS)->bytes = rank == 1 ? 4 : 8;
    }
    compare();
    for (size_t rank = 0; rank < RANKS; rank++)
        assert_int_equal(rows[rank].odd_call->number, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_rank_that_has_run_ahead_waits_in_the_first_that_another_lacks,
                               clear_rows),
        cmocka_unit_test_setup(a_rank_that_is_held_up_in_another_group_is_not_to_blame, clear_rows),
        cmocka_unit_test_setup(a_rank_that_was_read_too_early_is_not_behind, clear_rows),
        cmocka_unit_test_setup(a_clock_that_is_ahead_does_not_make_a_busy_rank_stuck, clear_rows),
        cmocka_unit_test_setup(entries_that_no_rank_retires_are_no_hang, clear_rows),
        cmocka_unit_test_setup(a_mismatch_is_found_behind_later_calls, clear_rows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
