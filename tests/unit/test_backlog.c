#include "support.h"

#include "replay/backlog.h"

static char first[] = "first";
static char second[] = "second";

static void keep(void *moment)
{
}

static void a_moment_waits_for_all_that_was_launched_before_it(void **state)
{
    struct backlog *backlog = backlog_new(keep);

    backlog_launch(backlog, 1);
    backlog_launch(backlog, 2);
    backlog_add_moment(backlog, first);
    backlog_launch(backlog, 3);
    backlog_add_moment(backlog, second);

    assert_true(backlog_end_execution(backlog, 2));
    assert_null(backlog_take_moment(backlog));
    assert_true(backlog_end_execution(backlog, 1));
    assert_ptr_equal(backlog_take_moment(backlog), first);
    assert_null(backlog_take_moment(backlog));
    assert_false(backlog_end_execution(backlog, 4));
    assert_true(backlog_end_execution(backlog, 3));
    assert_ptr_equal(backlog_take_moment(backlog), second);
    backlog_free(backlog);
}

static void a_launch_is_done_when_its_last_device_is(void **state)
{
    struct backlog *backlog = backlog_new(keep);

    backlog_launch(backlog, 1);
    backlog_add_moment(backlog, first);
    backlog_begin_execution(backlog, 1);
    backlog_begin_execution(backlog, 1);
    backlog_end_execution(backlog, 1);
    assert_null(backlog_take_moment(backlog));
    backlog_end_execution(backlog, 1);
    assert_ptr_equal(backlog_take_moment(backlog), first);
    backlog_free(backlog);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_moment_waits_for_all_that_was_launched_before_it),
        cmocka_unit_test(a_launch_is_done_when_its_last_device_is),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
