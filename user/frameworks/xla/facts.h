/* The jaxlib that a process has loaded. */
#pragma once

#include "frameworks/facts.h"
#include "frameworks/xla/jaxlib.h"

struct xla_facts {
    const struct jaxlib *jaxlib; /* or NULL */
    uint64_t bias;
    char version[48];
};

DEFINE_FACTS(xla)
