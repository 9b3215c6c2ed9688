/* Prints what jitscope finds in a libnccl, which it only reads: nccl_fields FILE */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "frameworks/nccl/libnccl.h"

int main(int argc, char **argv)
{
    g_autoptr(ElfFile) file = argc == 2 ? elf_file_open(open(argv[1], O_RDONLY), NULL) : NULL;
    struct libnccl *library = file ? libnccl_read(file) : NULL;

    if (!library || library->problem) {
        fprintf(stderr, "%s\n", library ? library->problem : "it cannot be read");
        return EXIT_FAILURE;
    }

    const struct nccl_layout *at = &library->layout;
    printf("ncclInfo: coll %u, opName %u, count %u, datatype %u, comm %u\n", at->info_function,
           at->info_name, at->info_count, at->info_type, at->info_comm);
    printf("ncclComm: commHash %u, rank %u, nRanks %u, seqNumber %u\n", at->comm_hash,
           at->comm_rank, at->comm_ranks, at->comm_launches);
    printf("probes: %u, stepped %zu\n", library->probes->len,
           probes_count_stepped(library->probes));
    libnccl_free(library);
    return EXIT_SUCCESS;
}
