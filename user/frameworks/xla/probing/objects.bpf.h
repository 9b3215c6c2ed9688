/* Reading XLA's C++ objects, in jaxlib or in a plugin. */
#pragma once

#include "frameworks/xla/events.h"
#include "frameworks/xla/string_layout.h"
#include "probes.h"

static __always_inline struct xla_layout *layout_of(const struct attachment *live)
{
    return (struct xla_layout *)&live->layout;
}

/* Copies the std::string at `address` into the event's name, and returns its size. Returns 0 if
 * the bytes there break the string's invariants. */
static __always_inline __u64 read_name(struct probe_event *event, __u64 address,
                                       const struct xla_layout *layout)
{
    __u64 words[STRING_WORDS];

    bpf_probe_read_user(words, sizeof(words), (void *)address);

    struct string_layout string = string_layout_of(words, address, layout->libcxx_strings);
    if (string.size > string.capacity || string.capacity >> 24 ||
        read_u8(string.data + string.size) != 0)
        return 0;
    return copy_name(event, string.data, string.size);
}
