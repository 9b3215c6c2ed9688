/* Copying an annotation's name and keywords out of CPython, before the job frees them. */
#pragma once

#include "frameworks/python/events.h"
#include "user_memory.h"

#define PY_TPFLAGS_UNICODE_SUBCLASS (1UL << 28)
#define PY_STR_COMPACT (1 << 5)
#define PY_STR_ASCII (1 << 6)
#define PY_DICT_KEYS_GENERAL 0

struct annotation_buffer {
    __u64 used;
    struct annotation_event event;
};

static __always_inline __u64 copy_str(struct python_value *value, __u64 str,
                                      const struct python_objects *layout)
{
    __u32 state = read_u32(str + layout->str_state);
    __u64 width = (state >> 2) & 7;
    __u64 size = read_u64(str + layout->str_length) * width;
    __u64 data = str + (state & PY_STR_ASCII ? layout->str_ascii_data : layout->str_compact_data);

    if (!(state & PY_STR_COMPACT)) /* an instance of a subclass */
        data = read_u64(str + layout->str_compact_data);
    value->width = width;
    value->cut = size > MAX_PYTHON_TEXT;
    barrier_var(size);
    if (size > MAX_PYTHON_TEXT)
        size = MAX_PYTHON_TEXT;
    if (bpf_probe_read_user(value + 1, size, (void *)data)) {
        value->cut = 1;
        return 0;
    }
    return size;
}

static __always_inline __u64 copy_other(struct python_value *value, __u64 object, __u64 type,
                                        const struct python_objects *layout)
{
    struct python_other *other = (void *)(value + 1);

    value->width = 0;
    value->cut = 0;
    other->tagged_ints = layout->tagged_ints;
    bpf_probe_read_user_str(other->type_name, sizeof(other->type_name),
                            (void *)read_u64(type + layout->type_name));
    /* Word by word: a small object can lie at the very end of a mapping. */
    for (__u64 at = 0; at < sizeof(other->body); at += 8)
        bpf_probe_read_user(other->body + at, 8, (void *)(object + layout->object_body + at));
    return sizeof(*other);
}

/* Not static, so that the verifier checks it once and not at each turn of the callers' loop. */
__noinline int append_value(struct annotation_buffer *buffer, __u64 object,
                            const struct python_objects *layout)
{
    if (!buffer || !layout)
        return 0;

    __u64 used = buffer->used;
    if (used > ANNOTATION_VALUES_SIZE)
        return 0;

    struct python_value *value = (void *)buffer->event.values + used;
    __u64 type = read_u64(object + layout->object_type);
    __u64 size = read_u64(type + layout->type_flags) & PY_TPFLAGS_UNICODE_SUBCLASS
                     ? copy_str(value, object, layout)
                     : copy_other(value, object, type, layout);

    value->size = size;
    buffer->used = used + sizeof(*value) + ((size + 3) & ~3ULL);
    return 0;
}

/* nanobind builds the dict for this call, so it has no deleted entries and holds its own values. */
static __always_inline void append_keywords(struct annotation_buffer *buffer, __u64 dict,
                                            const struct python_objects *layout)
{
    __u64 keys = read_u64(dict + layout->dict_keys);
    __u32 count = read_u64(keys + layout->keys_count);
    __u64 index_bytes = 1ULL << (read_u8(keys + layout->keys_index_bytes) & 31);
    __u64 hash_size = read_u8(keys + layout->keys_kind) == PY_DICT_KEYS_GENERAL ? 8 : 0;
    __u64 entry = keys + layout->keys_indices + index_bytes;

    buffer->event.keywords = count;
    for (__u32 i = 0; i < MAX_ANNOTATION_ARGS && i < count; i++) {
        entry += hash_size;
        append_value(buffer, read_u64(entry), layout);
        append_value(buffer, read_u64(entry + 8), layout);
        entry += 16;
    }
}
