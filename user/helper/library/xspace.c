/* Measures a serialized XSpace by its outermost fields, each of which is a tag of one byte, a
 * length and that many bytes. */
#include <string.h>

#include "helper.h"

#define WIRE_TYPE_MASK 7
#define LENGTH_DELIMITED 2
#define HLO_PLANE "/host:metadata"
#define NAME_REACH 32 /* only a plane's id comes before its name */

static bool read_varint(const uint8_t *bytes, size_t size, size_t *at, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 64 && *at < size; shift += 7) {
        *value |= (uint64_t)(bytes[*at] & 0x7f) << shift;
        if (bytes[(*at)++] < 0x80)
            return true;
    }
    return false;
}

struct xspace_size xspace_measure(const uint8_t *bytes, size_t size)
{
    struct xspace_size found = {.total = size};
    uint64_t length;

    for (size_t at = 0; at < size; at += length) {
        if (at == size - 1 && bytes[at] == 0) /* XLA's buffer is one byte too long */
            found.total--;
        if ((bytes[at++] & WIRE_TYPE_MASK) != LENGTH_DELIMITED ||
            !read_varint(bytes, size, &at, &length) || length > size - at)
            break;
        if (memmem(bytes + at, smaller(length, NAME_REACH), HLO_PLANE, strlen(HLO_PLANE)))
            found.hlo += length;
    }
    return found;
}
