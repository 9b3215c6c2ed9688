/* What the frameworks have found in one process. The tracker makes these, and other threads get
 * copies. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

#include "frameworks/table.h"

/* What has been seen of one process so far, for the other threads. It is a GLib atomic rc box. */
struct process_counts {
    atomic_uint op_samples;
    atomic_uint runtime_samples;
    atomic_uint launches; /* executions, and calls of a GPU's driver */
    atomic_uint modules;  /* that were met for the first time */
    atomic_uint_fast64_t
        unwanted_groups; /* a bit for each that `is_on_demand` and has done its job */
    atomic_uint_fast64_t frees_seen_from; /* later than 0 if its probes were held back */
    atomic_bool has_launch_gaps;          /* now, or a moment ago */
    atomic_bool wants_snapshot;           /* an allocation has failed */
    atomic_bool plugin_is_in_use;         /* JAX has made a client on a PJRT plugin */
    atomic_bool cupti_is_on;
    atomic_bool driver_is_unprobed; /* for that reason */
    uint64_t program;               /* as for a struct loader_target */
    GPtrArray *leases;              /* on the files that its facts point into */
};

struct process_counts *process_counts_new(void);
void process_counts_release(struct process_counts *counts);

struct facts {
    struct framework_facts {
        bool is_found;
        _Alignas(8) unsigned char own[192]; /* a `struct NAME_facts`, all zeros at first */
    } of[FRAMEWORK_COUNT];
    struct process_counts *counts; /* or NULL */
};

/* Declares NAME_facts() and NAME_facts_to_fill(). */
#define DEFINE_FACTS(name)                                                                         \
    _Static_assert(sizeof(struct name##_facts) <= sizeof(((struct facts *)0)->of->own),            \
                   "too big");                                                                     \
    static inline const struct name##_facts *name##_facts(const struct facts *facts)               \
    {                                                                                              \
        return (const struct name##_facts *)facts->of[FRAMEWORK_##name].own;                       \
    }                                                                                              \
    static inline struct name##_facts *name##_facts_to_fill(struct facts *facts)                   \
    {                                                                                              \
        facts->of[FRAMEWORK_##name].is_found = true;                                               \
        return (struct name##_facts *)facts->of[FRAMEWORK_##name].own;                             \
    }
