#include "frameworks/xla/modules/hlo_shape.h"

#include <inttypes.h>

#include "frameworks/xla/cxx.h"

/* A shape is its element type, and then an array's dimensions or a tuple's std::vector<Shape>. */
#define SHAPE_STATE 8
#define MAX_RANK 32
#define MAX_DIMENSION (INT64_C(1) << 40)
#define MAX_NESTING 4
#define MAX_ARRAYS 4096
#define MAX_TEXT 256 /* a loop's tuple can hold a whole model */
#define MAX_AMOUNT 1e18
#define LEAST_SHAPE_SIZE 128
#define MAX_SHAPE_SIZE 1024

struct reading {
    struct memory *memory;
    struct hlo_shape *shape;
    GString *text; /* or NULL */
    size_t arrays;
};

static void append(const struct reading *reading, const char *text)
{
    if (reading->text && reading->text->len <= MAX_TEXT)
        g_string_append(reading->text, text);
}

static bool read_array(struct reading *reading, uint64_t address, uint32_t type)
{
    struct hlo_shape *shape = reading->shape;
    uint64_t dimensions[MAX_RANK];
    unsigned bits;
    const char *name = hlo_element_type(type, &bits);
    int rank = type == HLO_TOKEN ? 0
                                 : absl_read_inlined(reading->memory, address + SHAPE_STATE,
                                                     dimensions, MAX_RANK);
    double elements = 1;

    if (!name || rank < 0 || ++reading->arrays > MAX_ARRAYS)
        return false;

    append(reading, name);
    append(reading, "[");
    for (int i = 0; i < rank; i++) {
        char number[24];

        if (dimensions[i] > MAX_DIMENSION)
            return false;
        g_snprintf(number, sizeof(number), "%s%" PRIu64, i ? "," : "", dimensions[i]);
        append(reading, number);
        elements = MIN(elements * (double)dimensions[i], MAX_AMOUNT);
        if ((size_t)i < G_N_ELEMENTS(shape->leading))
            shape->leading[i] = (uint32_t)dimensions[i];
    }
    append(reading, "]");

    shape->rank = (uint8_t)rank;
    shape->elements += elements;
    shape->bytes += elements * bits / 8;
    return true;
}

/* sizeof(Shape) differs from build to build. It is the least size that makes every element one. */
static uint64_t find_stride(struct memory *memory, uint64_t begin, uint64_t size)
{
    for (uint64_t stride = LEAST_SHAPE_SIZE; stride <= MIN(size, MAX_SHAPE_SIZE); stride += 8) {
        struct reading trial = {memory, &(struct hlo_shape){0}};
        bool fits = size % stride == 0;

        for (uint64_t at = begin; fits && at < begin + size; at += stride) {
            uint32_t type = memory_u32(memory, at);

            fits = type == HLO_TUPLE ? ++trial.arrays <= MAX_ARRAYS : read_array(&trial, at, type);
        }
        if (fits)
            return stride;
    }
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING bounds it */
static bool read_shape(struct reading *reading, uint64_t address, int nesting)
{
    uint32_t type = memory_u32(reading->memory, address);

    if (type != HLO_TUPLE)
        return read_array(reading, address, type);

    uint64_t begin = memory_word(reading->memory, address + SHAPE_STATE);
    uint64_t size = memory_word(reading->memory, address + SHAPE_STATE + 8) - begin;
    uint64_t stride = size && is_pointer(begin) ? find_stride(reading->memory, begin, size) : 0;
    if ((size && !stride) || nesting == MAX_NESTING || ++reading->arrays > MAX_ARRAYS)
        return false;

    append(reading, "(");
    for (uint64_t at = 0; at < size; at += stride) {
        append(reading, at ? ", " : "");
        if (!read_shape(reading, begin + at, nesting + 1))
            return false;
    }
    append(reading, ")");
    reading->shape->rank = 0;
    return true;
}

uint64_t hlo_shape_element(struct memory *memory, uint64_t tuple, uint64_t index)
{
    uint64_t begin = memory_word(memory, tuple + SHAPE_STATE);
    uint64_t size = memory_word(memory, tuple + SHAPE_STATE + 8) - begin;
    uint64_t stride = memory_u32(memory, tuple) == HLO_TUPLE && is_pointer(begin)
                          ? find_stride(memory, begin, size)
                          : 0;

    return stride && index < size / stride ? begin + index * stride : 0;
}

bool hlo_shape_read(struct memory *memory, uint64_t address, GStringChunk *strings,
                    struct hlo_shape *shape)
{
    g_autoptr(GString) text = strings ? g_string_new(NULL) : NULL;
    struct reading reading = {memory, shape, text};

    *shape = (struct hlo_shape){.text = ""};
    if (!is_pointer(address) || !read_shape(&reading, address, 0)) {
        *shape = (struct hlo_shape){.text = ""};
        return false;
    }
    if (text && text->len > MAX_TEXT)
        g_string_append(text, "…");
    if (text)
        shape->text = g_string_chunk_insert_const(strings, text->str);
    return true;
}
