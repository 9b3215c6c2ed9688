/* Reads a trace in Chrome's JSON form one event at a time, so that its size does not matter. json-c
 * parses each value, and this only finds where they begin. */
#pragma once

#include <json.h>
#include <stdbool.h>
#include <stdint.h>
#include <zlib.h>

struct json_stream {
    void (*take_member)(struct json_stream *stream, const char *key, json_object *value);
    void (*take_event)(struct json_stream *stream, json_object *event);

    bool has_events; /* it has a list of them */
    bool is_cut;
    uint64_t faults; /* places that are not JSON, after each of which it went on */
};

/* Whether text that begins so, in UTF-8 or UTF-16, could be such a trace. */
bool json_stream_fits(const uint8_t *start, size_t size);

void json_stream_read(struct json_stream *stream, gzFile file);
