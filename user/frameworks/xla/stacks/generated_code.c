#include "frameworks/xla/stacks/generated_code.h"

#include "frameworks/xla/stacks/onednn.h"

static void catch_up_with_jit(struct xla_process *process)
{
    if (!process->jit || !process->jit_is_behind || !job_is_unchanged(process->job))
        return;
    BOOK_AS_READING(process->job);
    jit_list_read_new(process->jit, &process->job->memory.memory,
                      code_map_quota(process->job->code));
    if (job_is_unchanged(process->job)) {
        jit_list_accept(process->jit);
        process->jit_is_behind = false;
    }
}

struct image *generated_code_find(void *state, uint64_t address)
{
    const struct xla_process *process = state;
    struct image *image = process->jit ? jit_list_find(process->jit, address) : NULL;

    return image ? image : images_find(process->library_kernels, address);
}

void generated_code_look(void *state, bool thoroughly)
{
    struct xla_process *process = state;

    if (!thoroughly)
        catch_up_with_jit(process);
    else
        onednn_add_kernels(process->facts, &process->job->memory.memory, process->library_kernels);
}

const struct place *generated_code_guess(void *state, uint64_t address)
{
    struct xla_process *process = state;

    return process->jit && code_map_is_bare(process->job->code, address)
               ? bare_code_place(process->bare_code, &process->job->memory.memory, address,
                                 code_map_quota(process->job->code))
               : NULL;
}

struct function *generated_kernel_at(struct xla_process *process, uint64_t address)
{
    const struct place *place = is_pointer(address) ? job_find_place(process->job, address) : NULL;

    if (place)
        return image_is_generated(place->function->image) && place->function->address == address
                   ? place->function
                   : NULL;
    place = is_pointer(address) ? generated_code_guess(process, address) : NULL;
    return place ? place->function : NULL;
}

void generated_code_visit(const struct xla_facts *facts, struct memory *memory,
                          void (*visit)(void *context, const struct image *image), void *context)
{
    g_autoptr(GPtrArray) library_kernels =
        g_ptr_array_new_with_free_func((GDestroyNotify)image_free);
    g_autoptr(Quota) quota = quota_new();
    g_autoptr(JitList) list = jit_list_new(facts->jaxlib->layout.jit_descriptor + facts->bias);

    jit_list_read_new(list, memory, quota);
    jit_list_accept(list);
    onednn_add_kernels(facts, memory, library_kernels);

    g_autoptr(GList) images = jit_list_images(list);
    for (const GList *link = images; link; link = link->next)
        visit(context, link->data);
    for (size_t i = 0; i < library_kernels->len; i++)
        visit(context, library_kernels->pdata[i]);
}
