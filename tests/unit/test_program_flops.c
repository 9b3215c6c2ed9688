#include "support.h"

#include "model/program_flops.h"

#define SHAPE(...) (&(Hlo__Shape){.n_dimensions = 4, .dimensions = (int64_t[]){__VA_ARGS__}})

/* The rig has no cuDNN that could run these. Each is a 3x3 convolution of 8 features into 16, on
 * two images of 10x10. */
static void cudnns_three_convolutions_do_the_same_work(void **state)
{
    Hlo__Instruction input = {.id = 1, .shape = SHAPE(2, 10, 10, 8)};
    Hlo__Instruction kernel = {.id = 2, .shape = SHAPE(16, 3, 3, 8)};
    Hlo__Instruction output = {.id = 3, .shape = SHAPE(2, 8, 8, 16)};
    Hlo__Computation computation = {
        .n_instructions = 3, .instructions = (Hlo__Instruction *[]){&input, &kernel, &output}};
    const struct {
        char *target;
        const Hlo__Instruction *left, *right, *result;
    } calls[] = {
        {"__cudnn$convForward", &input, &kernel, &output},
        {"__cudnn$convBackwardInput", &output, &kernel, &input},
        {"__cudnn$convBackwardFilter", &input, &output, &kernel},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
        Hlo__Array result = {.n_dimensions = 4, .dimensions = calls[i].result->shape->dimensions};
        Hlo__Instruction call = {
            .opcode = "custom-call",
            .call_target = calls[i].target,
            .shape = &(Hlo__Shape){.n_elements = 2,
                                   .elements =
                                       (Hlo__Array *[]){&result, &(Hlo__Array){.n_dimensions = 0}}},
            .convolution = &(Hlo__ConvolutionDimensions){.kernel_input_feature = 3,
                                                         .n_kernel_spatial = 2,
                                                         .kernel_spatial = (int64_t[]){1, 2}},
            .n_operand_ids = 2,
            .operand_ids = (int64_t[]){calls[i].left->id, calls[i].right->id}};

        assert_int_equal(instruction_flops(&computation, &call), 2 * (2 * 8 * 8 * 16) * 9 * 8);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cudnns_three_convolutions_do_the_same_work),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
