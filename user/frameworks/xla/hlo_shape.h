/* Reads an xla::Shape, and prints it as XLA does, without its layout: "f32[512,128]". */
#pragma once

#include <glib.h>

#include "base/memory.h"

struct hlo_shape {
    const char *text; /* "" if it is unknown */
    double elements;  /* of all its arrays */
    double bytes;
    uint8_t rank;
    uint32_t leading[4]; /* its first dimensions */
};

/* Fails unless there is a shape at that address. Its text goes into `strings`, or nowhere if that
 * is NULL. */
bool hlo_shape_read(struct memory *memory, uint64_t address, GStringChunk *strings,
                    struct hlo_shape *shape);

/* "f32" for XLA's number of that type, with its size; or NULL. */
const char *hlo_element_type(uint64_t type, unsigned *bits);
