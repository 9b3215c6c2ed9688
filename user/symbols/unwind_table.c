#include "symbols/unwind_table.h"

#include <string.h>

#include "base/io.h"
#include "symbols/elf_copy.h"

#define ROWS_PER_READ 256
#define MAX_PIVOTS 2048
#define USUAL_ENTRY_SIZE 256

enum {
    TABLE_SECTION, /* among a file's unwind sections */
    INDEX_SECTION
};

/* The start of .eh_frame_hdr, with the encodings that every linker writes. Sorted rows follow. */
struct index_header {
    uint8_t encodings[4];
    int32_t table;
    uint32_t count;
};

static const uint8_t usual_encodings[] = {1, 0x1b, 0x03, 0x3b};

/* Both are from the index's own address. */
struct index_row {
    int32_t function;
    int32_t entry;
};

/* How a function's entry (an FDE) begins, and the common entry (a CIE) that it refers to. */
struct entry_header {
    uint32_t length; /* of what follows this field */
    uint32_t common; /* how far before this field that is */
};

struct unwind_table {
    const struct elf_file *file;
    size_t rows; /* 0 if it has no index that can be used */
    size_t pivot_count;
    int32_t pivots[]; /* the functions that a binary search meets first, as a heap; 0 until read */
};

struct elf_wrapper {
    Elf64_Ehdr header;
    Elf64_Shdr sections[3];
    char names[16];
};

static struct elf_wrapper wrap(const struct unwind_entries *entries)
{
    return (struct elf_wrapper){
        .header = elf_header_for_copy(3),
        .sections = {[1] = {.sh_name = 1,
                            .sh_type = SHT_PROGBITS,
                            .sh_addr = entries->address,
                            .sh_offset = sizeof(struct elf_wrapper),
                            .sh_size = entries->size},
                     [2] = {.sh_type = SHT_STRTAB,
                            .sh_offset = offsetof(struct elf_wrapper, names),
                            .sh_size = sizeof(((struct elf_wrapper *)0)->names)}},
        .names = "\0.eh_frame"};
}

struct unwind_rule unwind_entries_rule(const struct unwind_entries *entries, uint64_t address)
{
    if (entries->size == 0)
        return (struct unwind_rule){0};

    struct elf_wrapper wrapper = wrap(entries);
    g_autofree char *bytes = g_malloc(sizeof(wrapper) + entries->size);

    memcpy(mempcpy(bytes, &wrapper, sizeof(wrapper)), entries->bytes, entries->size);
    elf_version(EV_CURRENT);

    Elf *elf = elf_memory(bytes, sizeof(wrapper) + entries->size);
    Dwarf_CFI *cfi = elf ? dwarf_getcfi_elf(elf) : NULL;
    struct unwind_rule rule = cfi_rule(cfi, address);

    g_clear_pointer(&cfi, dwarf_cfi_end);
    elf_end(elf);
    return rule;
}

static bool read_section(const struct elf_file *file, size_t section, uint64_t offset, void *data,
                         size_t size)
{
    const Elf64_Shdr *header = &elf_file_unwind_sections(file)[section];

    return offset <= header->sh_size && size <= header->sh_size - offset &&
           read_at(elf_file_fd(file), data, size, header->sh_offset + offset) == (ssize_t)size;
}

static bool read_rows(const struct elf_file *file, size_t first, struct index_row *rows,
                      size_t count)
{
    return read_section(file, INDEX_SECTION, sizeof(struct index_header) + first * sizeof(*rows),
                        rows, count * sizeof(*rows));
}

struct unwind_table *unwind_table_open(const struct elf_file *file)
{
    struct index_header header;
    bool has_index = read_section(file, INDEX_SECTION, 0, &header, sizeof(header)) &&
                     memcmp(header.encodings, usual_encodings, sizeof(usual_encodings)) == 0;
    size_t rows = has_index ? header.count : 0;
    size_t pivot_count = MIN(2 * rows / ROWS_PER_READ, MAX_PIVOTS);
    struct unwind_table *table = g_malloc0(sizeof(*table) + pivot_count * sizeof(*table->pivots));

    *table = (struct unwind_table){.file = file, .rows = rows, .pivot_count = pivot_count};
    return table;
}

void unwind_table_close(struct unwind_table *table)
{
    g_free(table);
}

static int32_t read_pivot(struct unwind_table *table, size_t node, size_t row)
{
    struct index_row found = {.function = node < table->pivot_count ? table->pivots[node] : 0};

    if (!found.function && read_rows(table->file, row, &found, 1) && node < table->pivot_count)
        table->pivots[node] = found.function;
    return found.function;
}

