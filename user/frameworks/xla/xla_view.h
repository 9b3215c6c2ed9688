/* What the readers of XLA's objects need to know about one process. */
#pragma once

#include "base/memory.h"
#include "frameworks/xla/probing/jaxlib_symbols.h"

struct xla_view {
    struct memory *memory;
    const struct jaxlib_symbols *symbols;
    uint64_t bias;
};

static inline bool xla_has_libcxx(const struct xla_view *view)
{
    return view->symbols->matches[JAXLIB_LIBCXX].count > 0;
}

/* The symbol's address in the process, or 0. */
static inline uint64_t xla_address(const struct xla_view *view, enum jaxlib_symbol which)
{
    const struct elf_symbol *symbol = jaxlib_symbol(view->symbols, which, NULL);

    return symbol ? symbol->address + view->bias : 0;
}

/* Whether an object's first word is one of those vtables. */
static inline bool xla_is_vtable(const struct xla_view *view, uint64_t word,
                                 enum jaxlib_symbol which)
{
    const struct jaxlib_matches *matches = &view->symbols->matches[which];

    for (size_t i = 0; i < matches->count; i++)
        if (matches->symbols[i].address + view->bias + VTABLE_HEADER_SIZE == word)
            return true;
    return false;
}

static inline bool xla_is_a(const struct xla_view *view, uint64_t object, enum jaxlib_symbol which)
{
    return is_pointer(object) && xla_is_vtable(view, memory_word(view->memory, object), which);
}
