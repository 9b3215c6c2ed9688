/* Turns the BPF events that need no looking up into capture records. */
#pragma once

#include <glib.h>

#include "bpf_events.h"
#include "capture/definitions.h"

struct translator {
    struct definitions *definitions;
    const GPtrArray *native_probes; /* struct native_probes, which name their spans */
    GString *text;                  /* scratch space */
};

/* `callers` is the id of a dispatch's Python stack, and `program` as in struct record. */
void translate_probe(const struct translator *translator, const struct probe_event *event,
                     uint32_t callers, uint32_t program);

/* Annotations, the scheduler and the lives of processes. */
void translate_event(const struct translator *translator, const struct event_header *event,
                     size_t size);
