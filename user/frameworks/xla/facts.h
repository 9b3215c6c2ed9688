/* The jaxlib that a process has loaded. */
#pragma once

#include "frameworks/facts.h"
#include "frameworks/xla/probing/jaxlib.h"

struct xla_facts {
    const struct jaxlib *jaxlib; /* or NULL */
    uint64_t bias;
    const struct jaxlib_symbols *onednn; /* of the library that has it, or NULL */
    uint64_t onednn_bias;
    const struct jaxlib *plugin; /* a device plugin's own copy of XLA, or NULL */
    uint64_t plugin_bias;
    char version[48];
};

DEFINE_FACTS(xla)

/* The plugin's framework calls this, so that its executables are counted and measured too. */
static inline void xla_facts_add_plugin(struct facts *facts, const struct jaxlib *plugin,
                                        uint64_t bias)
{
    if (!xla_facts(facts)->jaxlib)
        return;
    xla_facts_to_fill(facts)->plugin = plugin;
    xla_facts_to_fill(facts)->plugin_bias = bias;
}
