#include "support.h"

#include "bpf_events.h"
#include "frameworks/python/python_values.h"

static void check_other(const char *type, bool tagged, const uint64_t body[3], const char *expected)
{
    struct {
        struct python_value value;
        struct python_other other;
    } copy = {.value.size = sizeof(copy.other), .other.tagged_ints = tagged};
    g_autoptr(GString) text = g_string_new(NULL);
    const uint8_t *at = (const uint8_t *)&copy;
    bool is_number;

    g_strlcpy(copy.other.type_name, type, sizeof(copy.other.type_name));
    memcpy(copy.other.body, body, sizeof(copy.other.body));
    assert_true(python_value_append(text, &is_number, &at, at + sizeof(copy)));
    assert_string_equal(text->str, expected);
    assert_int_equal(is_number, expected[0] != '<');
}

static void numbers_are_read_in_both_layouts(void **state)
{
    check_other("int", false, (uint64_t[3]){0, 99}, "0");
    check_other("int", false, (uint64_t[3]){(uint64_t)-2, UINT64_C(1) << 32}, "-1073741824");
    check_other("int", true, (uint64_t[3]){1 | 4, 99}, "0");
    check_other("int", true, (uint64_t[3]){1 << 3 | 2, 7}, "-7");
    check_other("int", true, (uint64_t[3]){3 << 3, 0, 16}, "<int>");
    check_other("float", true, (uint64_t[3]){0x4000000000000000}, "2.0");
    check_other("numpy.int8", true, (uint64_t[3]){0x1280}, "-128");
    check_other("numpy.uint16", true, (uint64_t[3]){0x12ffff}, "65535");
    check_other("numpy.integer", true, (uint64_t[3]){0}, "<numpy.integer>");
}

static void any_bytes_give_valid_text(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    int decoded = 0;

    for (int round = 0; round < 5000; round++) {
        size_t size = (size_t)g_rand_int_range(random, 4, 120);
        g_autofree uint8_t *bytes = g_malloc0(size);
        g_autoptr(GString) text = g_string_new(NULL);
        const uint8_t *at = bytes;
        bool is_number;

        for (size_t i = 0; i < size; i++)
            bytes[i] = (uint8_t)g_rand_int(random);
        bytes[0] = round % 2 ? sizeof(struct python_other) : bytes[0] % 64;
        bytes[1] = 0;
        bytes[2] %= 8;
        while (python_value_append(text, &is_number, &at, bytes + size))
            decoded++;
        assert_true(g_utf8_validate_len(text->str, text->len, NULL));
    }
    assert_true(decoded > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_read_in_both_layouts),
        cmocka_unit_test(any_bytes_give_valid_text),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
