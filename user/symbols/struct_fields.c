/* The job can change its file at any moment, so libdw gets a bounded copy of the sections. */
#include "symbols/struct_fields.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "base/io.h"
#include "symbols/elf_copy.h"

#define MAX_SECTION_SIZE (4U << 20)
#define MAX_UNITS 16
#define MAX_ABBREVIATION_SIZE 128
#define MAX_ENTRIES 200000
#define MAX_OFFSET (1U << 24)
#define NOT_FOUND UINT32_MAX

static const char section_names[][24] = {"", ".debug_info", ".debug_abbrev", ".debug_str",
                                         ".debug_str_offsets"};

#define SECTION_COUNT G_N_ELEMENTS(section_names)

/* The sections follow. The last header is that of their names. */
struct copy_header {
    Elf64_Ehdr header;
    Elf64_Shdr sections[SECTION_COUNT + 1];
    char names[sizeof(section_names)];
};

struct search {
    const struct struct_field *fields;
    size_t count;
    size_t found;
    size_t entries;
};

/* A NUL ends each, in case a string has been cut. */
static Elf64_Shdr append_section(GByteArray *copy, const struct elf_file *file, size_t index)
{
    Elf64_Shdr section;
    guint start = copy->len;

    if (!elf_file_find_section(file, section_names[index], &section) ||
        section.sh_type != SHT_PROGBITS || section.sh_flags & SHF_COMPRESSED)
        return (Elf64_Shdr){0};

    guint size = (guint)MIN(section.sh_size, MAX_SECTION_SIZE);
    g_byte_array_set_size(copy, start + size + 1);
    memset(copy->data + start, 0, size + 1);
    read_at(elf_file_fd(file), copy->data + start, size, section.sh_offset);
    return (Elf64_Shdr){.sh_name = (Elf64_Word)(index * sizeof(*section_names)),
                        .sh_type = SHT_PROGBITS,
                        .sh_offset = start,
                        .sh_size = size + 1};
}

static GByteArray *copy_sections(const struct elf_file *file)
{
    struct copy_header head = {.header = elf_header_for_copy(SECTION_COUNT + 1)};
    GByteArray *copy = g_byte_array_set_size(g_byte_array_new(), sizeof(head));

    for (size_t i = 1; i < SECTION_COUNT; i++)
        head.sections[i] = append_section(copy, file, i);
    head.sections[SECTION_COUNT] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                                .sh_offset = offsetof(struct copy_header, names),
                                                .sh_size = sizeof(head.names)};
    memcpy(head.names, section_names, sizeof(head.names));
    memcpy(copy->data, &head, sizeof(head));
    return copy;
}

static bool may_go_on(struct search *search)
{
    return search->found < search->count && search->entries++ < MAX_ENTRIES;
}

static uint32_t offset_of(Dwarf_Die *member, uint64_t wanted_size)
{
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    Dwarf_Word size;
    Dwarf_Die type;

    return dwarf_formudata(dwarf_attr(member, DW_AT_data_member_location, &attribute), &offset) ==
                       0 &&
                   dwarf_formref_die(dwarf_attr(member, DW_AT_type, &attribute), &type) &&
                   dwarf_aggregate_size(&type, &size) == 0 && size == wanted_size &&
                   offset < MAX_OFFSET
               ? (uint32_t)offset
               : NOT_FOUND;
}

static bool is_wanted(const struct struct_field *field, const char *type)
{
    return *field->offset == NOT_FOUND && g_strcmp0(type, field->type) == 0;
}

static void search_struct(struct search *search, Dwarf_Die *type, const char *name)
{
    Dwarf_Die member;

    for (int status = dwarf_child(type, &member); status == 0 && may_go_on(search);
         status = dwarf_siblingof(&member, &member)) {
        const char *own = dwarf_tag(&member) == DW_TAG_member ? dwarf_diename(&member) : NULL;

        for (size_t i = 0; i < search->count; i++) {
            const struct struct_field *field = &search->fields[i];

            if (is_wanted(field, name) && g_strcmp0(own, field->name) == 0) {
                *field->offset = offset_of(&member, field->size);
                search->found += *field->offset != NOT_FOUND;
            }
        }
    }
}

/* An entry of one byte can have any number of attributes that take none, and libdw visits each. */
static bool has_short_abbreviations(struct search *search, Dwarf_Die *unit)
{
    size_t size = 0;

    for (Dwarf_Off offset = 0; size <= MAX_ABBREVIATION_SIZE && may_go_on(search); offset += size) {
        Dwarf_Abbrev *next = dwarf_getabbrev(unit, offset, &size);

        if (!next || next == DWARF_END_ABBREV)
            return next;
    }
    return false;
}

static void search_unit(struct search *search, Dwarf_Die *unit)
{
    Dwarf_Die entry;

    for (int status = dwarf_child(unit, &entry); status == 0 && may_go_on(search);
         status = dwarf_siblingof(&entry, &entry)) {
        const char *name =
            dwarf_tag(&entry) == DW_TAG_structure_type ? dwarf_diename(&entry) : NULL;
        bool has_wanted = false;

        for (size_t i = 0; i < search->count; i++)
            has_wanted |= is_wanted(&search->fields[i], name);
        if (has_wanted)
            search_struct(search, &entry, name);
    }
}

bool struct_fields_find(const struct elf_file *file, const struct struct_field *fields,
                        size_t count, GError **error)
{
    g_autoptr(GByteArray) copy = copy_sections(file);
    struct search search = {.fields = fields, .count = count};
    Dwarf_CU *unit = NULL;
    Dwarf_Die root;

    for (size_t i = 0; i < count; i++)
        *fields[i].offset = NOT_FOUND;
    elf_version(EV_CURRENT);

    Elf *elf = elf_memory((char *)copy->data, copy->len);
    Dwarf *dwarf = elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
    bool has_dwarf = dwarf;

    for (int i = 0; dwarf && i < MAX_UNITS && may_go_on(&search); i++) {
        if (dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL) != 0 || !root.addr ||
            !has_short_abbreviations(&search, &root))
            break;
        search_unit(&search, &root);
    }
    dwarf_end(dwarf);
    elf_end(elf);
    if (!has_dwarf)
        return fail(error, "it has no debugging information, or that is compressed");
    for (size_t i = 0; i < count; i++)
        if (*fields[i].offset == NOT_FOUND)
            return fail(error, "its struct %s has no %s of %u bytes", fields[i].type,
                        fields[i].name, (unsigned)fields[i].size);
    return true;
}
