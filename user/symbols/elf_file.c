#include "symbols/elf_file.h"

#include <string.h>

#include "base/io.h"
#include "machine.h"

#define MAX_SEGMENTS 32
#define MAX_SECTIONS 4096
#define MAX_SYMBOLS (4U << 20)
#define MAX_NAMES_SIZE (1U << 30)
#define MAX_NAME_SIZE (64U << 10)
#define NAME_WINDOW_BITS 20 /* names are read 1 MiB at a time */
#define SYMBOLS_PER_READ 8192
#define MAX_BUILD_ID_SIZE 32
#define NAME_READ_SIZE 4096

const char *const unwind_section_names[] = {".eh_frame", ".eh_frame_hdr"};

struct elf_file {
    int fd;
    Elf64_Phdr segments[MAX_SEGMENTS];
    size_t segment_count;
    Elf64_Ehdr header;
    Elf64_Shdr symbols; /* .symtab, or else .dynsym */
    Elf64_Shdr names;
    Elf64_Shdr relocations; /* the first such section, which is not the PLT's */
    Elf64_Shdr unwind[UNWIND_SECTION_COUNT];
    char build_id[2 * MAX_BUILD_ID_SIZE + 1];
};

static void read_segments(struct elf_file *file, const Elf64_Ehdr *header)
{
    g_autofree Elf64_Phdr *segments = g_new(Elf64_Phdr, header->e_phnum);
    ssize_t size =
        read_at(file->fd, segments, header->e_phnum * sizeof(*segments), header->e_phoff);

    for (ssize_t i = 0; i < size / (ssize_t)sizeof(*segments) && file->segment_count < MAX_SEGMENTS;
         i++)
        if (segments[i].p_type == PT_LOAD)
            file->segments[file->segment_count++] = segments[i];
}

/* Linkers give the note a section of its own. */
static void read_build_id(struct elf_file *file, const Elf64_Shdr *section)
{
    struct {
        Elf64_Nhdr header;
        char owner[4];
        uint8_t id[MAX_BUILD_ID_SIZE];
    } note;

    if (read_at(file->fd, &note, sizeof(note), section->sh_offset) != sizeof(note) ||
        note.header.n_type != NT_GNU_BUILD_ID || note.header.n_descsz > sizeof(note.id) ||
        memcmp(note.owner, "GNU", 4) != 0)
        return;
    for (size_t i = 0; i < note.header.n_descsz; i++)
        g_snprintf(file->build_id + 2 * i, 3, "%02x", note.id[i]);
}

static void note_unwind_section(struct elf_file *file, const Elf64_Shdr *section,
                                const Elf64_Shdr *names)
{
    char name[sizeof(".eh_frame_hdr")] = "";

    read_at(file->fd, name, sizeof(name), names->sh_offset + section->sh_name);
    for (size_t i = 0; i < UNWIND_SECTION_COUNT; i++)
        if (strncmp(name, unwind_section_names[i], sizeof(name)) == 0)
            file->unwind[i] = *section;
}

static void read_sections(struct elf_file *file, const Elf64_Ehdr *header)
{
    g_autofree Elf64_Shdr *sections = g_new(Elf64_Shdr, header->e_shnum);
    ssize_t size =
        read_at(file->fd, sections, header->e_shnum * sizeof(*sections), header->e_shoff);
    size_t count = (size_t)MAX(size, 0) / sizeof(*sections);

    for (size_t i = 0; i < count; i++) {
        const Elf64_Shdr *section = &sections[i];

        if (section->sh_type == SHT_RELA && !file->relocations.sh_type)
            file->relocations = *section;
        if (section->sh_type == SHT_NOTE)
            read_build_id(file, section);
        if (header->e_shstrndx < count && section->sh_type != SHT_NOBITS)
            note_unwind_section(file, section, &sections[header->e_shstrndx]);
        if ((section->sh_type == SHT_SYMTAB || section->sh_type == SHT_DYNSYM) &&
            file->symbols.sh_type != SHT_SYMTAB && section->sh_link < count) {
            file->symbols = *section;
            file->names = sections[section->sh_link];
        }
    }
}

/* The job can rewrite the file at any moment, so each size is read once, and checked after that.
 * libelf would read it again. */
