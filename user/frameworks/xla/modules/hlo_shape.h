/* Reads an xla::Shape, and prints it as XLA does, without its layout: "f32[512,128]". */
#pragma once

#include <glib.h>

#include "base/memory.h"
#include "hlo/instruction.h"

/* Fails unless there is a shape at that address. Its text goes into `strings`, or nowhere if that
 * is NULL. */
bool hlo_shape_read(struct memory *memory, uint64_t address, GStringChunk *strings,
                    struct hlo_shape *shape);

/* The address of one of a tuple's shapes, or 0. */
uint64_t hlo_shape_element(struct memory *memory, uint64_t tuple, uint64_t index);
