#include "helper/stub_placement.h"

#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "helper/embedded.h"
#include "symbols/elf_file.h"
#include "target/maps.h"
#include "target/process.h"

#define MAX_FILES_TRIED 64

/* In the order of struct stub_table. */
static const char *const functions[] = {"pthread_create",   "pthread_detach", "pthread_self",
                                        "__errno_location", "dlopen",         "dlsym",
                                        "dlerror"};

struct lookup {
    uint64_t bias;
    uint64_t addresses[G_N_ELEMENTS(functions)];
};

static void match_function(void *context, const char *name, const struct elf_symbol *symbol)
{
    struct lookup *lookup = context;
    size_t size = strcspn(name, "@");

    for (size_t i = 0; i < G_N_ELEMENTS(functions); i++)
        if (strlen(functions[i]) == size && strncmp(name, functions[i], size) == 0)
            lookup->addresses[i] = symbol->address + lookup->bias;
}

static struct elf_file *open_mapped(pid_t pid, const struct mapping *mapping, uint64_t *bias)
{
    int fd = mapping ? maps_open(pid, mapping, NULL) : -1;
    g_autoptr(ElfFile) file = fd < 0 ? NULL : elf_file_open(fd, NULL);

    return file && elf_file_bias(file, mapping->start, mapping->offset, bias)
               ? g_steal_pointer(&file)
               : NULL;
}

/* Before glibc 2.34 some are in libraries of their own. */
static bool find_functions(pid_t pid, const GPtrArray *mappings, struct stub_table *table,
                           GError **error)
{
    static const char *const libraries[] = {"libc[.-]*", "libdl[.-]*", "libpthread[.-]*"};
    struct lookup lookup = {0};

    for (size_t i = 0; i < G_N_ELEMENTS(libraries); i++) {
        g_autoptr(ElfFile) file = open_mapped(pid, maps_find(mappings, libraries[i]), &lookup.bias);

        if (file)
            elf_file_visit_symbols(file, match_function, &lookup);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(functions); i++)
        if (!lookup.addresses[i])
            return fail(error, "it has no glibc with %s in it", functions[i]);
    memcpy(table, lookup.addresses, sizeof(lookup.addresses));
    table->image_size = HELPER_IMAGE_SIZE;
    return true;
}

/* A segment's last page goes on past its last byte. These libraries are never unloaded. */
static uint64_t find_room(pid_t pid, const GPtrArray *mappings)
{
    static const char *const libraries[] = {"libc[.-]*",  "ld-*",      "libm[.-]*",
                                            "libstdc++*", "libgcc_s*", "libjax_common.so",
                                            "*.cpython-*"};
    size_t tried = 0;
    uint64_t bias;

    for (size_t i = 0; i < G_N_ELEMENTS(libraries); i++) {
        for (size_t m = 0; m < mappings->len && tried < MAX_FILES_TRIED; m++) {
            const struct mapping *mapping = mappings->pdata[m];

            if (!mapping_matches(mapping, libraries[i]))
                continue;

            g_autoptr(ElfFile) file = open_mapped(pid, mapping, &bias);
            tried++;
            if (file && elf_file_is_padding(file, mapping->end - STUB_SIZE - bias, STUB_SIZE))
                return mapping->end - STUB_SIZE;
        }
    }
    return 0;
}

bool stub_prepare(struct stub *stub, pid_t pid, GError **error)
{
    *stub = (struct stub){.memory = process_open(pid, "mem")};
    if (stub->memory < 0)
        return fail(
            error,
            "ptrace is refused: %s (it takes CAP_SYS_PTRACE, and kernel.yama.ptrace_scope below 3)",
            strerror(errno));

    g_autoptr(GPtrArray) mappings = maps_read(pid, error);
    if (!mappings || !find_functions(pid, mappings, &stub->image.table, error))
        return false;
    memcpy(stub->image.code, stub_image,
           MIN((size_t)(stub_image_end - stub_image), sizeof(stub->image.code)));
    stub->address = find_room(pid, mappings);
    return stub->address ||
           fail(error, "none of its libraries has %d bytes to spare for the loading code",
                STUB_SIZE);
}

/* After an exec the old memory cannot be read, unless a parent shared it. An exec from here on ends
 * the stopped thread, and so the writes. */
static bool has_same_program(const struct stub *stub, pid_t tid)
{
    struct process_memory memory = process_memory(tid);
    uint64_t page = stub->address & ~(uint64_t)(getpagesize() - 1);
    uint8_t then[64];
    uint8_t now[sizeof(then)];

    return pread(stub->memory, then, sizeof(then), (off_t)page) == sizeof(then) &&
           memory.memory.read(&memory.memory, page, now, sizeof(now)) &&
           memcmp(then, now, sizeof(now)) == 0;
}

bool stub_write(const struct stub *stub, pid_t tid, GError **error)
{
    uint64_t word;

    if (!has_same_program(stub, tid))
        return fail(error, "it has exited, or started another program");
    for (size_t at = 0; at < sizeof(stub->image); at += sizeof(word)) {
        memcpy(&word, (const uint8_t *)&stub->image + at, sizeof(word));
        if (ptrace(PTRACE_POKETEXT, tid, stub->address + at, word) != 0)
            return fail(error, "the kernel does not let its code be written: %s", strerror(errno));
    }
    return true;
}