static uint64_t address_in_row(const struct elf_file *file, int32_t distance)
{
    return elf_file_unwind_sections(file)[INDEX_SECTION].sh_addr + (uint64_t)(int64_t)distance;
}

/* A binary search for the last function that begins at the address or before it. Returns how many
 * rows there are up to and with `*found`. */
static size_t search_index(struct unwind_table *table, uint64_t address, struct index_row *found)
{
    const struct elf_file *file = table->file;
    struct index_row rows[ROWS_PER_READ];
    size_t count = table->rows;
    size_t first = 0;

    for (size_t node = 1; count > ROWS_PER_READ;) {
        size_t half = count / 2;
        bool is_later = address_in_row(file, read_pivot(table, node, first + half)) <= address;

        first += is_later ? half : 0;
        count = is_later ? count - half : half;
        node = 2 * node + is_later;
    }
    if (!read_rows(file, first, rows, count))
        return 0;
    while (count > 0 && address_in_row(file, rows[count - 1].function) > address)
        count--;
    if (count == 0)
        return 0;
    *found = rows[count - 1];
    return first + count;
}

/* The entry at that offset of the table, mostly with one read. */
static bool read_entry(const struct elf_file *file, uint64_t offset, GByteArray *out)
{
    uint64_t end = elf_file_unwind_sections(file)[TABLE_SECTION].sh_size;
    guint first = (guint)MIN(end - MIN(offset, end), USUAL_ENTRY_SIZE);
    struct entry_header header;

    if (first < sizeof(header) ||
        !read_section(file, TABLE_SECTION, offset, g_byte_array_set_size(out, first)->data, first))
        return false;
    memcpy(&header, out->data, sizeof(header));
    if (header.length < sizeof(header.common) || header.length > MAX_UNWIND_BYTES)
        return false;
    g_byte_array_set_size(out, (guint)sizeof(header.length) + header.length);
    return out->len <= first ||
           read_section(file, TABLE_SECTION, offset + first, out->data + first, out->len - first);
}

/* The common entry is put right before the function's. That one keeps its own address, since it
 * gives the function's relative to itself. */
static struct unwind_rule rule_from_entry(const struct elf_file *file, uint64_t entry,
                                          uint64_t address)
{
    uint64_t offset = entry - elf_file_unwind_sections(file)[TABLE_SECTION].sh_addr;
    uint64_t link = offsetof(struct entry_header, common);
    g_autoptr(GByteArray) own = g_byte_array_sized_new(USUAL_ENTRY_SIZE);
    g_autoptr(GByteArray) both = g_byte_array_sized_new(USUAL_ENTRY_SIZE);

    if (!read_entry(file, offset, own))
        return (struct unwind_rule){0};

    struct entry_header *header = (struct entry_header *)own->data;
    if (!read_entry(file, offset + link - header->common, both))
        return (struct unwind_rule){0};

    uint64_t start = entry - both->len;
    header->common = (uint32_t)(both->len + link);
    g_byte_array_append(both, own->data, own->len);
    return unwind_entries_rule(
        &(struct unwind_entries){.address = start, .bytes = both->data, .size = both->len},
        address);
}

static struct unwind_rule rule_without_index(const struct elf_file *file, uint64_t address)
{
    const Elf64_Shdr *table = &elf_file_unwind_sections(file)[TABLE_SECTION];
    size_t size = MIN(table->sh_size, MAX_UNWIND_BYTES);
    g_autofree uint8_t *bytes = g_malloc(size);

    if (!read_section(file, TABLE_SECTION, 0, bytes, size))
        return (struct unwind_rule){0};
    return unwind_entries_rule(
        &(struct unwind_entries){.address = table->sh_addr, .bytes = bytes, .size = size}, address);
}

struct unwind_rule unwind_table_rule(struct unwind_table *table, uint64_t address)
{
    struct index_row row;

    if (table->rows == 0)
        return rule_without_index(table->file, address);
    return search_index(table, address, &row)
               ? rule_from_entry(table->file, address_in_row(table->file, row.entry), address)
               : (struct unwind_rule){0};
}

uint64_t unwind_table_function_size(struct unwind_table *table, uint64_t address)
{
    struct index_row row;
    struct index_row next;
    size_t after = search_index(table, address, &row);

    return after && after < table->rows && address_in_row(table->file, row.function) == address &&
                   read_rows(table->file, after, &next, 1) && next.function > row.function
               ? (uint64_t)((int64_t)next.function - row.function)
               : 0;
}
