/* One architecture's instructions. Each decoder builds on any machine, so all are tested. */
#pragma once

#include "symbols/code.h"

struct decoder {
    /* Appends to `code`, from its start to its end. */
    bool (*decode)(const uint8_t *bytes, struct code *code, GError **error);
    uint32_t preserved; /* by calls, a bit for each register but the stack pointer */
    int stack_pointer;
    const char *risky; /* the instructions that it marks so, in words */
};

extern const struct decoder decoder_x86_64;
extern const struct decoder decoder_arm64;
