#include "support.h"

#include "frameworks/xla/stacks/peers.h"

#define OPS 20

static const struct peer_group products = {.program = 1, .kind = 1};

static int set_up(void **state)
{
    *state = peers_new();
    return 0;
}

static int tear_down(void **state)
{
    peers_free(*state);
    return 0;
}

static void add_equals(struct peers *peers)
{
    for (uint32_t op = 1; op <= OPS; op++)
        peers_add(peers, products, op, 1000);
}

static void see(struct peers *peers, uint32_t op, int samples)
{
    while (samples-- > 0)
        peers_count(peers, op);
}

/* How many go to `op`, of samples that inference gave to op 1. */
static int dealt_to(struct peers *peers, uint32_t op, int samples)
{
    int count = 0;

    while (samples-- > 0)
        count += peers_deal(peers, 1) == op;
    return count;
}

static void a_few_lucky_samples_are_no_weights(void **state)
{
    add_equals(*state);
    see(*state, 1, 6);
    see(*state, 2, 3);
    see(*state, 3, 1);
    for (uint32_t op = 1; op <= OPS; op++)
        assert_in_range(dealt_to(*state, op, 50 * OPS), 49, 51);
}

static void unequal_ops_share_by_work_until_samples_add_up(void **state)
{
    peers_add(*state, products, 1, 1000);
    peers_add(*state, products, 2, 3000);
    assert_in_range(dealt_to(*state, 2, 400), 299, 301);
    see(*state, 1, 2);
    assert_in_range(dealt_to(*state, 2, 400), 240, 299);
    see(*state, 1, 198);
    see(*state, 2, 200);
    assert_in_range(dealt_to(*state, 2, 400), 195, 205);
}

static void an_op_that_really_is_slower_shows(void **state)
{
    add_equals(*state);
    for (uint32_t op = 1; op <= OPS; op++)
        see(*state, op, op == 7 ? 950 : 50);
    assert_in_range(dealt_to(*state, 7, 1000), 330, 500);
}

static void other_kernels_and_programs_are_no_peers(void **state)
{
    peers_add(*state, products, 1, 1000);
    peers_add(*state, (struct peer_group){.program = 2, .kind = 1}, 2, 1000);
    peers_add(*state, (struct peer_group){.program = 1, .kind = 1, .kernel = state}, 3, 1000);
    assert_int_equal(dealt_to(*state, 1, 10), 10);
    assert_int_equal(peers_deal(*state, 99), 99);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_few_lucky_samples_are_no_weights, set_up, tear_down),
        cmocka_unit_test_setup_teardown(unequal_ops_share_by_work_until_samples_add_up, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(an_op_that_really_is_slower_shows, set_up, tear_down),
        cmocka_unit_test_setup_teardown(other_kernels_and_programs_are_no_peers, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
