/* What jitscope needs from libnccl: its structs' fields, its list of communicators, and a probe. */
#pragma once

#include "frameworks/nccl/events.h"
#include "kernel/probes.h"

#define NCCL_FILE "libnccl.so*"

struct libnccl {
    struct nccl_layout layout;
    GArray *probes;         /* may be empty */
    uint64_t communicators; /* the addresses of ncclComms and nNcclComms, or 0 */
    uint64_t slots;
    char *problem; /* why it has none of those, or NULL */
};

/* These are as library_load() wants them. */
void *libnccl_read(const struct elf_file *file);
void libnccl_free(void *library);
