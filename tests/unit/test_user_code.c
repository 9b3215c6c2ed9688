#include "support.h"

#include "model/user_code.h"

#define PACKAGES "/env/lib/python3.12/site-packages/"

static void own_code_outranks_packages_and_those_outrank_libraries(void **state)
{
    assert_int_equal(user_code_rank("/home/me/train.py", NULL), RANK_OWN);
    assert_int_equal(user_code_rank("/home/me/flax/model.py", NULL), RANK_OWN);
    assert_int_equal(user_code_rank("Cell In[3]", NULL), RANK_OWN);
    assert_int_equal(user_code_rank(PACKAGES "flaxen/model.py", NULL), RANK_INSTALLED);
    assert_int_equal(user_code_rank(PACKAGES "flax/nnx/linear.py", NULL), RANK_LIBRARY);
    assert_int_equal(user_code_rank("/usr/lib/python3/dist-packages/optax/a.py", NULL),
                     RANK_LIBRARY);
    assert_int_equal(user_code_rank("/env/bin/train", NULL), RANK_LIBRARY);
}

static enum code_rank rank_with(const char *file, const char *chosen)
{
    return user_code_rank(file, (char *[]){(char *)chosen, NULL});
}

static void a_chosen_path_matches_whole_names_however_it_is_typed(void **state)
{
    static const char *const ways[] = {
        "flax", "flax/", "./flax", "flax/nnx/linear.py", (PACKAGES "flax"), "/env//lib/"};

    for (size_t i = 0; i < G_N_ELEMENTS(ways); i++)
        assert_int_equal(rank_with(PACKAGES "flax/nnx/linear.py", ways[i]), RANK_CHOSEN);
    assert_int_equal(rank_with(PACKAGES "flaxen/model.py", "flax"), RANK_INSTALLED);
    assert_int_equal(rank_with(PACKAGES "flax/nnx/linear.py", "/flax"), RANK_LIBRARY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(own_code_outranks_packages_and_those_outrank_libraries),
        cmocka_unit_test(a_chosen_path_matches_whole_names_however_it_is_typed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
