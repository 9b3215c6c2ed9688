/* A sink that gathers all that the reports need: the table of samples, the account and the steps
 * that come from it, and the sums of spans, launches and ops. */
#pragma once

#include "analysis/collective_log.h"
#include "analysis/compile_log.h"
#include "analysis/exchange_log.h"
#include "analysis/memory_log.h"
#include "analysis/plan_log.h"
#include "analysis/steps.h"

/* See counts.h. */
struct count {
    uint64_t value;
    uint64_t least;
    uint64_t most;
    uint64_t observed; /* by probes */
    bool is_known;
};

static inline bool count_is_estimate(const struct count *count)
{
    return count->least != count->most;
}

/* The shortest time from one of a kind to the next; 0 until there have been two. */
struct spacing {
    uint64_t latest;
    uint64_t least_ns;
};

/* What XLA's counters say of one module's launches. */
struct tally_counted {
    uint64_t own;
    uint64_t shared; /* with other modules */
    double guess;    /* its part of those */
    uint64_t before; /* these two were probed: before the first reading, and since that one */
    uint64_t after;
    uint64_t reading;
    bool is_partial;
    bool mixes_programs;
};

#define PROGRAM_KEY(process, program)                                                              \
    GSIZE_TO_POINTER((size_t)(process)->index << 32 | (uint32_t)(program))

#define TALLY_IDLE SPAN_KIND_COUNT /* the kind of the rows for a GPU's idle time */

/* The spans of one name. */
struct tally_row {
    const char *name;
    enum span_kind kind;
    const struct process *process; /* totals_list() merges the processes */
    uint32_t group;
    uint64_t wall_ns; /* these two are of the spans that were probed */
    uint64_t own_cpu_ns;
    uint64_t sampled_ns; /* in which a module's ops were sampled, while its spans were not probed */
    uint64_t sampled_at;
    uint64_t starts;       /* of an annotation, counted apart from its spans */
    struct count launches; /* only totals_list() fills in these two */
    struct count spans;
    struct tally_counted counted;
    struct spacing spacing;
    uint32_t programs;  /* executables of this name */
    uint64_t observed;  /* launches or spans that were probed */
    uint64_t whole;     /* spans that are not truncated */
    uint64_t truncated; /* the others */
    uint64_t repeats;   /* of both, on a second or later device */
    uint64_t whole_ns;
    uint64_t max_ns;
    uint64_t op_cpu_ns; /* of a module */
    uint64_t gpu_ns;
    struct device_times *by_device; /* or NULL */
    const struct module_plan *plan; /* or NULL; only totals_list() fills it in */
    struct gpu_idle idle;           /* in a row of idle time: one of its gaps */
    bool guessed;                   /* the module's name comes from its function's */
    bool has_gaps;                  /* in which some of its spans may have been missed */
    bool lacks_cpu_time;
    bool is_scope; /* it is only the outermost scope of eager ops */
};

/* The samples that agree in all that a view asks about, or one process's runs of one op. */
struct tally_cost {
    const struct op *op;
    const struct frame *code;
    const struct source *source;
    const struct process *process;   /* for runs */
    const struct gpu_device *device; /* for a GPU's work */
    enum sample_role role;
    bool is_called_back; /* as for a sample */
    uint64_t samples;
    uint64_t inferred;
    uint64_t cpu_ns;
    uint64_t runs;
    uint64_t wall_ns;
    uint64_t gpu_count;
    uint64_t gpu_ns;
    uint64_t gpu_runs;
    uint64_t copied_bytes;
    struct tally_row *module; /* that its latest work went to */
};

struct tally {
    struct sink sink;
    GHashTable *rows;
    GPtrArray *costs;     /* as they were first met, so that no output depends on addresses */
    GHashTable *cost_set; /* the same */
    GHashTable *programs; /* an executable's PROGRAM_KEY to its counted launches */
    GStringChunk *names;
    bool has_several_gpus;
    struct sample_table *table;
    GHashTable *markers; /* by process */
    GHashTable *paths;   /* a sample's path to its CPU time */
    GPtrArray *drivers;  /* these two come once all has been read, the foremost first */
    GPtrArray *series;
    struct compile_log *compiles;
    struct collective_log *collectives;
    GHashTable *exchanges;
    struct memory_log *memory;
    struct plan_log *plans;
};

struct tally *tally_new(void);
void tally_free(struct tally *tally);

typedef struct tally Tally;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tally, tally_free)

/* NULL if there is none. */
const struct tally_row *tally_find_module(const struct tally *tally, const struct process *process,
                                          const char *module);

/* The steps of a process's first driver, or NULL. */
const struct step_series *tally_find_series(const struct tally *tally,
                                            const struct process *process);
