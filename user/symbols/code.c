#include "symbols/code.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/sorted.h"
#include "machine.h"

#define MAX_FUNCTION_SIZE (1U << 20)

static bool check_jumps(const struct code *code, GError **error)
{
    for (size_t i = 0; i < code->count; i++) {
        const uint64_t *target = &code->instructions[i].target;

        if (*target && code_contains(code, *target) &&
            !bsearch(target, code->instructions, code->count, sizeof(struct instruction),
                     compare_first_words))
            return fail(error, "it jumps into the middle of an instruction, at +0x%" PRIx64,
                        *target - code->start);
    }
    return true;
}

struct code *code_decode(const struct decoder *decoder, const uint8_t *bytes, size_t size,
                         uint64_t address, GError **error)
{
    g_autofree struct code *code = g_malloc(sizeof(*code) + size * sizeof(struct instruction));

    *code = (struct code){.decoder = decoder, .start = address, .end = address + size};
    if (!decoder->decode(bytes, code, error) || !check_jumps(code, error))
        return NULL;
    if (code->count > 0)
        return g_steal_pointer(&code);
    fail(error, "it has no instructions");
    return NULL;
}

struct code *code_read(const struct elf_file *file, const struct elf_symbol *function,
                       GError **error)
{
    if (function->size == 0 || function->size > MAX_FUNCTION_SIZE) {
        fail(error, "its symbol gives a size of 0 or over 1 MiB");
        return NULL;
    }

    g_autofree uint8_t *bytes = g_malloc(function->size);
    if (!elf_file_read(file, function->address, bytes, function->size)) {
        fail(error, "its code is not in the file");
        return NULL;
    }
    return code_decode(&MACHINE_DECODER, bytes, function->size, function->address, error);
}

bool code_is_jumped_to(const struct code *code, uint64_t address)
{
    for (size_t i = 0; i < code->count; i++)
        if (code->instructions[i].flow != FLOW_CALL && code->instructions[i].target == address)
            return true;
    return false;
}

int code_argument_home(const struct code *code, size_t index, int argument)
{
    unsigned overwritten = 0;

    for (; index > 0 && !code_is_jumped_to(code, code->instructions[index].address); index--) {
        const struct instruction *before = &code->instructions[index - 1];

        if (before->flow != FLOW_NEXT && before->flow != FLOW_BRANCH)
            break;
        if (before->written == argument)
            return before->copied >= 0 &&
                           (code->decoder->preserved & ~overwritten) >> before->copied & 1
                       ? before->copied
                       : -1;
        if (before->also_written >> argument & 1)
            break;
        overwritten |= before->also_written;
        if (before->written >= 0)
            overwritten |= 1U << before->written;
    }
    return -1;
}

int32_t code_argument_spill(const struct code *code, int argument)
{
    unsigned holders = 1U << argument;

    for (size_t i = 0; i < code->count && code->instructions[i].flow == FLOW_NEXT; i++) {
        const struct instruction *instruction = &code->instructions[i];
        unsigned holds = instruction->copied >= 0 && holders >> instruction->copied & 1;

        if (holds && instruction->spill)
            return instruction->spill;
        if (instruction->written >= 0)
            holders = (holders & ~(1U << instruction->written)) | holds << instruction->written;
    }
    return 0;
}

int32_t code_first_field(const struct code *code)
{
    for (size_t i = 0; i < code->count; i++)
        if (code->instructions[i].field > 0)
            return code->instructions[i].field;
    return 0;
}
