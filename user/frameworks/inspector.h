/* Looks at what a process has mapped, and says which probes it can take. */
#pragma once

#include "frameworks/python/cpython.h"
#include "frameworks/xla/jaxlib.h"
#include "kernel/native_probe.h"

/* Remembers each file that it has read, so that processes which share a jaxlib share the work.
 * Not thread-safe. */
struct inspector;

struct inspection {
    char *jaxlib_version;        /* NULL if no jaxlib is mapped */
    const struct jaxlib *jaxlib; /* NULL also if it cannot be read; the inspector owns it */
    uint64_t jaxlib_bias;
    const struct jaxlib *plugin; /* for CUDA, in the same way */
    uint64_t plugin_bias;
    struct cpython python;
    struct cpython_view python_view;
    struct probe_plan groups[GROUP_COUNT];
    GPtrArray *notices; /* what cannot be recorded, and why */
    GPtrArray *leases;
};

/* `native_probes` holds struct native_probes and must outlive the inspector. It may be NULL. */
struct inspector *inspector_new(const GPtrArray *native_probes);
void inspector_free(struct inspector *inspector);

/* For --gpu; call it before the first inspection. */
void inspector_expect_cupti(struct inspector *inspector);

/* Forgets the files that nobody has held since the last call. */
void inspector_sweep(struct inspector *inspector);

/* Fails only if the process cannot be looked into at all. */
struct inspection *inspect(struct inspector *inspector, pid_t pid, GError **error);
void inspection_free(struct inspection *inspection);

/* Makes what it points to last until `leases` is freed, which any thread may do. */
void inspection_keep(const struct inspection *inspection, GPtrArray *leases);

typedef struct inspector Inspector;
typedef struct inspection Inspection;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inspector, inspector_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inspection, inspection_free)
