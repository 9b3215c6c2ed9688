/* The readers of generated code and its unwind tables, on real objects that have been damaged. */
#include "frameworks/xla/stacks/generated_code.h"
#include "support.h"
#include "symbols/demangle.h"

static void look_into(void *unused, const struct image *found)
{
    struct image *image = (struct image *)found;

    for (size_t i = 0; i < image_function_count(image); i++) {
        const char *symbol;
        struct elf_symbol function = image_function(image, i, &symbol);

        g_free(demangle(symbol));
        image_place(image, function.address, NULL);
        image_place(image, function.address + function.size / 2, NULL);
    }
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    read_job();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct fuzzed_job *job = damaged_job(data, size);

    generated_code_visit(job->facts, job->view.memory, look_into, NULL);
    return 0;
}
