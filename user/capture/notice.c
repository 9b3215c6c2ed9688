#include "capture/notice.h"

#include <string.h>

#define FIRST_FIELD 2

struct record *notice_new(const char *shape, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    struct record *notice = notice_new_valist(shape, format, args);
    va_end(args);
    return notice;
}

/* The next argument as text. `conversion` points to the letter that ends its conversion. */
static char *take_value(const char *conversion, va_list *args)
{
    char number[G_ASCII_DTOSTR_BUF_SIZE];

    if (*conversion == 's')
        return g_strdup(va_arg(*args, const char *));
    if (*conversion == 'f')
        return g_strdup(g_ascii_formatd(number, sizeof(number), "%.3f", va_arg(*args, double)));
    g_assert(*conversion == 'd' || *conversion == 'u');
    if (strchr("lz", conversion[-1]))
        return g_strdup_printf(*conversion == 'd' ? "%ld" : "%lu", va_arg(*args, long));
    return g_strdup_printf(*conversion == 'd' ? "%d" : "%u", va_arg(*args, int));
}

struct record *notice_new_valist(const char *shape, const char *format, va_list args)
{
    g_auto(GStrv) names = g_strsplit(shape, " ", -1);
    g_autoptr(GPtrArray) strings = g_ptr_array_new_with_free_func(g_free);
    struct record notice = {RECORD_NOTICE};
    char **name = names + 1;
    va_list values;

    va_copy(values, args);
    g_ptr_array_add(strings, g_strdup_vprintf(format, args));
    g_ptr_array_add(strings, g_strdup(names[0]));
    for (const char *at = format; *name && (at = strchr(at, '%')); at++) {
        at += 1 + strspn(at + 1, ".0123456789lz");
        if (*at == '%')
            continue;

        g_autofree char *value = take_value(at, &values);
        if (strcmp(*name++, "-") == 0)
            continue;
        notice.notice.numbers |= (uint64_t)(*at != 's') << (strings->len - FIRST_FIELD) / 2;
        g_ptr_array_add(strings, g_strdup(name[-1]));
        g_ptr_array_add(strings, g_steal_pointer(&value));
    }
    va_end(values);

    notice.strings = (const char *const *)strings->pdata;
    notice.string_count = strings->len;
    return record_copy(&notice);
}

struct record *notice_about(const struct record *notice, const char *capture)
{
    g_autofree char *text = g_strdup_printf("%s: %s", capture, notice_text(notice));
    const char *strings[RECORD_MAX_STRINGS + FIRST_FIELD] = {text, notice_kind(notice), "capture",
                                                             capture};
    struct record copy = {RECORD_NOTICE, .notice = {notice->notice.numbers << 1},
                          .strings = strings, .string_count = FIRST_FIELD + 2};

    for (size_t i = FIRST_FIELD; i < notice->string_count; i++)
        strings[copy.string_count++] = notice->strings[i];
    return record_copy(&copy);
}

const char *notice_text(const struct record *notice)
{
    return record_string(notice, 0);
}

const char *notice_kind(const struct record *notice)
{
    return *record_string(notice, 1) ? record_string(notice, 1) : "other";
}

bool notice_is(const struct record *notice, const char *kind)
{
    return strcmp(notice_kind(notice), kind) == 0;
}

const char *notice_field(const struct record *notice, const char *name)
{
    for (size_t i = FIRST_FIELD; i + 1 < notice->string_count; i += 2)
        if (strcmp(notice->strings[i], name) == 0)
            return notice->strings[i + 1];
    return "";
}

static void put_details(json_object *object, const struct record *notice)
{
    uint64_t numbers = notice->notice.numbers;

    json_put_text(object, "kind", notice_kind(notice));
    for (size_t i = FIRST_FIELD; i + 1 < notice->string_count; i += 2, numbers >>= 1) {
        const char *name = notice->strings[i];
        const char *value = notice->strings[i + 1];

        if (json_object_object_get_ex(object, name, NULL))
            continue;
        if (!(numbers & 1))
            json_put_text(object, name, value);
        else if (strchr(value, '.'))
            json_put_ratio(object, name, CLAMP(g_ascii_strtod(value, NULL), 0, 1e18));
        else if (*value == '-')
            json_object_object_add(object, name,
                                   json_object_new_int64(g_ascii_strtoll(value, NULL, 10)));
        else
            json_put_count(object, name, g_ascii_strtoull(value, NULL, 10));
    }
}

void notices_put(json_object *object, const GPtrArray *notices)
{
    json_object *texts = json_put_array(object, "notices");
    json_object *details = json_put_array(object, "notice_details");

    for (size_t i = 0; i < notices->len; i++) {
        json_append_text(texts, notice_text(notices->pdata[i]));
        put_details(json_append_object(details), notices->pdata[i]);
    }
}
