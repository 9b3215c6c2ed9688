#include "support.h"

#include "frameworks/python/python_code.h"

#define CODE 0x10000
#define LINES 0x20000
#define LINES_SIZE_AT (LINES + 16)

/* A code object that is freed while it is read: a pointer takes the place of its table's size. */
struct freed {
    struct memory memory;
    const struct python_layout *layout;
    int size_reads;
    size_t largest_read;
};

static bool read_freed(struct memory *memory, uint64_t address, void *data, size_t size)
{
    struct freed *freed = (struct freed *)memory;
    uint64_t word = address == CODE ? LINES : freed->size_reads ? UINT64_C(0x7f0000001230) : 8;

    freed->largest_read = MAX(freed->largest_read, size);
    memset(data, 0, size);
    if (address == CODE && size > sizeof(word))
        memcpy((char *)data + freed->layout->code_lines, &word, sizeof(word));
    if (address == LINES_SIZE_AT) {
        memcpy(data, &word, sizeof(word));
        freed->size_reads++;
    }
    return true;
}

static void a_size_that_changes_is_read_once(void **state)
{
    struct cpython python = {3, 11, .runtime = CODE};
    struct cpython_view view = {0};
    struct freed freed = {{read_freed}, &view.frames};
    struct python_frame frame = {
        .code = CODE,
        .fingerprint = PYTHON_FINGERPRINT(UINT64_C(0), UINT64_C(0), UINT64_C(0), (uint64_t)LINES)};

    assert_true(cpython_view(&python, 0, &view, NULL));
    assert_null(python_code_read(&freed.memory, &view, &frame));
    assert_int_equal(freed.size_reads, 1);
    assert_true(freed.largest_read <= PYTHON_CODE_SIZE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_size_that_changes_is_read_once)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
