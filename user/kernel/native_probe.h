/* --probe LIB:SYMBOL, which makes a span of each call of any native function. */
#pragma once

#include "kernel/probes.h"
#include "target/maps.h"

struct native_probe {
    char *library; /* a path, a file name, or a file name up to ".so" */
    char *symbol;  /* as in the symbol table, or a C++ name without its parameters */
};

struct native_probe *native_probe_parse(const char *text, GError **error);
void native_probe_free(struct native_probe *probe);

const struct mapping *native_probe_find_mapping(const struct native_probe *probe,
                                                const GPtrArray *mappings);

/* The C++ runtime, and a probe on its catching of exceptions. A function that an exception leaves
 * passes none of its own exits. */
const struct mapping *native_probe_find_cxx_runtime(const GPtrArray *mappings);
GArray *native_probe_plan_catch(const struct elf_file *file);

/* Probes for every function of that name in the file, overloads included. */
GArray *native_probe_plan(const struct native_probe *probe, const struct elf_file *file,
                          GError **error);

/* The same for a function that jitscope itself knows of. The rest is as for probes_add_function().
 */
GArray *native_probe_plan_as(const char *symbol, const struct elf_file *file, uint8_t action,
                             enum span_kind kind, const struct exit_hints *hints, GError **error);
