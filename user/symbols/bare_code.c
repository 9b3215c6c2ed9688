#include "symbols/bare_code.h"

#include <elf.h>
#include <string.h>

#define PAGE 4096
#define MAX_FUNCTION_PAGES 64
#define MAX_KNOWN 65536

#define PUSH_RBP "\x55"
#define SET_RBP "\x48\x89\xe5"
#define PROLOGUE PUSH_RBP SET_RBP
#define RETURN "\xc3"
#define VZEROUPPER "\xc5\xf8\x77"
#define LENGTH(bytes) (sizeof(bytes) - 1)
#define BEGINS(code, bytes) (memcmp(code, bytes, LENGTH(bytes)) == 0)

struct bare_code {
    struct image *nameless;
    struct image *kernels;
    GHashTable *functions; /* by the address of their prologue */
    GHashTable *places;    /* by address */
    GHashTable *barren;    /* pages in and before which there is no prologue */
};

static void free_function(void *function)
{
    g_free(((struct function *)function)->symbol);
    g_free(function);
}

struct bare_code *bare_code_new(void)
{
    struct bare_code *code = g_new(struct bare_code, 1);

    *code = (struct bare_code){image_without_tables(false), image_without_tables(true),
                               g_hash_table_new_full(NULL, NULL, NULL, free_function),
                               g_hash_table_new_full(NULL, NULL, NULL, g_free),
                               g_hash_table_new(NULL, NULL)};
    return code;
}

void bare_code_free(struct bare_code *code)
{
    g_hash_table_unref(code->barren);
    g_hash_table_unref(code->places);
    g_hash_table_unref(code->functions);
    image_free(code->kernels);
    image_free(code->nameless);
    g_free(code);
}

bool bare_code_clear(struct bare_code *code)
{
    bool had_any = g_hash_table_size(code->functions) > 0;

    g_hash_table_remove_all(code->barren);
    g_hash_table_remove_all(code->places);
    g_hash_table_remove_all(code->functions);
    return had_any;
}

/* The nearest at or before `address`, or 0. */
static uint64_t find_prologue(struct bare_code *code, struct memory *memory, uint64_t address)
{
    uint64_t own_page = address & ~(uint64_t)(PAGE - 1);
    uint8_t bytes[PAGE + LENGTH(PROLOGUE)];
    bool follows = false;

    if (g_hash_table_contains(code->barren, GSIZE_TO_POINTER(own_page)))
        return 0;
    for (uint64_t page = own_page; page && own_page - page < (uint64_t)MAX_FUNCTION_PAGES * PAGE &&
                                   memory_read_some(memory, page, bytes, sizeof(bytes)) >= PAGE;
         page -= PAGE) {
        for (size_t at = PAGE; at-- > 0;) {
            if (BEGINS(bytes + at, PROLOGUE) && page + at <= address)
                return page + at;
            follows |= BEGINS(bytes + at, PROLOGUE);
        }
    }
    if (!follows && g_hash_table_size(code->barren) < MAX_KNOWN)
        g_hash_table_add(code->barren, GSIZE_TO_POINTER(own_page));
    return 0;
}

static void save(struct unwind_rule *rule, int number, int32_t offset)
{
    for (size_t i = 0; i < SAVED_REGISTERS; i++)
        if (saved_register_numbers[i] == number)
            rule->saved[i] = (struct frame_place){offset, BASE_CFA};
}

/* `done` is how many bytes from the prologue on have run. DWARF numbers rbx 3, and r12 12. */
static void add_pushes(struct unwind_rule *rule, const uint8_t *prologue, uint64_t done)
{
    size_t at = LENGTH(PROLOGUE);

    for (int count = 0; count < PRESERVED_COUNT && at < done; count++) {
        bool is_high = prologue[at] == 0x41 && (prologue[at + 1] & 0xfc) == 0x54;

        if (!is_high && prologue[at] != 0x53)
            return;
        save(rule, is_high ? 8 + (prologue[at + 1] & 7) : 3, -24 - 8 * count);
        at += 1 + is_high;
    }
}

static struct unwind_rule read_rule(struct memory *memory, uint64_t start, uint64_t address)
{
    struct unwind_rule rule = {.known = true, .cfa = {8, REGISTER_SP}};
    uint8_t prologue[LENGTH(PROLOGUE) + 2 * (size_t)PRESERVED_COUNT];
    uint8_t next[LENGTH(VZEROUPPER RETURN)];

    memory_read_some(memory, start, prologue, sizeof(prologue));
    memory_read_some(memory, address, next, sizeof(next));
    for (size_t i = 0; i < SAVED_REGISTERS; i++)
        rule.saved[i].base = BASE_NONE;
    rule.saved[SAVED_REGISTERS - 1] = (struct frame_place){-8, BASE_CFA};
    if (address == start || BEGINS(next, RETURN) || BEGINS(next, VZEROUPPER RETURN))
        return rule;

    rule.cfa =
        (struct frame_place){16, address < start + LENGTH(PROLOGUE) ? REGISTER_SP : REGISTER_FP};
    save(&rule, REGISTER_FP, -16);
    add_pushes(&rule, prologue, address - start);
    return rule;
}

const struct place *bare_code_place(struct bare_code *code, struct memory *memory, uint64_t address)
{
    struct place *place = g_hash_table_lookup(code->places, GSIZE_TO_POINTER(address));
    uint64_t start = place || MACHINE_ELF != EM_X86_64 ? 0 : find_prologue(code, memory, address);

    if (!start)
        return place;

    struct function *function = g_hash_table_lookup(code->functions, GSIZE_TO_POINTER(start));
    if (!function && g_hash_table_size(code->functions) == MAX_KNOWN)
        return NULL;
    if (!function) {
        function = g_new(struct function, 1);
        *function = (struct function){code->nameless, start};
        g_hash_table_insert(code->functions, GSIZE_TO_POINTER(start), function);
    }

    if (g_hash_table_size(code->places) == MAX_KNOWN)
        g_hash_table_remove_all(code->places);
    place = g_new(struct place, 1);
    *place = (struct place){function, read_rule(memory, start, address)};
    g_hash_table_insert(code->places, GSIZE_TO_POINTER(address), place);
    return place;
}

struct function *bare_code_function_at(struct bare_code *code, struct memory *memory,
                                       uint64_t address)
{
    struct function *known = g_hash_table_lookup(code->functions, GSIZE_TO_POINTER(address));
    uint8_t bytes[LENGTH(PROLOGUE)];

    if (known || !memory->read(memory, address, bytes, sizeof(bytes)) || !BEGINS(bytes, PROLOGUE))
        return known;

    const struct place *place = bare_code_place(code, memory, address);
    return place ? place->function : NULL;
}

struct function *bare_code_function_of(struct bare_code *code, uint64_t owner)
{
    struct function *function = g_hash_table_lookup(code->functions, GSIZE_TO_POINTER(owner));

    if (!function && g_hash_table_size(code->functions) < MAX_KNOWN) {
        function = g_new(struct function, 1);
        *function = (struct function){code->nameless};
        g_hash_table_insert(code->functions, GSIZE_TO_POINTER(owner), function);
    }
    return function;
}

void bare_code_name(struct bare_code *code, struct function *function, const char *name)
{
    if (function && function->image == code->nameless && name)
        *function = (struct function){code->kernels, function->address, .symbol = g_strdup(name)};
}