static bool read_headers(struct elf_file *file, GError **error)
{
    Elf64_Ehdr header;

    if (read_at(file->fd, &header, sizeof(header), 0) != sizeof(header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_machine != MACHINE_ELF)
        return fail(error, "it is not an " MACHINE_NAME " ELF file");
    if (header.e_shnum > MAX_SECTIONS || (header.e_shnum == 0 && header.e_shoff != 0) ||
        header.e_phnum > MAX_SECTIONS)
        return fail(error, "it has more than %d sections or segments", MAX_SECTIONS);

    file->header = header;
    read_segments(file, &header);
    read_sections(file, &header);
    if (file->symbols.sh_size / sizeof(Elf64_Sym) > MAX_SYMBOLS ||
        file->names.sh_size > MAX_NAMES_SIZE)
        return fail(error, "its symbol table is past the limit of %u symbols or 1 GiB of names",
                    MAX_SYMBOLS);
    return true;
}

struct elf_file *elf_file_open(int fd, GError **error)
{
    g_autoptr(ElfFile) file = g_new0(struct elf_file, 1);

    file->fd = fd;
    return read_headers(file, error) ? g_steal_pointer(&file) : NULL;
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    close(file->fd);
    g_free(file);
}

static bool read_section_header(const struct elf_file *file, size_t index, Elf64_Shdr *section)
{
    return index < file->header.e_shnum &&
           read_at(file->fd, section, sizeof(*section),
                   file->header.e_shoff + index * sizeof(*section)) == sizeof(*section);
}

bool elf_file_find_section(const struct elf_file *file, const char *name, Elf64_Shdr *section)
{
    size_t size = strlen(name) + 1;
    g_autofree char *found = g_malloc(size);
    Elf64_Shdr names;

    if (!read_section_header(file, file->header.e_shstrndx, &names))
        return false;
    for (size_t i = 0; read_section_header(file, i, section); i++)
        if (read_at(file->fd, found, size, names.sh_offset + section->sh_name) == (ssize_t)size &&
            memcmp(found, name, size) == 0)
            return true;
    return false;
}

int elf_file_fd(const struct elf_file *file)
{
    return file->fd;
}

bool elf_file_is_stripped(const struct elf_file *file)
{
    return file->symbols.sh_type != SHT_SYMTAB;
}

size_t elf_file_symbol_count(const struct elf_file *file)
{
    return file->symbols.sh_size / sizeof(Elf64_Sym);
}

static bool is_wanted(const struct elf_file *file, const Elf64_Sym *symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);

    return (type == STT_FUNC || type == STT_OBJECT || type == STT_GNU_IFUNC || type == STT_TLS) &&
           symbol->st_shndx != SHN_UNDEF && symbol->st_name < file->names.sh_size;
}

void elf_file_visit_table(const struct elf_file *file, elf_table_visitor *visit, void *context)
{
    g_autofree Elf64_Sym *batch = g_new(Elf64_Sym, SYMBOLS_PER_READ);
    size_t total = elf_file_symbol_count(file);

    for (size_t first = 0; first < total; first += SYMBOLS_PER_READ) {
        ssize_t size =
            read_at(file->fd, batch, MIN(total - first, SYMBOLS_PER_READ) * sizeof(*batch),
                    file->symbols.sh_offset + first * sizeof(*batch));

        for (ssize_t i = 0; i < size / (ssize_t)sizeof(*batch); i++)
            if (is_wanted(file, &batch[i]))
                visit(context, batch[i].st_name,
                      &(struct elf_symbol){batch[i].st_value, batch[i].st_size,
                                           ELF64_ST_TYPE(batch[i].st_info)});
    }
}

char *elf_file_read_name(const struct elf_file *file, uint32_t name)
{
    char text[NAME_READ_SIZE];
    ssize_t size = read_at(file->fd, text, sizeof(text), file->names.sh_offset + name);

    return size > 0 && text[0] ? g_strndup(text, strnlen(text, (size_t)size)) : NULL;
}

/* Linkers put the relative relocations, which are nearly all, first. */
uint64_t elf_file_tls_module_slot(const struct elf_file *file)
{
    g_autofree Elf64_Rela *batch = g_new(Elf64_Rela, SYMBOLS_PER_READ);
    size_t end = MIN(file->relocations.sh_size / sizeof(*batch), MAX_SYMBOLS);

    for (size_t count; (count = MIN(end, SYMBOLS_PER_READ)) > 0; end -= count) {
        ssize_t size = read_at(file->fd, batch, count * sizeof(*batch),
                               file->relocations.sh_offset + (end - count) * sizeof(*batch));

        for (ssize_t i = 0; i < size / (ssize_t)sizeof(*batch); i++)
            if (batch[i].r_info == ELF64_R_INFO(0, MACHINE_TLS_MODULE))
                return batch[i].r_offset;
    }
    return 0;
}

const char *elf_file_build_id(const struct elf_file *file)
{
    return file->build_id;
}

const Elf64_Shdr *elf_file_unwind_sections(const struct elf_file *file)
{
    return file->unwind;
}

