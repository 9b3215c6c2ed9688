#include "support.h"

#include "model/busy_time.h"

#define TICKS 20000
#define TICK_NS 1000

/* Adds seeded work in no order, and marks the ticks that it covers. */
static struct busy_time *fill(size_t limit, guint32 seed, bool covered[TICKS])
{
    struct busy_time *busy = busy_time_new(limit);
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);

    for (int i = 0; i < 1500; i++) {
        uint64_t begin = (uint64_t)g_rand_int_range(random, 0, TICKS - 10);
        uint64_t length = (uint64_t)g_rand_int_range(random, 0, 10);

        busy_time_add(busy, (struct stretch){begin * TICK_NS, (begin + length) * TICK_NS});
        memset(covered + begin, true, length);
    }
    busy_time_finish(busy);
    return busy;
}

static uint64_t covered_ns(const bool *covered, uint64_t begin, uint64_t end)
{
    uint64_t ns = 0;

    while (begin < end)
        ns += covered[begin++] ? TICK_NS : 0;
    return ns;
}

static void overlapping_work_counts_once(void **state)
{
    bool covered[TICKS] = {0};
    struct busy_time *busy = fill(2000, 1, covered);

    for (uint64_t tick = 100; tick < TICKS - 200; tick += 37) {
        struct stretch gap = busy_time_next_gap(busy, tick * TICK_NS);

        assert_int_equal(
            busy_time_within(busy, (struct stretch){tick * TICK_NS, (tick + 99) * TICK_NS}),
            covered_ns(covered, tick, tick + 99));
        assert_true(gap.end > tick * TICK_NS && (gap.begin <= tick * TICK_NS) == !covered[tick]);
        assert_int_equal(covered_ns(covered, gap.begin / TICK_NS, gap.end / TICK_NS), 0);
        assert_true(covered[gap.begin / TICK_NS - 1] && covered[gap.end / TICK_NS]);
    }
    busy_time_free(busy);
}

static void past_its_limit_the_total_holds(void **state)
{
    bool covered[TICKS] = {0};
    struct busy_time *busy = fill(100, 2, covered);
    uint64_t truth = covered_ns(covered, 0, TICKS);

    assert_in_range(busy_time_within(busy, (struct stretch){0, UINT64_MAX}), truth * 95 / 100,
                    truth * 105 / 100);
    busy_time_free(busy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overlapping_work_counts_once),
        cmocka_unit_test(past_its_limit_the_total_holds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
