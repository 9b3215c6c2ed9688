/* The NCCL that a process has loaded. */
#pragma once

#include "frameworks/facts.h"
#include "frameworks/nccl/libnccl.h"

/* PyTorch loads its own beside one that the user has preloaded, and that one is called. */
#define MAX_NCCL_COPIES 4

struct nccl_facts {
    struct nccl_copy {
        const struct libnccl *library;
        uint64_t bias;
    } copies[MAX_NCCL_COPIES]; /* those that can be read */
    size_t count;
};

DEFINE_FACTS(nccl)
