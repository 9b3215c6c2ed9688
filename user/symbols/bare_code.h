/* Generated code that has no unwind table, and may have no name either: XLA does not announce the
 * kernels that it loads from the persistent cache.
 *
 * Such a function keeps a frame pointer, so its prologue says where it saves registers. Only
 * x86-64's prologues are understood. A rule from here is a guess until it has led to a thread's
 * first frame. */
#pragma once

#include "base/memory.h"
#include "symbols/image.h"

struct bare_code;

struct bare_code *bare_code_new(void);
void bare_code_free(struct bare_code *code);

/* Call this when code may have been freed. Returns whether any function was known. */
bool bare_code_clear(struct bare_code *code);

/* NULL if no prologue comes before that address. The result lasts until the next call. */
const struct place *bare_code_place(struct bare_code *code, struct memory *memory,
                                    uint64_t address);

/* The function whose prologue is at that very address, or NULL. */
struct function *bare_code_function_at(struct bare_code *code, struct memory *memory,
                                       uint64_t address);

/* Makes `function` one of XLA's kernels, if it is from here and has no name yet. */
void bare_code_name(struct bare_code *code, struct function *function, const char *name);

/* Stands for a function that has no prologue, so that its place is unknown. `owner` is the address
 * of the object that calls it. NULL if there are too many. */
struct function *bare_code_function_of(struct bare_code *code, uint64_t owner);
