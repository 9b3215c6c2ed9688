/* What a process has loaded of CUDA. */
#pragma once

#include "frameworks/facts.h"
#include "frameworks/xla/probing/jaxlib.h"

struct cuda_facts {
    const struct jaxlib *plugin; /* its own copy of XLA, or NULL */
    uint64_t plugin_bias;
    bool has_driver;
};

DEFINE_FACTS(cuda)
