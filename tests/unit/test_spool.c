#include "support.h"

#include <stdlib.h>

#include "base/spool.h"

#define EVENTS 20000
#define LINES 5

/* Each event's data is its own key, and then padding. */
static void events_come_out_in_order_through_many_runs(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    struct spool *spool = spool_new(scratch_file(), 100000);
    size_t total = 0;

    for (int i = 0; i < EVENTS; i++) {
        struct spool_key data[8] = {
            {(uint64_t)g_rand_int_range(random, 0, 500), (uint64_t)g_rand_int_range(random, 0, 9),
             (uint32_t)g_rand_int_range(random, 1, LINES),
             (uint32_t)g_rand_int_range(random, sizeof(data[0]), sizeof(data))}};

        spool_add(spool, data, data);
    }
    for (uint32_t line = 0; line <= LINES; line++) {
        g_autofree char *bytes = NULL;
        size_t size;
        FILE *out = open_memstream(&bytes, &size);
        struct spool_key last = {.length = UINT64_MAX};

        spool_copy_line(spool, line, out);
        fclose(out);
        for (size_t at = 0; at < size; at += last.size, total++) {
            struct spool_key key;

            memcpy(&key, bytes + at, sizeof(key));
            assert_int_equal(key.line, line);
            assert_true(key.begin > last.begin ||
                        (key.begin == last.begin && key.length <= last.length));
            last = key;
        }
    }
    assert_int_equal(total, EVENTS);
    assert_int_equal(spool_error(spool), 0);
    spool_free(spool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_come_out_in_order_through_many_runs)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
