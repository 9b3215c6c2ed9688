/* Where a std::string keeps its text, for BPF and for the recorder. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define STRING_WORDS 3

struct string_layout {
    __u64 data;
    __u64 size;
    __u64 capacity;
};

/* `words` are the string's own, read at `address`. A short one has its text among them. */
static inline struct string_layout string_layout_of(const __u64 *words, __u64 address, bool libcxx)
{
    if (!libcxx)
        return (struct string_layout){words[0], words[1], words[0] == address + 16 ? 15 : words[2]};
    if (words[0] & 1)
        return (struct string_layout){words[2], words[1], words[0]};
    return (struct string_layout){address + 1, (words[0] & 0xff) >> 1, 22};
}
