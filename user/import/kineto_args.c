#include "import/kineto_args.h"

#include <string.h>

#define MAX_LISTED 16 /* tensors, and dimensions of each */

static const char *text_of(json_object *value)
{
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
}

static size_t length_of(json_object *list)
{
    return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
}

const char *kineto_text(json_object *object, const char *key)
{
    return text_of(json_object_object_get(object, key));
}

uint64_t kineto_number(json_object *object, const char *key)
{
    return (uint64_t)json_object_get_int64(json_object_object_get(object, key));
}

/* NULL for what is no tensor. */
static const char *name_type(const char *type)
{
    static const char *const types[][2] = {
        {"float", "f32"},
        {"c10::BFloat16", "bf16"},
        {"c10::Half", "f16"},
        {"long int", "s64"},
        {"long", "s64"},
        {"int", "s32"},
        {"double", "f64"},
        {"bool", "pred"},
        {"unsigned char", "u8"},
        {"signed char", "s8"},
        {"short int", "s16"},
        {"c10::Float8_e4m3fn", "f8e4m3fn"},
        {"c10::Float8_e5m2", "f8e5m2"},
        {"c10::complex<float>", "c64"},
        {"c10::complex<double>", "c128"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        if (g_str_equal(type, types[i][0]))
            return types[i][1];
    return g_str_has_prefix(type, "c10::") ? type + strlen("c10::") : NULL;
}

/* This is done for most events, and printf would be a tenth of the whole import. */
static void append_number(GString *text, uint64_t number)
{
    char digits[20];
    size_t at = sizeof(digits);

    do
        digits[--at] = (char)('0' + number % 10);
    while (number /= 10);
    g_string_append_len(text, digits + at, (gssize)(sizeof(digits) - at));
}

static void append_numbers(GString *text, json_object *list)
{
    for (size_t i = 0; i < MIN(length_of(list), MAX_LISTED); i++) {
        if (i)
            g_string_append_c(text, ',');
        append_number(text, json_object_get_uint64(json_object_array_get_idx(list, i)));
    }
}

bool kineto_list_shapes(json_object *args, GString *shapes)
{
    json_object *dimensions = json_object_object_get(args, "Input Dims");
    json_object *types = dimensions ? json_object_object_get(args, "Input type") : NULL;

    g_string_truncate(shapes, 0);
    for (size_t i = 0; i < MIN(MIN(length_of(dimensions), length_of(types)), MAX_LISTED); i++) {
        const char *type = name_type(text_of(json_object_array_get_idx(types, i)));

        if (!type)
            continue;
        g_string_append(g_string_append(shapes, shapes->len ? ";" : ""), type);
        append_numbers(g_string_append_c(shapes, '['), json_object_array_get_idx(dimensions, i));
        g_string_append_c(shapes, ']');
    }
    return shapes->len > 0;
}

/* "Memcpy HtoD (Pageable -> Device)" */
static const char *describe_copy(const char *name, GString *details)
{
    static const char *const directions[][2] = {
        {"HtoD", "MemcpyH2D"}, {"HtoA", "MemcpyH2D"}, {"DtoH", "MemcpyD2H"}, {"AtoH", "MemcpyD2H"},
        {"DtoD", "MemcpyD2D"}, {"HtoH", "MemcpyH2H"}, {"PtoP", "MemcpyP2P"},
    };
    const char *from = strchr(name, '(');
    const char *to = from ? strstr(from, " -> ") : NULL;

    if (to)
        g_string_printf(details, "kind_src:%.*s kind_dst:%.*s", (int)(to - from - 1), from + 1,
                        (int)strcspn(to + strlen(" -> "), ")"), to + strlen(" -> "));
    g_string_ascii_down(details);
    for (size_t i = 0; i < G_N_ELEMENTS(directions); i++)
        if (strstr(name, directions[i][0]))
            return directions[i][1];
    return "MemcpyOther";
}

const char *kineto_describe_work(enum gpu_work_kind kind, const char *name, json_object *args,
                                 GString *details)
{
    g_string_truncate(details, 0);
    if (kind == GPU_COPY)
        return describe_copy(name, details);
    if (kind == GPU_MEMSET)
        return "Memset";
    if (kineto_number(args, "registers per thread")) {
        append_number(g_string_append(details, "regs:"),
                      kineto_number(args, "registers per thread"));
        g_string_append_c(details, ' ');
    }
    append_numbers(g_string_append(details, "grid:"), json_object_object_get(args, "grid"));
    append_numbers(g_string_append(details, " block:"), json_object_object_get(args, "block"));
    return name;
}
