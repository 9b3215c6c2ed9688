/* Where a library's structs have their fields, by its own DWARF. */
#pragma once

#include "symbols/elf_file.h"

struct struct_field {
    const char *type; /* a struct at the top level */
    const char *name;
    uint64_t size; /* that the field must have */
    uint32_t *offset;
};

/* Finds all, or says which it did not. Only the first few megabytes of units are read. */
bool struct_fields_find(const struct elf_file *file, const struct struct_field *fields,
                        size_t count, GError **error);
