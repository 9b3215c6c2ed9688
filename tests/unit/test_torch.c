#include "support.h"

#include "capture/step_claims.h"
#include "frameworks/torch/graph_text.h"
#include "frameworks/torch/shapes.h"

static const char listing[] =
    "    # File: /a b/net.py:10 in forward, code: y = self.norm(x)\n"
    "    sub: \"f32[8, 4][4, 1]cpu\" = torch.ops.aten.sub.Tensor(x, mean)\n"
    "    # File: /a b/net.py:11 in forward, code: y = self.up(y)\n"
    "    permute: \"f32[4, 9][1, 4]cpu\" = torch.ops.aten.permute.default(w, [1, 0])\n"
    "    mm: \"f32[8, 9][9, 1]cpu\" = torch.ops.aten.mm.default(sub, permute)\n"
    "    # Backward of forward node: File: /a b/net.py:12 in <lambda>, code: y @ v\n"
    "    mm_1: \"f32[8, 4][4, 1]cpu\" = torch.ops.aten.mm.default(mm, v)\n"
    "    # No stacktrace found for following nodes\n"
    "    neg: \"f32[8, 4][4, 1]cpu\" = torch.ops.aten.neg.default(mm_1)\n";

static void assert_lines(const struct graph_call *call, uint32_t number, bool is_guess)
{
    assert_int_equal(call->lines->len, number > 0);
    assert_int_equal(call->is_guess, is_guess);
    if (number > 0) {
        assert_int_equal(g_array_index(call->lines, struct graph_line, 0).number, number);
        assert_string_equal(g_array_index(call->lines, struct graph_line, 0).file, "/a b/net.py");
    }
}

static void calls_get_the_lines_of_their_nodes(void **state)
{
    struct graph_text *graph = graph_text_parse("cpp_fused_sub_0 = async_compile.cpp(...)\n"
                                                "    cpp_fused_sub_0(x, buf0)\n"
                                                "    extern_kernels.mm(buf0, w, out=buf1)\n"
                                                "    extern_kernels.mm(buf1, v, out=buf2)\n"
                                                "    triton_poi_fused_neg_1.run(buf2)\n",
                                                listing);

    assert_null(graph_text_call(graph, 1));
    assert_string_equal(graph_text_call(graph, 2)->kernel, "cpp_fused_sub_0");
    assert_lines(graph_text_call(graph, 2), 10, true);
    assert_lines(graph_text_call(graph, 3), 11, false);
    assert_lines(graph_text_call(graph, 4), 12, false);
    assert_string_equal(graph_text_call(graph, 5)->kernel, "triton_poi_fused_neg_1");
    assert_lines(graph_text_call(graph, 5), 0, true);
    graph_text_free(graph);
}

static void calls_that_were_moved_go_by_their_buffers(void **state)
{
    struct graph_text *graph = graph_text_parse("extern_kernels.mm(a, v, out=buf10)\n"
                                                "extern_kernels.mm(a, w, out=buf9)\n",
                                                listing);

    assert_lines(graph_text_call(graph, 1), 12, false);
    assert_lines(graph_text_call(graph, 2), 11, false);
    graph_text_free(graph);
}

static void an_op_with_fewer_calls_than_nodes_is_only_guessed(void **state)
{
    struct graph_text *graph = graph_text_parse("extern_kernels.mm(a, w, out=buf1)\n", listing);

    assert_true(graph_text_call(graph, 1)->is_guess);
    assert_int_equal(graph_text_call(graph, 1)->lines->len, 3);
    graph_text_free(graph);
}

static void a_shape_is_found_at_either_offset_and_only_if_it_adds_up(void **state)
{
    for (size_t at = 7; at <= 8; at++) {
        __u64 words[TENSOR_WORDS] = {0x7f0000001000, 0x100000001};
        g_autoptr(GString) text = g_string_new(NULL);

        memcpy(words + at, (__u64[]){2, 8, 16, 0, 0, 0, 16, 1, 0, 0, 0, 0, 128, 0x10000f},
               14 * sizeof(*words));
        assert_true(shapes_append(text, words));
        assert_string_equal(text->str, "bf16[8,16]");
        words[at + 12]++;
        assert_false(shapes_append(text, words));
    }
}

static void names_claim_steps(void **state)
{
    assert_int_equal(step_claim_of_range("ProfilerStep#12"), CLAIM_NAMED_STEP);
    assert_int_equal(step_claim_of_range("## train_step ##"), CLAIM_NAMED_STEP);
    assert_int_equal(step_claim_of_range("Optimizer.step#AdamW.step"), CLAIM_OPTIMIZER);
    assert_int_equal(step_claim_of_range("optimizer step"), CLAIM_RANGE);
    assert_int_equal(step_claim_of_range("timestep 3"), CLAIM_RANGE);
    assert_int_equal(step_claim_of_range("steps"), CLAIM_RANGE);
    assert_int_equal(step_claim_of_range(""), CLAIM_RANGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_get_the_lines_of_their_nodes),
        cmocka_unit_test(calls_that_were_moved_go_by_their_buffers),
        cmocka_unit_test(an_op_with_fewer_calls_than_nodes_is_only_guessed),
        cmocka_unit_test(a_shape_is_found_at_either_offset_and_only_if_it_adds_up),
        cmocka_unit_test(names_claim_steps),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
