/* Reading the containers of C++ and protobuf out of a job. Each reader checks its container's
 * invariants, and fails where they do not hold. */
#pragma once

#include <glib.h>

#include "base/memory.h"

#define CXX_MAX_STRING 4096 /* longer strings are cut */

/* libc++'s std::string is 24 bytes, and libstdc++'s 32. */
static inline size_t cxx_string_size(bool libcxx)
{
    return libcxx ? 24 : 32;
}

/* `text` has room for CXX_MAX_STRING bytes and a NUL. */
bool cxx_read_string(struct memory *memory, bool libcxx, uint64_t address, char *text);

/* The words of a std::vector's elements, as a GArray of uint64_t. NULL if it has over `limit`. */
GArray *cxx_read_vector(struct memory *memory, uint64_t address, size_t limit);

/* Reads an absl::InlinedVector of words. Returns their number, or -1 if it is over `limit`. */
int absl_read_inlined(struct memory *memory, uint64_t address, uint64_t *words, size_t limit);

/* The slots of an absl::flat_hash_map whose slot is two words, as a GArray of struct absl_slot.
 * NULL if the table is inconsistent, as it is while it grows. */
struct absl_slot {
    uint64_t key;
    uint64_t value;
};
GArray *absl_read_map(struct memory *memory, uint64_t address);

/* Where a generated message keeps a field, from its parser's table. 0 if that does not say. */
uint32_t protobuf_field_offset(struct memory *memory, uint64_t table, unsigned field);

/* A string field, or an element of a repeated one, given the word that points to it. */
bool protobuf_read_string(struct memory *memory, bool libcxx, uint64_t pointer, char *text);

/* The pointer to one element of a repeated string or message field, or 0. */
uint64_t protobuf_element(struct memory *memory, uint64_t field, uint32_t index);
