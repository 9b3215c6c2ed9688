/* Lists of probes for one file, as GArrays of struct probe. */
#pragma once

#include "bpf_events.h"
#include "symbols/sites.h"

struct probe {
    uint64_t offset; /* in the file */
    uint8_t action;  /* an enum probe_action, or one of its framework's own */
    enum span_kind kind;
    uint8_t condition;
    uint8_t label; /* what it means depends on the action */
    bool emulated;
};

/* A group's probes in one file. The file and the list are borrowed. */
struct probe_plan {
    unsigned group;
    unsigned framework; /* enum framework_id */
    const struct elf_file *file;
    const GArray *probes;
    struct probe_layout layout;
};

GArray *probes_new(void);

/* Adds a probe for each struct site. A tail call's action becomes ACTION_END_CUT. */
void probes_add_site(GArray *probes, const struct elf_file *file, const struct site *site,
                     uint8_t action, enum span_kind kind);
void probes_add_sites(GArray *probes, const struct elf_file *file, const GArray *sites,
                      uint8_t action, enum span_kind kind);

/* Probes a function's entry with `action` and, if `hints` is given, its exits as the end of a span.
 * Adds nothing on failure. */
bool probes_add_function(GArray *probes, const struct elf_file *file,
                         const struct elf_symbol *function, uint8_t action, enum span_kind kind,
                         const struct exit_hints *hints, GError **error);

size_t probes_count_stepped(const GArray *probes);

/* Labels the probes from that index on. */
void probes_label(GArray *probes, guint first, uint8_t label);