struct named_symbol {
    struct elf_symbol symbol;
    uint32_t name;
};

struct name_walk {
    const struct elf_file *file;
    elf_symbol_visitor *visit;
    void *context;
    GArray **left;   /* for each window of the name table, the symbols that came out of turn */
    size_t window;   /* the one that `names` has */
    size_t size;     /* of that, with what its last name may take of the next */
    bool is_orderly; /* none of its names can be too long */
    char names[(1U << NAME_WINDOW_BITS) + MAX_NAME_SIZE + 1];
};

static void read_window(struct name_walk *walk, size_t window)
{
    ssize_t size = read_at(walk->file->fd, walk->names, sizeof(walk->names) - 1,
                           walk->file->names.sh_offset + (window << NAME_WINDOW_BITS));

    walk->window = window;
    walk->size = (size_t)MAX(size, 0);
    walk->names[walk->size] = '\0';
    walk->is_orderly = true;
    for (size_t at = 0; at < walk->size; at += MAX_NAME_SIZE / 2)
        walk->is_orderly &= strnlen(walk->names + at, MAX_NAME_SIZE / 2) < MAX_NAME_SIZE / 2;
}

/* Linkers mostly write the names in the order of the symbols, so the window moves along with them.
 */
static void visit_or_leave(void *context, uint32_t name, const struct elf_symbol *symbol)
{
    struct name_walk *walk = context;
    size_t window = name >> NAME_WINDOW_BITS;
    size_t at = name % (1U << NAME_WINDOW_BITS);

    if (window == walk->window + 1)
        read_window(walk, window);
    if (window != walk->window) {
        if (!walk->left[window])
            walk->left[window] = g_array_new(false, false, sizeof(struct named_symbol));
        g_array_append_vals(walk->left[window], &(struct named_symbol){*symbol, name}, 1);
    } else if (at < walk->size &&
               (walk->is_orderly || strnlen(walk->names + at, MAX_NAME_SIZE) < MAX_NAME_SIZE)) {
        walk->visit(walk->context, walk->names + at, symbol);
    }
}

void elf_file_visit_symbols(const struct elf_file *file, elf_symbol_visitor *visit, void *context)
{
    size_t window_count = (file->names.sh_size >> NAME_WINDOW_BITS) + 1;
    g_autofree GArray **left = g_new0(GArray *, window_count);
    g_autofree struct name_walk *walk = g_new0(struct name_walk, 1);

    walk->file = file;
    walk->visit = visit;
    walk->context = context;
    walk->left = left;
    read_window(walk, 0);
    elf_file_visit_table(file, visit_or_leave, walk);
    for (size_t window = 0; window < window_count; window++) {
        g_autoptr(GArray) symbols = left[window];

        if (symbols)
            read_window(walk, window);
        for (size_t i = 0; symbols && i < symbols->len; i++) {
            const struct named_symbol *entry = &g_array_index(symbols, struct named_symbol, i);

            visit_or_leave(walk, entry->name, &entry->symbol);
        }
    }
}

static const Elf64_Phdr *segment_of(const struct elf_file *file, uint64_t address, size_t size)
{
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];

        if (address >= segment->p_vaddr && size <= segment->p_filesz &&
            address - segment->p_vaddr <= segment->p_filesz - size)
            return segment;
    }
    return NULL;
}

bool elf_file_read(const struct elf_file *file, uint64_t address, void *data, size_t size)
{
    const Elf64_Phdr *segment = segment_of(file, address, size);

    return segment && read_at(file->fd, data, size,
                              address - segment->p_vaddr + segment->p_offset) == (ssize_t)size;
}

bool elf_file_code_offset(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
    const Elf64_Phdr *segment = segment_of(file, address, 1);

    if (!segment || !(segment->p_flags & PF_X))
        return false;
    *offset = address - segment->p_vaddr + segment->p_offset;
    return true;
}

bool elf_file_bias(const struct elf_file *file, uint64_t start, uint64_t offset, uint64_t *bias)
{
    uint64_t page_size = (uint64_t)getpagesize();

    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];

        if ((segment->p_flags & PF_X) && offset >= segment->p_offset / page_size * page_size &&
            offset < segment->p_offset + segment->p_filesz) {
            *bias = start - offset + segment->p_offset - segment->p_vaddr;
            return true;
        }
    }
    return false;
}

bool elf_file_is_padding(const struct elf_file *file, uint64_t address, size_t size)
{
    for (size_t i = 0; i < file->segment_count; i++)
        if (address < file->segments[i].p_vaddr + file->segments[i].p_memsz &&
            address + size > file->segments[i].p_vaddr)
            return false;
    return file->segment_count < MAX_SEGMENTS;
}
