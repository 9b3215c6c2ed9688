#include "support.h"

#include "frameworks/xla/stacks/onednn.h"

#define CODE 0x7f0000280000
#define NODE_AT_A_PAGE 0x7f0008060000

static void a_hash_table_is_not_taken_for_a_kernels_code(void **state)
{
    static const char name[256] = "N4dnnl4gemmE";
    const void *type_info[] = {NULL, name};
    const void *vtable[] = {type_info, NULL};
    /* As in jaxlib 0.10.2: a table with 13 buckets and one node, and later the CodeArray. */
    const uint64_t generator[64] = {
        (uint64_t)&vtable[1], [6] = 13, NODE_AT_A_PAGE, 1, [30] = 0x40000, CODE, 0x1a8f9};
    const void *table = generator;
    g_autofree struct jaxlib_symbols *symbols = g_new0(struct jaxlib_symbols, 1);
    g_autoptr(GPtrArray) images = g_ptr_array_new_with_free_func((GDestroyNotify)image_free);

    symbols->matches[JAXLIB_ONEDNN_TABLES] = (struct jaxlib_matches){
        .count = 1, .symbols[0] = {.address = (uint64_t)&table, .size = sizeof(table)}};
    onednn_add_kernels(&(struct xla_facts){.onednn = symbols}, own_memory(), images);
    assert_non_null(images_find(images, CODE + 0x1000));
    assert_null(images_find(images, NODE_AT_A_PAGE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hash_table_is_not_taken_for_a_kernels_code),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
