/* The readers of generated code and its unwind tables, on real objects that have been damaged. */
#include "frameworks/xla/onednn.h"
#include "support.h"
#include "symbols/demangle.h"
#include "symbols/jit_list.h"

static void look_into(struct image *image)
{
    for (size_t i = 0; i < image_function_count(image); i++) {
        const char *symbol;
        struct elf_symbol function = image_function(image, i, &symbol);

        g_free(demangle(symbol));
        image_place(image, function.address);
        image_place(image, function.address + function.size / 2);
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
    g_autoptr(GPtrArray) kernels = g_ptr_array_new_with_free_func((GDestroyNotify)image_free);
    g_autoptr(JitList) list = jit_list_new(job->descriptor);

    jit_list_read_new(list, job->view.memory);
    jit_list_accept(list);
    onednn_add_kernels(&job->view, kernels);

    g_autoptr(GList) images = jit_list_images(list);
    for (const GList *link = images; link; link = link->next)
        look_into(link->data);
    for (size_t i = 0; i < kernels->len; i++)
        look_into(kernels->pdata[i]);
    return 0;
}
