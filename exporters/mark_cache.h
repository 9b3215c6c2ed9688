/* Keeps the encoding of marks that recur, without their times. A long trace is mostly the same few
 * ops over and over, and encoding each afresh would be most of an export's work. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "model/timeline.h"

#define MARK_CACHE_SIZE 4096

struct packed {
    uint8_t size; /* 0 if the message did not fit */
    uint8_t bytes[95];
};

struct cached_mark {
    const void *series;
    const struct process *process;
    uint32_t rank;
    struct packed parts[2];
    void *place; /* for the exporter's use */
};

struct mark_cache {
    struct cached_mark slots[MARK_CACHE_SIZE];
};

/* NULL if the mark does not recur. The first part is empty unless it has been seen lately. */
static inline struct cached_mark *mark_cache_find(struct mark_cache *cache, const struct mark *mark)
{
    uint64_t hash = ((uintptr_t)mark->series + mark->rank) * UINT64_C(0x9e3779b97f4a7c15);
    struct cached_mark *slot = &cache->slots[(hash >> 32) % MARK_CACHE_SIZE];

    if (!mark->series)
        return NULL;
    if (slot->series != mark->series || slot->process != mark->process || slot->rank != mark->rank)
        *slot = (struct cached_mark){mark->series, mark->process, mark->rank};
    return slot;
}

static inline void mark_cache_pack(struct packed *packed, const ProtobufCMessage *message)
{
    bool fits = protobuf_c_message_get_packed_size(message) <= sizeof(packed->bytes);

    packed->size = fits ? (uint8_t)protobuf_c_message_pack(message, packed->bytes) : 0;
}
