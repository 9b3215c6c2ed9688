/* Sends the job's calls of a library's functions to other functions. No code is changed.
 *
 * The library's dynamic symbols are changed, for the loader's and dlsym()'s later answers. Then the
 * answers that they have already given are changed where the callers keep them: in a global offset
 * table, or in a table of the caller's own, as XLA has. */
#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include <sys/mman.h>

#include "helper.h"

#define PAGE 4096U

struct search {
    const struct redirection *list;
    size_t count;
    uintptr_t *symbol_value; /* while the symbols are changed */
    bool has_failed;
};

static const ElfW(Phdr) *
    find_segment(const struct dl_phdr_info *object, uint32_t type, uintptr_t address)
{
    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        if (segment->p_type == type &&
            (!address || address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz))
            return segment;
    return NULL;
}

/* After relocation, the loader protects the pages of PT_GNU_RELRO, except a last partial one. */
static int protection_at(const struct dl_phdr_info *object, uintptr_t address)
{
    uint32_t flags = find_segment(object, PT_LOAD, address)->p_flags;

    if (find_segment(object, PT_GNU_RELRO, address | (PAGE - 1)))
        return PROT_READ;
    return PROT_READ | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);
}

static bool replace_word(const struct dl_phdr_info *object, uintptr_t *word, uintptr_t from,
                         uintptr_t to)
{
    int protection = protection_at(object, (uintptr_t)word);
    void *page = (char *)word - (uintptr_t)word % PAGE;
    bool is_protected = !(protection & PROT_WRITE);

    if (is_protected && mprotect(page, PAGE, protection | PROT_WRITE) != 0)
        return false;
    __atomic_compare_exchange_n(word, &from, to, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    if (is_protected)
        mprotect(page, PAGE, protection);
    return true;
}

static int change_symbol(struct dl_phdr_info *object, size_t size, void *data)
{
    struct search *search = data;

    return find_segment(object, PT_LOAD, (uintptr_t)search->symbol_value) &&
           replace_word(object, search->symbol_value,
                        (uintptr_t)search->list->from - object->dlpi_addr,
                        (uintptr_t)search->list->to - object->dlpi_addr);
}

static bool redirect_symbol(const struct redirection *one)
{
    Dl_info found;
    ElfW(Sym) *symbol = NULL;

    return dladdr1(one->from, &found, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
           dl_iterate_phdr(change_symbol,
                           &(struct search){.list = one, .symbol_value = &symbol->st_value});
}

static bool links_to_cupti(const struct dl_phdr_info *object)
{
    const ElfW(Phdr) *dynamic = find_segment(object, PT_DYNAMIC, 0);
    uintptr_t names = 0;
    size_t size = 0;

    for (const ElfW(Dyn) *entry = dynamic ? (void *)(object->dlpi_addr + dynamic->p_vaddr) : NULL;
         entry && entry->d_tag != DT_NULL; entry++) {
        names = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : names;
        size = entry->d_tag == DT_STRSZ ? entry->d_un.d_val : size;
    }
    if (!names)
        return false;
    if (!find_segment(object, PT_LOAD, names)) /* the loader relocates only a writable section */
        names += object->dlpi_addr;
    return memmem((void *)names, size, "cupti", strlen("cupti"));
}

/* JAX's libraries look CUPTI's functions up by themselves. CUPTI's own pointers have to stay. */
static bool is_a_caller(const struct dl_phdr_info *object)
{
    return !strstr(object->dlpi_name, "/libcupti.so") &&
           !find_segment(object, PT_LOAD, (uintptr_t)is_a_caller) &&
           (strstr(object->dlpi_name, "/xla_cuda_plugin.so") ||
            strstr(object->dlpi_name, "/jax_cuda") || links_to_cupti(object));
}

static void change_segment(const struct dl_phdr_info *object, const ElfW(Phdr) * segment,
                           struct search *search)
{
    uintptr_t begin = object->dlpi_addr + segment->p_vaddr;
    uintptr_t *end = (uintptr_t *)((begin + segment->p_memsz) & ~(uintptr_t)7);

    for (uintptr_t *word = (uintptr_t *)((begin + 7) & ~(uintptr_t)7); word < end; word++)
        for (size_t i = 0; *word && i < search->count; i++)
            if (*word == (uintptr_t)search->list[i].from)
                search->has_failed |= !replace_word(object, word, (uintptr_t)search->list[i].from,
                                                    (uintptr_t)search->list[i].to);
}

static int change_pointers(struct dl_phdr_info *object, size_t size, void *search)
{
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_LOAD && object->dlpi_phdr[i].p_flags & PF_W &&
            is_a_caller(object))
            change_segment(object, &object->dlpi_phdr[i], search);
    return 0;
}

bool redirect_cupti(const struct redirection *list, size_t count)
{
    struct search search = {.list = list, .count = count};

    for (size_t i = 0; i < count; i++)
        search.has_failed |= !redirect_symbol(&list[i]);
    /* This waits for the loader's lock. A library that was being loaded, and so may have the old
     * addresses, is then complete and has its final protection. */
    dladdr1(list->from, &(Dl_info){0}, &(void *){NULL}, RTLD_DL_SYMENT);
    dl_iterate_phdr(change_pointers, &search);
    return !search.has_failed;
}

struct entry_change {
    uintptr_t *word;
    uintptr_t to;
    bool is_done;
};

static int change_entry(struct dl_phdr_info *object, size_t size, void *data)
{
    struct entry_change *change = data;

    if (!find_segment(object, PT_LOAD, (uintptr_t)change->word))
        return 0;
    change->is_done = replace_word(object, change->word, *change->word, change->to);
    return 1;
}

bool redirect_entry(pjrt_function **entry, pjrt_function *to)
{
    struct entry_change change = {.word = (uintptr_t *)entry, .to = (uintptr_t)to};

    if (dl_iterate_phdr(change_entry, &change))
        return change.is_done;
    __atomic_store_n(entry, to, __ATOMIC_SEQ_CST); /* a table in no library is on the heap */
    return true;
}
