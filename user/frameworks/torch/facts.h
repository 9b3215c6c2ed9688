/* The PyTorch that a process has loaded. */
#pragma once

#include "frameworks/facts.h"
#include "frameworks/torch/libtorch.h"

struct torch_facts {
    const struct libtorch *cpu; /* NULL unless its ops can be named */
    uint64_t bias;
    uint64_t tls_module;           /* 0 if it is unknown */
    uint64_t cuda_allocator;       /* the address of the pointer to it, or 0 */
    uint64_t cuda_flight_recorder; /* likewise */
};

DEFINE_FACTS(torch)
