#include "support.h"

#include "base/clock.h"
#include "frameworks/xla/stacks/inference.h"

#define NOW NS_PER_SECOND

static const struct function packing;
static const struct function product_task;
static const struct inference_clues packing_in_a_product = {.code = &packing,
                                                            .task_kind = &product_task};

static int set_up(void **state)
{
    inference_set_paused(*state = inference_new(), true, NOW);
    return 0;
}

static int tear_down(void **state)
{
    inference_free(*state);
    return 0;
}

static void see_sample(void **state, struct inference_clues clues, uint32_t op, bool in_task)
{
    struct verdict verdict = {.role = ROLE_OP, .op = op, .in_task = in_task};

    assert_false(inference_apply(*state, clues, NOW, &verdict));
}

static void see_task(void **state, const struct function *scheduler, uint32_t op)
{
    inference_see_task(*state, (struct inference_clues){.task_kind = scheduler}, NOW,
                       &(struct verdict){.role = ROLE_OP, .op = op});
}

static uint32_t infer(void **state, struct inference_clues clues)
{
    struct verdict verdict = {.role = ROLE_UNATTRIBUTED, .in_task = true};
    bool is_inferred = inference_apply(*state, clues, NOW, &verdict);

    assert_int_equal(is_inferred, verdict.role == ROLE_OP);
    return verdict.op;
}

static void the_closest_evidence_wins(void **state)
{
    assert_int_equal(infer(state, packing_in_a_product), 0);
    see_task(state, &product_task, 4);
    assert_int_equal(infer(state, packing_in_a_product), 4);
    see_sample(state, (struct inference_clues){.task_kind = &product_task}, 3, true);
    assert_int_equal(infer(state, packing_in_a_product), 3);
    see_task(state, NULL, 2);
    see_sample(state, packing_in_a_product, 2, false);
    assert_int_equal(infer(state, packing_in_a_product), 2);
    see_sample(state, packing_in_a_product, 1, true);
    assert_int_equal(infer(state, packing_in_a_product), 1);
}

static void an_op_that_schedules_no_task_gets_no_time_of_the_pool(void **state)
{
    see_sample(state, packing_in_a_product, 1, false);
    assert_int_equal(infer(state, packing_in_a_product), 0);
}

static void samples_are_dealt_in_the_proportions_that_were_seen(void **state)
{
    unsigned dealt[3] = {0};

    for (uint32_t i = 0; i < 4; i++) {
        see_task(state, NULL, i ? 2 : 1);
        see_sample(state, packing_in_a_product, i ? 2 : 1, false);
    }
    for (int i = 0; i < 40; i++)
        dealt[infer(state, packing_in_a_product)]++;
    assert_int_equal(dealt[1], 10);
    assert_int_equal(dealt[2], 30);
}

static void one_odd_window_is_not_scaled_up(void **state)
{
    unsigned dealt[4] = {0};

    for (uint32_t op = 1; op <= 3; op++) {
        see_task(state, NULL, op);
        see_sample(state, packing_in_a_product, op, true);
    }
    for (uint32_t i = 0; i < 20; i++)
        see_sample(state, packing_in_a_product, i ? 2 : 1, false);
    for (int i = 0; i < 60; i++)
        dealt[infer(state, packing_in_a_product)]++;
    assert_int_equal(dealt[1], 2);
    assert_int_equal(dealt[2], 38);
    assert_int_equal(dealt[3], 20); /* it runs only in tasks */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_closest_evidence_wins, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_op_that_schedules_no_task_gets_no_time_of_the_pool,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(samples_are_dealt_in_the_proportions_that_were_seen, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(one_odd_window_is_not_scaled_up, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
