#include "support.h"

#include <sys/mman.h>
#include <unistd.h>

#include "frameworks/inspection.h"
#include "target/maps.h"

#define NAME "fleeting-library"

/* Counts the notices for a library of two pages that loses some of them after the maps are read. */
static unsigned count_notices(size_t pages_left)
{
    size_t page = (size_t)getpagesize();
    int fd = memfd_create(NAME, 0);
    char *code = mmap(NULL, 2 * page, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    g_autoptr(GHashTable) libraries = g_hash_table_new(g_str_hash, g_str_equal);
    struct inspection *inspection = inspection_new(getpid(), maps_read(getpid(), NULL), libraries);
    const struct mapping *mapping = maps_find(inspection->mappings, "*" NAME);

    assert_non_null(mapping);
    munmap(code + (pages_left * page), (2 - pages_left) * page);
    assert_null(inspection_try_open(inspection, mapping));

    unsigned count = inspection->notices->len;
    inspection_free(inspection);
    munmap(code, pages_left * page);
    close(fd);
    return count;
}

static void a_library_that_has_gone_brings_no_notice(void **state)
{
    assert_int_equal(count_notices(0), 0);
}

static void one_that_is_there_but_cannot_be_opened_does(void **state)
{
    assert_int_equal(count_notices(1), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_library_that_has_gone_brings_no_notice),
        cmocka_unit_test(one_that_is_there_but_cannot_be_opened_does),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
