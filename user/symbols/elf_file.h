/* The symbols and code of an ELF file that a job has mapped.
 *
 * The file is read in pieces and never mapped: jaxlib's symbol names alone take about 100 MB, and
 * the job could truncate a mapped file under us. Addresses are the file's own virtual addresses. */
#pragma once

#include <elf.h>
#include <stdint.h>

#include "base/error.h"

struct elf_file;

struct elf_symbol {
    uint64_t address;
    uint64_t size;
    unsigned char type; /* STT_FUNC, STT_OBJECT, STT_GNU_IFUNC or STT_TLS */
};

/* `name` lasts only for the call. */
typedef void elf_symbol_visitor(void *context, const char *name, const struct elf_symbol *symbol);

/* Takes over `fd`, also on failure. */
struct elf_file *elf_file_open(int fd, GError **error);
void elf_file_close(struct elf_file *file);

typedef struct elf_file ElfFile;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ElfFile, elf_file_close)

int elf_file_fd(const struct elf_file *file);

/* True if only the exported symbols are left. */
bool elf_file_is_stripped(const struct elf_file *file);

/* Of the table, with those that are not visited. */
size_t elf_file_symbol_count(const struct elf_file *file);

/* Visits each defined function and variable, in no useful order. */
void elf_file_visit_symbols(const struct elf_file *file, elf_symbol_visitor *visit, void *context);

/* The same without reading the names, which is much faster. elf_file_read_name() turns `name` into
 * a string for the caller to g_free(), or NULL. */
typedef void elf_table_visitor(void *context, uint32_t name, const struct elf_symbol *symbol);
void elf_file_visit_table(const struct elf_file *file, elf_table_visitor *visit, void *context);
char *elf_file_read_name(const struct elf_file *file, uint32_t name);

/* Where the loader stores the file's number among those that have thread-local variables; or 0. */
uint64_t elf_file_tls_module_slot(const struct elf_file *file);

/* In hexadecimal, or "". */
const char *elf_file_build_id(const struct elf_file *file);

#define UNWIND_SECTION_COUNT 2
extern const char *const unwind_section_names[UNWIND_SECTION_COUNT];

/* The headers of those, as they were when the file was opened. One that is missing is all zeros. */
const Elf64_Shdr *elf_file_unwind_sections(const struct elf_file *file);

/* Reads the header of the section of that name afresh, so its size has not been checked. */
bool elf_file_find_section(const struct elf_file *file, const char *name, Elf64_Shdr *section);

/* Reads loaded bytes that lie in one segment. */
bool elf_file_read(const struct elf_file *file, uint64_t address, void *data, size_t size);

/* The file offset of an address in an executable segment. */
bool elf_file_code_offset(const struct elf_file *file, uint64_t address, uint64_t *offset);

/* What a process added to the file's addresses, given that it maps code from `offset` at `start`.
 */
bool elf_file_bias(const struct elf_file *file, uint64_t start, uint64_t offset, uint64_t *bias);

/* Whether these addresses lie in no segment. */
bool elf_file_is_padding(const struct elf_file *file, uint64_t address, size_t size);
