#include "base/quantity.h"

#include <string.h>

#define MAX_DURATION_DAYS 365

bool quantity_read_duration(const char *text, uint64_t *ns, GError **error)
{
    static const struct {
        const char *suffix;
        double ns;
    } units[] = {{"ms", 1e6}, {"s", 1e9}, {"", 1e9}, {"m", 60e9}, {"h", 3600e9}};
    g_autofree char *digits = g_strndup(text, strspn(text, "0123456789."));
    char *end;
    double number = g_ascii_strtod(digits, &end);

    for (size_t i = 0; end != digits && !*end && i < G_N_ELEMENTS(units); i++) {
        double value = number * units[i].ns;

        if (strcmp(text + strlen(digits), units[i].suffix) != 0)
            continue;
        if (value < 1e6 || value > MAX_DURATION_DAYS * 86400e9)
            return fail(error, "the duration '%s' is out of range: give 1ms to %d days", text,
                        MAX_DURATION_DAYS);
        *ns = (uint64_t)(value + 0.5);
        return true;
    }
    return fail(error, "'%s' is not a duration: write it as 500ms, 10s, 2m or 1h", text);
}

bool quantity_read_size(const char *text, uint64_t *bytes)
{
    static const char units[] = "KMGT";
    char *end;
    uint64_t number = g_ascii_strtoull(text, &end, 10);
    const char *unit = *end ? strchr(units, g_ascii_toupper(*end)) : NULL;
    unsigned shift = unit ? 10 * (unsigned)(unit - units + 1) : 0;

    end += unit ? 1 + (end[1] == 'i') : 0;
    *bytes = number << shift;
    return g_ascii_isdigit(*text) && (!*end || strcmp(end, "B") == 0) &&
           number < UINT64_C(1) << (60 - shift);
}
