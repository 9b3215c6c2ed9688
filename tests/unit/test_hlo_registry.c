#include "support.h"

#include "frameworks/xla/modules/hlo_registry.h"

#define BASE UINT64_C(0x550000000000)
#define ID_PLACE 695
#define CHUNK_HEADER 0x21      /* before a shared_ptr that has a block of the heap to itself */
#define VTABLE_HALF 0x0c4e1f30 /* before one that is an object's first member */

static uint32_t modules[3][900];

static bool read_modules(struct memory *memory, uint64_t address, void *data, size_t size)
{
    memset(data, 0, size);
    if (address - BASE < sizeof(modules))
        memcpy(data, (char *)modules + (address - BASE),
               MIN(size, sizeof(modules) - (address - BASE)));
    return true;
}

static uint64_t address_of(size_t index)
{
    return BASE + index * sizeof(modules[0]);
}

static void words_of_the_heap_and_old_entries_are_no_ids(void **state)
{
    static const uint32_t truth[] = {0, 7, 9};
    const struct hlo_registration found[] = {{address_of(0), 0},
                                             {address_of(2), 9},
                                             {address_of(1), 7},
                                             {address_of(2), 3},
                                             {address_of(0), CHUNK_HEADER},
                                             {address_of(1), CHUNK_HEADER},
                                             {address_of(2), CHUNK_HEADER},
                                             {address_of(1), VTABLE_HALF}};
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(*found));

    g_array_append_vals(entries, found, G_N_ELEMENTS(found));
    for (size_t i = 0; i < G_N_ELEMENTS(modules); i++) {
        modules[i][ID_PLACE] = truth[i];
        modules[i][898] = CHUNK_HEADER; /* of the next block */
    }

    g_autoptr(GHashTable) ids = hlo_registry_choose_ids(&(struct memory){read_modules}, entries);
    assert_int_equal(g_hash_table_size(ids), G_N_ELEMENTS(modules));
    for (size_t i = 0; i < G_N_ELEMENTS(modules); i++)
        assert_int_equal(
            GPOINTER_TO_UINT(g_hash_table_lookup(ids, GSIZE_TO_POINTER(address_of(i)))), truth[i]);
}

static void a_module_that_hides_its_id_is_still_listed(void **state)
{
    const struct hlo_registration found[] = {
        {address_of(0), 0}, {address_of(1), 7}, {address_of(1), 3}};
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(*found));

    g_array_append_vals(entries, found, G_N_ELEMENTS(found));
    memset(modules, 0, sizeof(modules));

    g_autoptr(GHashTable) ids = hlo_registry_choose_ids(&(struct memory){read_modules}, entries);
    assert_int_equal(GPOINTER_TO_UINT(g_hash_table_lookup(ids, GSIZE_TO_POINTER(address_of(1)))),
                     7);
}

static void a_lone_module_is_not_given_the_header_of_the_next_block(void **state)
{
    const struct hlo_registration found[] = {
        {address_of(0), 0}, {address_of(0), 4}, {address_of(0), CHUNK_HEADER}};
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(*found));

    g_array_append_vals(entries, found, G_N_ELEMENTS(found));
    memset(modules, 0, sizeof(modules));
    modules[0][ID_PLACE] = 4;
    modules[0][898] = CHUNK_HEADER;

    g_autoptr(GHashTable) ids = hlo_registry_choose_ids(&(struct memory){read_modules}, entries);
    assert_int_equal(GPOINTER_TO_UINT(g_hash_table_lookup(ids, GSIZE_TO_POINTER(address_of(0)))),
                     4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_of_the_heap_and_old_entries_are_no_ids),
        cmocka_unit_test(a_module_that_hides_its_id_is_still_listed),
        cmocka_unit_test(a_lone_module_is_not_given_the_header_of_the_next_block),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
