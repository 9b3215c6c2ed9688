/* Walks a copy of a thread's stack. It needs no frame pointers. */
#pragma once

#include "bpf_events.h"
#include "symbols/image.h"

#define MAX_NATIVE_FRAMES 512

struct stack_copy {
    uint64_t address;
    const uint8_t *bytes;
    size_t size;
};

/* 0 if the address is outside the copy. */
uint64_t stack_copy_word(const struct stack_copy *copy, uint64_t address);

struct native_frame {
    struct function *function;          /* NULL if the code is in no image */
    uint64_t registers[REGISTER_COUNT]; /* past the first frame, only those that calls preserve */
    uint64_t cfa;                       /* where the frame ends */
};

/* The innermost first. */
struct native_stack {
    struct native_frame frames[MAX_NATIVE_FRAMES];
    size_t depth;
    bool complete; /* it reaches the thread's first frame, or the one that `stop` asked for */
};

struct code_finder {
    /* NULL if the address is in no image. `is_guess` says that it may not be code at all. */
    const struct place *(*find)(struct code_finder *finder, uint64_t address, bool is_guess);
    /* Optional: as bare_code_place(). */
    const struct place *(*find_bare)(struct code_finder *finder, uint64_t address);
    /* Optional: true if the frames beyond this function's are not needed. */
    bool (*stop)(struct function *function);
};

void unwind(struct code_finder *finder, const uint64_t registers[REGISTER_COUNT],
            const struct stack_copy *copy, struct native_stack *stack);
