/* What each module, scope, function and op costs per step in two sets of captures, and whether it
 * has changed. */
#pragma once

#include "analysis/run_pairs.h"

enum compared_kind {
    COMPARED_STEP,
    COMPARED_FUNCTION, /* in wall time, with all that it calls */
    COMPARED_MODULE,
    COMPARED_SCOPE,
    COMPARED_OP,
    COMPARED_SOURCE, /* a function of the user's, since an edit moves lines */
    COMPARED_KIND_COUNT
};

struct compared_row {
    enum compared_kind kind;
    char *name;
    double before_ns, after_ns, noise_ns;
    bool has_changed;
    bool is_users;           /* of a function */
    char *line;              /* of a function: the one that explains most of its change, or NULL */
    struct stretches *costs; /* these two are private */
    GHashTable *lines[2];
};

/* One loop of one process. */
struct compared_loop {
    GPtrArray *rows; /* by kind, so the step's is the first, and then the biggest change first */
    uint64_t steps[2];
    uint32_t pids[2]; /* in each side's first capture */
    uint32_t rank;    /* plus 1, or 0 */
    char *name;
};

/* A line's live arrays at the end of each side's first capture. */
struct compared_line {
    char *name;
    uint64_t bytes[2];
    enum memory_role role;
};

static inline uint64_t compared_line_change(const struct compared_line *line)
{
    return MAX(line->bytes[0], line->bytes[1]) - MIN(line->bytes[0], line->bytes[1]);
}

struct comparison {
    GPtrArray *loops; /* the foremost first; none if `steps_differ` */
    GPtrArray *lines; /* the biggest change first; none unless both captures have memory data */
    GPtrArray *notices;
    size_t runs[2];
    const char *damaged; /* the path of a capture that is damaged or ends early, or NULL */
    bool steps_differ;   /* the captures share no unit of work */
    bool is_coarse;      /* the runs were traced in different ways */
    char *step;          /* the name that they are all read with, or NULL */
    bool has_memory[2];
};

/* The first `before` of the paths are one side, and the rest the other. Neither is empty.
 * `step` is as --step gives it, or NULL. */
struct comparison *comparison_new(char *const *paths, size_t before, size_t count, const char *step,
                                  GError **error);
void comparison_free(struct comparison *comparison);

typedef struct comparison Comparison;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Comparison, comparison_free)
