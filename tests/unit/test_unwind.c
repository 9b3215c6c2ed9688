/* A made-up program: `start` calls `outer`, which calls `inner`. Each has 4 KiB of code. */
#include "support.h"

#include "symbols/unwind.h"

#define STACK UINT64_C(0x7ffc00000000)
#define STACK_WORDS 1200
#define KEPT_REGISTER saved_register_numbers[0]

enum code {
    START = 0x100,
    OUTER,
    INNER,
    KERNEL, /* generated, with no table */
    CODE_END
};

static struct function functions[CODE_END];
static struct unwind_rule rules[CODE_END];
static struct image *library;
static struct image *generated;
static uint64_t words[STACK_WORDS];
static struct native_stack stack;

static uint64_t inside(enum code code)
{
    return (uint64_t)code * 4096 + 100;
}

static const struct place *find(struct code_finder *finder, uint64_t address, bool is_guess)
{
    static struct place place;
    uint64_t code = address / 4096;

    if (code < START || code >= CODE_END)
        return NULL;
    place = (struct place){&functions[code], rules[code]};
    return &place;
}

/* The frame's last word is the return address. */
static struct unwind_rule frame_of(int32_t word_count)
{
    struct unwind_rule rule = {.known = true, .cfa = {8 * word_count, REGISTER_SP}};

    for (size_t i = 0; i < SAVED_REGISTERS; i++)
        rule.saved[i].base = BASE_NONE;
    rule.saved[SAVED_REGISTERS - 1] = (struct frame_place){-8, BASE_CFA};
    return rule;
}

static int set_up(void **state)
{
    library = image_without_tables(false);
    generated = image_without_tables(true);
    for (int code = START; code < CODE_END; code++)
        functions[code] =
            (struct function){code == KERNEL ? generated : library, .symbol = "_ZN4demo1fEv"};
    rules[START] = (struct unwind_rule){.known = true, .outermost = true};
    rules[OUTER] = frame_of(4);
    rules[INNER] = frame_of(2);
    memset(words, 0, sizeof(words));
    words[1] = inside(OUTER);
    words[5] = inside(START);
    return 0;
}

static int tear_down(void **state)
{
    image_free(library);
    image_free(generated);
    return 0;
}

/* The copy is on the heap, so that the sanitizer sees a read past its end. */
static void walk_from(enum code code, size_t word_count, bool (*stop)(struct function *))
{
    g_autofree uint8_t *bytes = g_memdup2(words, 8 * word_count);
    uint64_t registers[REGISTER_COUNT] = {[REGISTER_IP] = inside(code), [REGISTER_SP] = STACK};

    registers[KEPT_REGISTER] = 11;
    unwind(&(struct code_finder){.find = find, .stop = stop}, registers,
           &(struct stack_copy){STACK, bytes, 8 * word_count}, &stack);
}

static void assert_frames(const char *initials, bool is_complete)
{
    char found[MAX_NATIVE_FRAMES + 1] = "";

    for (size_t i = 0; i < stack.depth; i++)
        found[i] = "SOIK"[stack.frames[i].function - &functions[START]];
    assert_string_equal(found, initials);
    assert_int_equal(stack.complete, is_complete);
}

static void tables_lead_to_the_first_frame_and_restore_registers(void **state)
{
    rules[OUTER].saved[0] = (struct frame_place){-16, BASE_CFA};
    words[4] = 22;
    walk_from(INNER, 6, NULL);
    assert_frames("IOS", true);
    assert_int_equal(stack.frames[1].registers[KEPT_REGISTER], 11);
    assert_int_equal(stack.frames[2].registers[KEPT_REGISTER], 22);
    assert_int_equal(stack.frames[1].cfa, STACK + 48);
}

static void a_call_at_the_very_end_of_a_function_is_in_that_function(void **state)
{
    words[1] = (uint64_t)(OUTER + 1) * 4096;
    walk_from(INNER, 6, NULL);
    assert_frames("IOS", true);
}

static void a_stack_that_was_copied_in_part_is_not_complete(void **state)
{
    words[5] = inside(OUTER);
    walk_from(INNER, 9, NULL);
    assert_frames("IOO", false);
}

static bool is_outer(struct function *function)
{
    return function == &functions[OUTER];
}

static void it_stops_where_it_is_asked_to(void **state)
{
    walk_from(INNER, 6, is_outer);
    assert_frames("IO", true);
}

static void code_with_no_table_is_passed_by_a_word_that_leads_all_the_way(void **state)
{
    memset(words, 0, sizeof(words));
    words[0] = inside(INNER); /* left by an earlier call */
    words[3] = inside(OUTER);
    words[7] = inside(START);
    walk_from(KERNEL, 8, NULL);
    assert_frames("KOS", true);

    words[7] = 0;
    walk_from(KERNEL, 8, NULL);
    assert_frames("K", false);
}

static void a_kernel_with_no_frame_keeps_its_callers_registers(void **state)
{
    words[0] = inside(OUTER);
    words[4] = inside(START);
    walk_from(KERNEL, 5, NULL);
    assert_frames("KOS", true);
    assert_int_equal(stack.frames[1].registers[KEPT_REGISTER], 11);
}

static void endless_recursion_and_a_frame_of_no_size_both_end(void **state)
{
    for (size_t i = 0; i < STACK_WORDS; i++)
        words[i] = inside(INNER);
    walk_from(INNER, STACK_WORDS, NULL);
    assert_int_equal(stack.depth, MAX_NATIVE_FRAMES);
    assert_false(stack.complete);

    rules[INNER] = frame_of(0);
    rules[INNER].saved[SAVED_REGISTERS - 1].offset = 0;
    walk_from(INNER, STACK_WORDS, NULL);
    assert_frames("I", false);
}

static void any_bytes_give_frames_that_go_up_the_copy(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int round = 0; round < 2000; round++) {
        size_t count = (size_t)g_rand_int_range(random, 1, 64);

        for (size_t i = 0; i < count; i++)
            words[i] = g_rand_boolean(random) ? inside(g_rand_int_range(random, START, CODE_END))
                                              : g_rand_int(random);
        walk_from(g_rand_int_range(random, OUTER, CODE_END), count, NULL);
        assert_int_equal(stack.complete,
                         stack.frames[stack.depth - 1].function == &functions[START]);
        for (size_t i = 1; i < stack.depth; i++)
            assert_in_range(stack.frames[i].registers[REGISTER_SP],
                            stack.frames[i - 1].registers[REGISTER_SP] + 8, STACK + 8 * count);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(tables_lead_to_the_first_frame_and_restore_registers,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_call_at_the_very_end_of_a_function_is_in_that_function,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_stack_that_was_copied_in_part_is_not_complete, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(it_stops_where_it_is_asked_to, set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            code_with_no_table_is_passed_by_a_word_that_leads_all_the_way, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_kernel_with_no_frame_keeps_its_callers_registers, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(endless_recursion_and_a_frame_of_no_size_both_end, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(any_bytes_give_frames_that_go_up_the_copy, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
