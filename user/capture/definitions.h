/* Writes each frame, stack, op and notice into the capture once, and gives its id after that. */
#pragma once

#include "capture/output.h"
#include "symbols/image.h"

struct definitions;

struct definitions *definitions_new(struct record_output *output);
void definitions_free(struct definitions *definitions);

/* Writes any other record. Definitions take the time of the last one. */
void definitions_write(struct definitions *definitions, const struct record *record);

/* `name` is "" if it is unknown. */
uint32_t define_frame(struct definitions *definitions, enum frame_kind kind, const char *name,
                      const char *file, uint32_t line);

/* A frame of the stack that an op was traced under. It names its caller's frame, or 0, since an op
 * outlives the ids of stacks. */
uint32_t define_traced_frame(struct definitions *definitions, enum frame_kind kind,
                             const char *name, const char *file, uint32_t line, uint32_t caller);

/* `function` may be NULL. */
uint32_t define_native_frame(struct definitions *definitions, struct function *function);

/* `frames` has the innermost first. No frames give 0. */
uint32_t define_stack(struct definitions *definitions, const uint32_t *frames, size_t count);

/* One frame more. An id that the caller has kept will not do for a flight recorder. */
uint32_t define_callee(struct definitions *definitions, uint32_t parent, uint32_t frame);

/* These fill in the record's id and time. The first makes a new id each time, and the second adds
 * to the latest op. */
uint32_t define_op(struct definitions *definitions, struct record op);
void define_op_member(struct definitions *definitions, struct record member);

/* These also print it. See notice_new(). */
void definitions_write_notice(struct definitions *definitions, const struct record *notice);
void define_notice(struct definitions *definitions, const char *shape, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
