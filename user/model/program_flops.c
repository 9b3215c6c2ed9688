#include "model/program_flops.h"

#include <string.h>

#include <glib.h>
#include <json.h>

#include "model/program_module.h"

#define MAX_RANK 32

/* Of a tuple, its first element. */
static Hlo__Array array_of(const Hlo__Instruction *instruction)
{
    const Hlo__Shape *shape = instruction ? instruction->shape : NULL;

    if (shape && shape->n_elements)
        return *shape->elements[0];
    return (Hlo__Array){.n_dimensions = shape ? shape->n_dimensions : 0,
                        .dimensions = shape ? shape->dimensions : NULL};
}

/* An id's upper half is its computation's, where it is given at all. The lower half is
 * usually its place there. */
static Hlo__Array operand_of(const Hlo__Computation *computation,
                             const Hlo__Instruction *instruction, size_t operand)
{
    size_t count = operand < instruction->n_operand_ids ? computation->n_instructions : 0;

    for (size_t i = 0; i < count; i++) {
        uint32_t id = (uint32_t)instruction->operand_ids[operand];
        const Hlo__Instruction *candidate = computation->instructions[(id + i) % count];

        if ((uint32_t)candidate->id == id)
            return array_of(candidate);
    }
    return array_of(NULL);
}

static double size_at(Hlo__Array array, uint64_t place)
{
    return place < array.n_dimensions ? (double)CLAMP(array.dimensions[place], 0, INT32_MAX) : 0;
}

static double product(Hlo__Array array, const int64_t *places, size_t count)
{
    double result = 1;

    for (size_t i = 0; i < count; i++)
        result = MIN(result * size_at(array, (uint64_t)places[i]), 1e30);
    return result;
}

static double elements(Hlo__Array array)
{
    double result = 1;

    for (size_t i = 0; i < array.n_dimensions; i++)
        result = MIN(result * size_at(array, i), 1e30);
    return result;
}

/* cuBLAS's call has its dimensions in JSON. 0 if they are not there. */
static double terms_of_library_product(const Hlo__Instruction *call, Hlo__Array left)
{
    g_autofree char *text = g_strndup((const char *)call->config.data, call->config.len);
    json_object *config = text ? json_tokener_parse(text) : NULL;
    json_object *places = NULL;
    double terms = 0;

    if (config &&
        json_pointer_get(config,
                         "/gemm_backend_config/dot_dimension_numbers/lhs_contracting_dimensions",
                         &places) == 0 &&
        json_object_is_type(places, json_type_array)) {
        terms = 1;
        for (size_t i = 0; i < MIN(json_object_array_length(places), MAX_RANK); i++)
            terms *= size_at(left, json_object_get_uint64(json_object_array_get_idx(places, i)));
    }
    json_object_put(config);
    return MIN(terms, 1e30);
}

/* cuDNN's backward passes are described by the forward one's dimensions, and do as much work. */
static double flops_of_convolution(const Hlo__Computation *computation,
                                   const Hlo__Instruction *instruction)
{
    const Hlo__ConvolutionDimensions *places = instruction->convolution;
    bool makes_kernel = strstr(instruction->call_target, "BackwardFilter");
    bool makes_input = strstr(instruction->call_target, "BackwardInput");
    Hlo__Array kernel =
        makes_kernel ? array_of(instruction) : operand_of(computation, instruction, 1);
    Hlo__Array output = makes_kernel || makes_input
                            ? operand_of(computation, instruction, makes_kernel)
                            : array_of(instruction);

    return 2 * elements(output) * product(kernel, &places->kernel_input_feature, 1) *
           product(kernel, places->kernel_spatial, places->n_kernel_spatial);
}

double instruction_flops(const Hlo__Computation *computation, const Hlo__Instruction *instruction)
{
    bool is_library = program_is_library_call(instruction);

    if (instruction->convolution && (is_library || g_str_equal(instruction->opcode, "convolution")))
        return flops_of_convolution(computation, instruction);
    if (!is_library && !(instruction->dot && g_str_equal(instruction->opcode, "dot")))
        return 0;

    Hlo__Array left = operand_of(computation, instruction, 0);
    return 2 * elements(array_of(instruction)) *
           (is_library ? terms_of_library_product(instruction, left)
                       : product(left, instruction->dot->left_contracting,
                                 instruction->dot->n_left_contracting));
}
