#include "support.h"

#include "capture/notice.h"

static void assert_details(struct record *notice, const char *expected)
{
    g_autoptr(GPtrArray) list = g_ptr_array_new_with_free_func(record_free);
    json_object *object = json_object_new_object();

    g_ptr_array_add(list, notice);
    notices_put(object, list);
    assert_string_equal(
        json_object_to_json_string_ext(json_object_object_get(object, "notice_details"),
                                       JSON_C_TO_STRING_PLAIN),
        expected);
    json_object_put(object);
}

static void fields_are_the_values_in_the_text(void **state)
{
    struct record *notice =
        notice_new("late pid - module", "%d: 100%% of %s in %s", -42, "it", "7 %s");

    assert_string_equal(notice_text(notice), "-42: 100% of it in 7 %s");
    assert_details(notice, "[{\"kind\":\"late\",\"pid\":-42,\"module\":\"7 %s\"}]");
}

static void a_name_that_looks_like_a_number_stays_text(void **state)
{
    assert_details(notice_new("late module", "%s", "12"),
                   "[{\"kind\":\"late\",\"module\":\"12\"}]");
}

static void a_notice_of_the_first_release_has_the_kind_other(void **state)
{
    const char *text = "something is missing";

    assert_details(
        record_copy(&(struct record){RECORD_NOTICE, .strings = &text, .string_count = 1}),
        "[{\"kind\":\"other\"}]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_are_the_values_in_the_text),
        cmocka_unit_test(a_name_that_looks_like_a_number_stays_text),
        cmocka_unit_test(a_notice_of_the_first_release_has_the_kind_other),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
