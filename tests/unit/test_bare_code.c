#include "support.h"

#include <elf.h>

#include "symbols/bare_code.h"

#define BASE 0x100000
#define START (BASE + 4094) /* its prologue lies across two pages */
#define RBX 0
#define RBP 1
#define R14 4
#define R15 5

/* push rbp; mov rbp, rsp; push r15; push rbx; nop; pop rbx; pop r15; pop rbp; ret */
static const uint8_t function[] = {0x55, 0x48, 0x89, 0xe5, 0x41, 0x57, 0x53,
                                   0x90, 0x5b, 0x41, 0x5f, 0x5d, 0xc3};
static uint8_t pages[2 * 4096];

static bool read_pages(struct memory *memory, uint64_t address, void *data, size_t size)
{
    if (address < BASE || address - BASE + size > sizeof(pages))
        return false;
    memcpy(data, pages + (address - BASE), size);
    return true;
}

static struct memory memory = {read_pages};

static void the_rule_follows_the_prologue(void **state)
{
    if (MACHINE_ELF != EM_X86_64) {
        print_message("only x86-64's prologues are read\n");
        skip();
    }

    struct bare_code *code = bare_code_new();
    memcpy(pages + (START - BASE), function, sizeof(function));
    assert_null(bare_code_place(code, &memory, START - 1));

    const struct place body = *bare_code_place(code, &memory, START + 7);
    assert_int_equal(body.function->address, START);
    assert_true(body.rule.cfa.base == REGISTER_FP && body.rule.cfa.offset == 16);
    assert_int_equal(body.rule.saved[RBP].offset, -16);
    assert_int_equal(body.rule.saved[R15].offset, -24);
    assert_int_equal(body.rule.saved[RBX].offset, -32);
    assert_int_equal(body.rule.saved[R14].base, BASE_NONE);
    assert_int_equal(bare_code_place(code, &memory, START + 6)->rule.saved[RBX].base, BASE_NONE);

    for (uint64_t at = START; at < START + sizeof(function); at += sizeof(function) - 1) {
        struct unwind_rule edge = bare_code_place(code, &memory, at)->rule;

        assert_true(edge.cfa.base == REGISTER_SP && edge.cfa.offset == 8);
        assert_int_equal(edge.saved[RBP].base, BASE_NONE);
    }

    assert_false(image_is_generated(body.function->image));
    bare_code_name(code, bare_code_function_at(code, &memory, START), "fusion.1");
    bare_code_name(code, body.function, "fusion.2");
    assert_true(image_is_generated(body.function->image));
    assert_string_equal(body.function->symbol, "fusion.1");
    bare_code_free(code);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_rule_follows_the_prologue)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
