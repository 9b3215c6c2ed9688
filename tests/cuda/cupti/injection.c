/* CUPTI as the tool that NVTX_INJECTION64_PATH names. It hands out domains, by which XLA knows that
 * it has a tool, and keeps none of their ranges. The numbers are those of nvtxTypes.h. */
#include <stddef.h>

#define NVTX_ETID_CALLBACKS 1
#define NVTX_CB_MODULE_CORE2 5
#define NVTX_CBID_CORE2_DomainCreateA 12

typedef const void *nvtx_function(const char *text);

struct nvtx_callbacks {
    size_t size;
    int (*get_functions)(int module, nvtx_function ****functions, unsigned *count);
};

int InitializeInjectionNvtx2(const struct nvtx_callbacks *(*get_table)(unsigned id));

static const void *create_domain(const char *name)
{
    static const char domain;

    return &domain;
}

int InitializeInjectionNvtx2(const struct nvtx_callbacks *(*get_table)(unsigned id))
{
    nvtx_function ***functions;
    unsigned count;

    if (!get_table(NVTX_ETID_CALLBACKS)->get_functions(NVTX_CB_MODULE_CORE2, &functions, &count))
        return 0;
    *functions[NVTX_CBID_CORE2_DomainCreateA] = create_domain;
    return 1;
}
