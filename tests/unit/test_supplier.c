#include "support.h"

#include "findings/supplier.h"

/* As in a DataLoader: a thread of the worker hands each batch's shared memory to the loop, so the
 * two mostly wake each other, while another thread of the worker makes the batches. */
static void a_loop_is_never_its_own_supplier(void **state)
{
    struct process trainer = {0};
    struct process worker = {0};
    struct thread loop = {.process = &trainer, .cpu_ns = 600};
    struct thread sharer = {.process = &worker, .cpu_ns = 60};
    struct thread decoder = {.process = &worker, .cpu_ns = 1800};
    struct source fetch = {0};
    struct source decode = {0};
    struct activity_row rows[] = {
        {&loop, &fetch, WAIT_PIPE, .is_stepping = true, .ns = 1400, &sharer, 300},
        {&sharer, NULL, WAIT_PIPE, .ns = 1200, &loop, 1200},
        {&decoder, &decode, COMPUTING, .ns = 1800},
    };
    struct wait_row wait = {&trainer, &fetch, WAIT_PIPE, .wall_ns = 1400,
                            .wakers = {{&sharer, 850}}};
    g_autoptr(GHashTable) activities = activity_log_new();
    struct timeline timeline = {.quality.sched_coverage = 1};
    struct tally tally = {.activities = activities};
    struct inquiry inquiry = {&timeline, &tally};

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        g_hash_table_add(activities, g_memdup2(&rows[i], sizeof(rows[i])));

    struct supplier found = supplier_find(&inquiry, &wait);
    assert_ptr_equal(found.thread, &decoder);
    assert_ptr_equal(found.source, &decode);
    assert_int_equal(found.state, SUPPLIER_COMPUTING);

    decoder.cpu_ns = sharer.cpu_ns; /* so that nothing shows whose work is passed on */
    assert_null(supplier_find(&inquiry, &wait).thread);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_loop_is_never_its_own_supplier)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
