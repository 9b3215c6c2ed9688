#include "frameworks/nccl/libnccl.h"

#include "symbols/struct_fields.h"

struct symbols {
    struct elf_symbol enqueue;
    struct elf_symbol communicators;
    struct elf_symbol slots;
};

static void match_symbol(void *context, const char *name, const struct elf_symbol *symbol)
{
    struct symbols *symbols = context;

    if (g_str_equal(name, "_Z16ncclEnqueueCheckP8ncclInfo"))
        symbols->enqueue = *symbol;
    else if (g_str_equal(name, "ncclComms"))
        symbols->communicators = *symbol;
    else if (g_str_equal(name, "nNcclComms"))
        symbols->slots = *symbol;
}

static bool find_layout(const struct elf_file *file, struct nccl_layout *layout, GError **error)
{
    const struct struct_field fields[] = {
        {"ncclInfo", "coll", 4, &layout->info_function},
        {"ncclInfo", "opName", 8, &layout->info_name},
        {"ncclInfo", "count", 8, &layout->info_count},
        {"ncclInfo", "datatype", 4, &layout->info_type},
        {"ncclInfo", "comm", 8, &layout->info_comm},
        {"ncclComm", "commHash", 8, &layout->comm_hash},
        {"ncclComm", "rank", 4, &layout->comm_rank},
        {"ncclComm", "nRanks", 4, &layout->comm_ranks},
        {"ncclComm", "seqNumber", COUNTED_FUNCTIONS * sizeof(uint64_t), &layout->comm_launches},
    };

    return struct_fields_find(file, fields, G_N_ELEMENTS(fields), error);
}

static bool read_library(struct libnccl *library, const struct elf_file *file, GError **error)
{
    struct symbols symbols = {0};

    if (!find_layout(file, &library->layout, error))
        return false;
    elf_file_visit_symbols(file, match_symbol, &symbols);
    if (symbols.communicators.size != 8 || symbols.slots.size != 4)
        return fail(error, "it has no list of its communicators, as NCCL has from 2.24");
    if (!symbols.enqueue.size)
        return fail(error, "ncclEnqueueCheck was not found");
    if (!probes_add_function(library->probes, file, &symbols.enqueue, ACTION_ENQUEUE, 0, NULL,
                             error))
        return false;
    library->communicators = symbols.communicators.address;
    library->slots = symbols.slots.address;
    return true;
}

void *libnccl_read(const struct elf_file *file)
{
    struct libnccl *library = g_new0(struct libnccl, 1);
    g_autoptr(GError) error = NULL;

    library->probes = probes_new();
    if (!read_library(library, file, &error))
        library->problem = g_strdup(error->message);
    return library;
}

void libnccl_free(void *data)
{
    struct libnccl *library = data;

    g_array_unref(library->probes);
    g_free(library->problem);
    g_free(library);
}
