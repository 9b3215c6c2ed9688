#include "import/json_stream.h"

#include <stdio.h>
#include <string.h>

#include <glib.h>

#define READ_SIZE (64U << 10)
#define MAX_VALUE_SIZE (4U << 20) /* json-c takes up to 100 times that */
#define SPACES " \t\r\n"
#define UTF8_MARK "\xef\xbb\xbf"
#define UTF16_MARK "\xff\xfe"
#define SWAPPED_UTF16_MARK "\xfe\xff"

struct reader {
    struct json_stream *stream;
    gzFile file;
    json_tokener *tokener;
    gunichar2 raw[READ_SIZE / 2];
    size_t carried; /* the first half of a surrogate pair, in `raw` */
    char *converted;
    const char *at;
    const char *end;
    bool is_utf16;
    bool is_swapped;
};

static bool begins(const void *bytes, size_t size, const char *mark)
{
    return size >= strlen(mark) && memcmp(bytes, mark, strlen(mark)) == 0;
}

bool json_stream_fits(const uint8_t *start, size_t size)
{
    size_t at = 0;

    if (begins(start, size, UTF8_MARK) || begins(start, size, UTF16_MARK) ||
        begins(start, size, SWAPPED_UTF16_MARK))
        return true;
    while (at < size && start[at] && strchr(SPACES, start[at]))
        at++;
    return at < size && (start[at] == '{' || start[at] == '[');
}

static void convert(struct reader *reader, size_t size)
{
    size_t count = reader->carried + size / 2;
    glong used = 0;
    glong written = 0;

    for (size_t i = reader->carried; reader->is_swapped && i < count; i++)
        reader->raw[i] = GUINT16_SWAP_LE_BE(reader->raw[i]);
    g_free(reader->converted);
    reader->converted = g_utf16_to_utf8(reader->raw, (glong)count, &used, &written, NULL);
    reader->stream->faults += !reader->converted;
    reader->carried = reader->converted && (size_t)used + 1 == count;
    reader->raw[0] = reader->raw[MAX(count, 1) - 1];
    reader->at = reader->converted ? reader->converted : "";
    reader->end = reader->at + written;
}

static bool refill(struct reader *reader)
{
    while (reader->at == reader->end) {
        bool is_first = !reader->at;
        int size = gzread(reader->file, reader->raw + reader->carried,
                          (unsigned)(READ_SIZE - 2 * reader->carried));

        if (size <= 0)
            return false;
        reader->at = (const char *)reader->raw;
        reader->end = reader->at + size;
        reader->is_swapped |= is_first && begins(reader->raw, (size_t)size, SWAPPED_UTF16_MARK);
        reader->is_utf16 |=
            reader->is_swapped || (is_first && begins(reader->raw, (size_t)size, UTF16_MARK));
        if (reader->is_utf16)
            convert(reader, (size_t)size);
        if (is_first && begins(reader->at, (size_t)(reader->end - reader->at), UTF8_MARK))
            reader->at += strlen(UTF8_MARK);
    }
    return true;
}

/* The next character that is no space, or EOF. */
static int peek(struct reader *reader)
{
    for (; refill(reader); reader->at++)
        if (!g_ascii_isspace(*reader->at))
            return (uint8_t)*reader->at;
    return EOF;
}

static bool skip(struct reader *reader, char wanted)
{
    bool is_there = peek(reader) == wanted;

    reader->at += is_there;
    return is_there;
}

/* `*value` is NULL for JSON's null too. */
static bool parse(struct reader *reader, json_object **value)
{
    enum json_tokener_error error = json_tokener_continue;

    *value = NULL;
    for (size_t size = 0;
         error == json_tokener_continue && size < MAX_VALUE_SIZE && refill(reader);) {
        *value =
            json_tokener_parse_ex(reader->tokener, reader->at, (int)(reader->end - reader->at));
        error = json_tokener_get_error(reader->tokener);

        size_t used =
            MIN(json_tokener_get_parse_end(reader->tokener), (size_t)(reader->end - reader->at));
        size += MAX(used, 1);
        reader->at += used;
    }
    if (error != json_tokener_success)
        json_tokener_reset(reader->tokener);
    return error == json_tokener_success;
}

static bool read_events(struct reader *reader)
{
    reader->stream->has_events = true;
    while (!skip(reader, ']')) {
        json_object *event;

        if (peek(reader) != '{' || !parse(reader, &event))
            return false;
        reader->stream->take_event(reader->stream, event);
        json_object_put(event);
        if (!skip(reader, ',') && peek(reader) != ']')
            return false;
    }
    return true;
}

static bool read_member(struct reader *reader)
{
    json_object *key = NULL;
    json_object *value = NULL;
    bool ok = peek(reader) == '"' && parse(reader, &key) && key && skip(reader, ':');

    if (ok && g_str_equal(json_object_get_string(key), "traceEvents") && skip(reader, '['))
        ok = read_events(reader);
    else if (ok && (ok = parse(reader, &value)))
        reader->stream->take_member(reader->stream, json_object_get_string(key), value);
    json_object_put(key);
    json_object_put(value);
    return ok;
}

/* From after a member, or from the first. */
static bool read_members(struct reader *reader)
{
    for (skip(reader, ','); !skip(reader, '}'); skip(reader, ','))
        if (!read_member(reader))
            return false;
    return true;
}

/* Events are objects in a list, so one follows "}," or "[". */
static bool find_next_event(struct reader *reader)
{
    for (int next; (next = peek(reader)) != EOF;) {
        reader->at++;
        if ((next == '[' || (next == '}' && skip(reader, ','))) && peek(reader) == '{')
            return true;
    }
    return false;
}

void json_stream_read(struct json_stream *stream, gzFile file)
{
    g_autofree struct reader *reader = g_new0(struct reader, 1);

    reader->stream = stream;
    reader->file = file;
    reader->tokener = json_tokener_new();

    bool is_list = skip(reader, '[');
    bool ok = is_list ? read_events(reader) : skip(reader, '{') && read_members(reader);
    while (peek(reader) != EOF) {
        bool had_events = stream->has_events;

        stream->faults++;
        ok = find_next_event(reader) && read_events(reader) && (is_list || read_members(reader));
        stream->has_events = had_events;
    }
    stream->is_cut = !ok;
    json_tokener_free(reader->tokener);
    g_free(reader->converted);
}
