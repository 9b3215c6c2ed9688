#include "frameworks/python/python_values.h"

#include <inttypes.h>
#include <string.h>

#include "bpf_events.h"

#define REPLACEMENT_CHARACTER 0xfffd
#define DIGIT_BITS 30

union body {
    uint64_t u64;
    float f32;
    double f64;
    struct {
        int64_t header;
        uint32_t digits[4];
    } integer;
};

void python_str_append(GString *text, const struct python_value *value, const uint8_t *data)
{
    for (size_t at = 0; value->width <= 4 && at + value->width <= value->size; at += value->width) {
        gunichar c = 0;

        memcpy(&c, data + at, value->width);
        g_string_append_unichar(text, c && g_unichar_validate(c) ? c : REPLACEMENT_CHARACTER);
    }
    if (value->cut)
        g_string_append(text, "…");
}

/* Up to 3.11 the header is the signed count of digits. Since 3.12 it is count << 3 | sign, where
 * sign is 0 for positive, 1 for zero and 2 for negative. Bit 2 marks the cached small ints. */
static bool append_int(GString *text, const union body *body, bool tagged)
{
    int64_t header = body->integer.header;
    bool negative = tagged ? (header & 3) == 2 : header < 0;
    uint64_t count = tagged     ? (uint64_t)header >> 3
                     : negative ? 0 - (uint64_t)header
                                : (uint64_t)header;
    uint64_t magnitude = 0;

    if (count > 3 || (count == 3 && body->integer.digits[2] >> (64 - 2 * DIGIT_BITS)))
        return false;
    for (size_t i = 0; i < count; i++)
        magnitude |= (uint64_t)body->integer.digits[i] << (DIGIT_BITS * i);
    g_string_append_printf(text, "%s%" PRIu64, negative ? "-" : "", magnitude);
    return true;
}

/* The fewest digits that read back as the same number, as Python prints it. */
static bool append_float(GString *text, double value, bool single)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];

    for (int precision = single ? 6 : 15; precision <= 17; precision++) {
        g_snprintf(digits, sizeof(digits), "%.*g", precision, value);

        double parsed = g_ascii_strtod(digits, NULL);
        if (single ? (float)parsed == (float)value : parsed == value)
            break;
    }
    g_string_append(text, digits);
    if (!strpbrk(digits, ".en"))
        g_string_append(text, ".0");
    return true;
}

static bool append_numpy(GString *text, const char *type, const union body *body)
{
    bool is_signed = g_str_has_prefix(type, "int");
    guint64 bits;

    if (strcmp(type, "float64") == 0)
        return append_float(text, body->f64, false);
    if (strcmp(type, "float32") == 0)
        return append_float(text, body->f32, true);
    if ((!is_signed && !g_str_has_prefix(type, "uint")) ||
        !g_ascii_string_to_unsigned(type + (is_signed ? 3 : 4), 10, 8, 64, &bits, NULL))
        return false;

    uint64_t mask = UINT64_MAX >> (64 - bits);
    bool negative = is_signed && (body->u64 >> (bits - 1) & 1);
    g_string_append_printf(text, "%s%" PRIu64, negative ? "-" : "",
                           (negative ? 0 - body->u64 : body->u64) & mask);
    return true;
}

static bool append_other(GString *text, const uint8_t *data)
{
    struct python_other other;
    union body body;

    memcpy(&other, data, sizeof(other));
    memcpy(&body, other.body, sizeof(body));
    other.type_name[sizeof(other.type_name) - 1] = '\0';

    const char *type = other.type_name;
    if ((strcmp(type, "int") == 0 || strcmp(type, "bool") == 0) &&
        append_int(text, &body, other.tagged_ints))
        return true;
    if (strcmp(type, "float") == 0)
        return append_float(text, body.f64, false);
    if (g_str_has_prefix(type, "numpy.") && append_numpy(text, type + strlen("numpy."), &body))
        return true;

    if (strcmp(type, "NoneType") == 0) {
        g_string_append(text, "None");
    } else {
        g_autofree char *valid = g_utf8_make_valid(type, -1);
        g_string_append_printf(text, "<%s>", valid);
    }
    return false;
}

bool python_value_append(GString *text, bool *is_number, const uint8_t **at, const uint8_t *end)
{
    struct python_value value;

    if ((size_t)(end - *at) < sizeof(value))
        return false;
    memcpy(&value, *at, sizeof(value));

    const uint8_t *data = *at + sizeof(value);
    size_t padded_size = (value.size + 3U) & ~3U;
    if ((size_t)(end - data) < padded_size)
        return false;
    *at = data + padded_size;

    *is_number = false;
    if (value.width > 0)
        python_str_append(text, &value, data);
    else if (value.size == sizeof(struct python_other))
        *is_number = append_other(text, data);
    return true;
}
