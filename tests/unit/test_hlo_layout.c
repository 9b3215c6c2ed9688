#include "support.h"

#include "frameworks/xla/modules/hlo_layout.h"

#define VTABLE 0x500000
#define CHUNK_HEADER 0x31

struct instruction {
    uint64_t vtable;
    const void *parent;
    const char *name;
    size_t name_size;
    size_t name_capacity;
};

struct slot {
    uint64_t opcode;
    const void *instruction;
};

struct vector {
    const void *begin, *end, *capacity;
};

/* One module of one computation, laid out as XLA does. */
static struct {
    struct module {
        uint64_t vtable;
        const void *unset;
        const void *entry;
        struct vector computations;
    } module;
    struct computation {
        uint64_t id;
        const void *unset;
        struct vector instructions;
    } computation;
    struct instruction instructions[2];
    char name[8];
    struct slot freed[2];
    struct slot slots[2];
    uint64_t header;
    const void *computations[1];
} heap;

static bool read_heap(struct memory *memory, uint64_t address, void *data, size_t size)
{
    uint64_t offset = address - (uint64_t)&heap;

    if (offset > sizeof(heap) || size > sizeof(heap) - offset)
        return false;
    memcpy(data, (const char *)&heap + offset, size);
    return true;
}

static void build_module(void)
{
    memset(&heap, 0, sizeof(heap));
    heap.header = CHUNK_HEADER;
    g_strlcpy(heap.name, "add", sizeof(heap.name));
    heap.module.entry = heap.computations[0] = &heap.computation;
    heap.module.computations =
        (struct vector){heap.computations, heap.computations + 1, heap.computations + 1};
    heap.computation.instructions = (struct vector){heap.slots, heap.slots + 2, heap.slots + 2};
    for (size_t i = 0; i < 2; i++) {
        heap.instructions[i] =
            (struct instruction){VTABLE + VTABLE_HEADER_SIZE, &heap.computation, heap.name, 3, 3};
        heap.slots[i] = (struct slot){1, &heap.instructions[i]};
    }
}

static void assert_layout_is_found(void)
{
    g_autofree struct jaxlib_symbols *symbols = g_new0(struct jaxlib_symbols, 1);
    struct xla_view view = {&(struct memory){read_heap}, symbols, 0};
    struct hlo_layout layout = {0};

    symbols->matches[JAXLIB_INSTRUCTION_VTABLES].count = 1;
    symbols->matches[JAXLIB_INSTRUCTION_VTABLES].symbols[0].address = VTABLE;
    assert_true(hlo_layout_discover(&view, (uint64_t)&heap.module, &layout, NULL));
    assert_int_equal(layout.computations, offsetof(struct module, computations));
    assert_int_equal(layout.instructions, offsetof(struct computation, instructions));
    assert_int_equal(layout.parent, offsetof(struct instruction, parent));
    assert_int_equal(layout.name, offsetof(struct instruction, name));
}

/* That pointer, and the begin and end of the real list, read as a vector of freed memory. */
static void a_stale_pointer_before_the_instructions_is_not_taken_for_them(void **state)
{
    build_module();
    heap.computation.unset = heap.freed;
    heap.freed[0] = heap.slots[0];
    heap.freed[1].instruction = GSIZE_TO_POINTER(CHUNK_HEADER);
    assert_layout_is_found();
}

/* The real entry, and the begin and end of the real list, read as a vector that holds that pointer.
 */
static void a_stale_pointer_before_the_entry_is_not_taken_for_it(void **state)
{
    build_module();
    heap.module.unset = &heap.computation;
    assert_layout_is_found();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stale_pointer_before_the_instructions_is_not_taken_for_them),
        cmocka_unit_test(a_stale_pointer_before_the_entry_is_not_taken_for_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
