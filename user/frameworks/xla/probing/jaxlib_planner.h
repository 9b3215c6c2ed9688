/* What the files that plan jaxlib's probes share. Each plan_ function adds one feature. */
#pragma once

#include "frameworks/xla/probing/jaxlib_plan.h"

struct planner {
    const struct elf_file *file;
    const struct jaxlib_symbols *symbols;
    struct jaxlib *jaxlib;
    GArray *probes; /* of the group being planned */
};

/* Each feature is had whole or not at all, whatever becomes of the others. */
struct feature {
    const char *name;
    enum probe_group group;
    bool (*plan)(struct planner *planner, GError **error);
};

struct jaxlib *planner_run(const struct elf_file *file, const struct feature *features,
                           size_t count);

/* The arguments are as for probes_add_function(). A span is a function with its exits. */
bool planner_add_function(struct planner *planner, enum jaxlib_symbol which, uint8_t action,
                          enum span_kind kind, const struct exit_hints *hints, GError **error);
bool planner_add_span(struct planner *planner, enum jaxlib_symbol which, uint8_t action,
                      enum span_kind kind, GError **error);

/* The offset of the first member that a function loads. */
bool planner_read_offset(struct planner *planner, enum jaxlib_symbol which, uint16_t *offset,
                         GError **error);

/* How to get from an executable, of the CPU or of a plugin, to its HloModule. */
bool plan_modules(struct planner *planner, GError **error);

/* The error of an allocation that fails. */
bool plan_exhaustion(struct planner *planner, GError **error);

/* jaxlib_ops.c */
bool plan_frees(struct planner *planner, GError **error);
bool plan_op_calls(struct planner *planner, GError **error);
bool plan_op_timeline(struct planner *planner, GError **error);
bool plan_tasks(struct planner *planner, GError **error);
