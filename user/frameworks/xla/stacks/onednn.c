#include "frameworks/xla/stacks/onednn.h"

#include <string.h>

#define MAX_TABLE_WORDS 64
#define MAX_KERNELS 1024
#define MAX_CODE_SIZE (16U << 20)
#define GENERATOR_WORDS 64
#define PAGE_SIZE 4096

/* Xbyak's CodeArray has its capacity, its code's address and that code's size side by side, and the
 * first two are in whole pages. A hash table comes before it, whose count of buckets, first node
 * and size look the same but for that count, which is prime. */
static bool find_code(struct memory *memory, uint64_t generator, struct elf_symbol *code)
{
    uint64_t words[GENERATOR_WORDS];

    memory_read_some(memory, generator, words, sizeof(words));
    for (size_t i = 1; i + 2 < GENERATOR_WORDS; i++) {
        *code = (struct elf_symbol){.address = words[i + 1], .size = words[i + 2]};
        if (is_pointer(code->address) && code->address % PAGE_SIZE == 0 && code->size > 0 &&
            code->size <= words[i] && words[i] <= MAX_CODE_SIZE && words[i] % PAGE_SIZE == 0)
            return true;
    }
    return false;
}

/* The word before a vtable's methods leads to the class's mangled name. */
static char *read_class_symbol(struct memory *memory, uint64_t object)
{
    uint64_t type_info = memory_word(memory, memory_word(memory, object) - 8);
    char name[256] = "";

    memory_read_some(memory, memory_word(memory, type_info + 8), name, sizeof(name) - 1);
    return g_str_has_prefix(name, "N4dnnl") ? g_strconcat("_Z", name, NULL) : NULL;
}

void onednn_add_kernels(const struct xla_facts *facts, struct memory *memory, GPtrArray *images)
{
    if (!facts->onednn)
        return;

    const struct jaxlib_matches *tables = &facts->onednn->matches[JAXLIB_ONEDNN_TABLES];
    for (const struct elf_symbol *table = tables->symbols; table < tables->symbols + tables->count;
         table++) {
        uint64_t generators[MAX_TABLE_WORDS] = {0};
        struct elf_symbol code;

        memory_read_some(memory, table->address + facts->onednn_bias, generators,
                         MIN(table->size, sizeof(generators)));
        for (size_t i = 0; i < MAX_TABLE_WORDS && images->len < MAX_KERNELS; i++) {
            g_autofree char *symbol =
                is_pointer(generators[i]) ? read_class_symbol(memory, generators[i]) : NULL;

            if (symbol && find_code(memory, generators[i], &code) &&
                !images_find(images, code.address))
                g_ptr_array_add(images, image_from_function("oneDNN", symbol, &code));
        }
    }
}
