/* One look at what a process has mapped, which each framework adds its findings to. */
#pragma once

#include "frameworks/facts.h"
#include "kernel/probes.h"
#include "symbols/quota.h"
#include "target/maps.h"

/* A mapped file. Processes that share it share what has been worked out about it. */
struct library {
    struct elf_file *file;
    GError *error;       /* why `file` is NULL */
    GData *loaded;       /* see library_load() */
    struct quota *quota; /* of the process that it was opened for */
    atomic_uint users;
    bool was_idle; /* at the last sweep too */
};

struct inspection {
    pid_t pid;
    GPtrArray *mappings;
    GHashTable *libraries; /* these two are the inspector's */
    struct quota *quota;
    bool is_job;         /* see frameworks_find_mapping() */
    bool expects_helper; /* --hlo or --gpu */
    bool expects_cupti;  /* --gpu */
    bool prefers_plugin; /* --plugin-profiler */

    struct facts facts;
    char *versions[FRAMEWORK_COUNT]; /* NULL for a framework that is not there, or has none */
    GArray *plans;                   /* struct probe_plans, none of them empty */
    GPtrArray *notices;              /* what cannot be recorded, and why */
    bool awaits_code;      /* a library that the user asked about may be loaded at any moment */
    uint64_t native_found; /* bit n: the nth --probe's library is mapped */
    const char *native_problems[MAX_NATIVE_PROBES]; /* why the nth cannot be had, or NULL */
    GPtrArray *leases;
};

/* Fails if the file is gone, or too many are open. One that is not ELF has no `file`. */
struct library *inspection_open(struct inspection *inspection, const struct mapping *mapping,
                                GError **error);

/* The same for a library that the rest can do without: a failure is a notice. `mapping` may be
 * NULL. */
struct library *inspection_try_open(struct inspection *inspection, const struct mapping *mapping);

/* What `load` makes of the file. Unless that is NULL, it is kept for each file and `key`. */
void *library_load(struct library *library, const char *key,
                   void *(*load)(const struct elf_file *file), GDestroyNotify release);
void library_free(void *library);

/* `layout` is copied, and may be NULL. With no probes, this does nothing. */
void inspection_plan(struct inspection *inspection, struct probe_plan plan, const void *layout,
                     size_t layout_size);

/* For a library that has one group's probes, which `plan` lists in a GArray. `mapping` may be NULL.
 * Returns whether the library is there. */
bool inspection_plan_library(struct inspection *inspection, const struct mapping *mapping,
                             struct probe_plan which, void *(*plan)(const struct elf_file *file));

bool inspection_has_group(const struct inspection *inspection, unsigned group);

/* See notice_new(). Returns its text. */
const char *inspection_notice(struct inspection *inspection, const char *shape, const char *format,
                              ...) G_GNUC_PRINTF(3, 4);

/* Makes what it points to last until `leases` is freed, which any thread may do. */
void inspection_keep(const struct inspection *inspection, GPtrArray *leases);

/* Takes over `mappings`. */
struct inspection *inspection_new(pid_t pid, GPtrArray *mappings, GHashTable *libraries);
void inspection_free(struct inspection *inspection);

typedef struct inspection Inspection;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inspection, inspection_free)
