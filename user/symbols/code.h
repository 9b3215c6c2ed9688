/* A function's machine code, decoded into what probe placement needs to know. */
#pragma once

#include "symbols/decoder.h"
#include "symbols/elf_file.h"

/* Fails unless every byte belongs to a known instruction and every jump inside the function lands
 * on one: a probe in the middle of an instruction would corrupt the job. Free with g_free(). */
struct code *code_decode(const struct decoder *decoder, const uint8_t *bytes, size_t size,
                         uint64_t address, GError **error);
struct code *code_read(const struct elf_file *file, const struct elf_symbol *function,
                       GError **error);

/* A register that calls preserve, and that holds what `argument` holds at the call at `index`; or
 * -1. */
int code_argument_home(const struct code *code, size_t index, int argument);

/* Where, from its frame pointer, the function's prologue stores the register `argument`; or 0. */
int32_t code_argument_spill(const struct code *code, int argument);

bool code_is_jumped_to(const struct code *code, uint64_t address);

/* The first member beyond offset 0 that the function loads, or 0. This reads an offset off an
 * accessor. */
int32_t code_first_field(const struct code *code);
