/* What a finding's rule looks at, and what the rules share. Most rules are a predicate on a
 * driver's rows, a share that the lower end of its interval must reach, and some words. */
#pragma once

#include "analysis/ranks.h"
#include "base/clock.h"
#include "base/text.h"
#include "findings/table.h"
#include "model/frame_marks.h"

#define LEAST_STEPS 3
#define LEAST_LAUNCHES 50
#define LEAST_LENGTH (200 * NS_PER_MS)
#define GPU_SHARE 0.8 /* of a step, from which the GPU sets the pace */

struct finding {
    const char *kind; /* NULL if a rule has found nothing */
    const char *title;
    char *evidence;
    const char *next_step;
    struct estimate cost;          /* the time that following that would save; 0 if it is unknown */
    const struct source *source;   /* the user's line, or NULL */
    bool is_fatal;                 /* the job has stopped, so this comes before all others */
    const struct process *process; /* if it is about one. Of a kind, only the costliest is shown */
    const char *job;               /* if it is about a job's ranks, while rules are tried */
};

#define NO_FINDING ((struct finding){0})

/* Of all the threads, in cores. */
struct cpu_use {
    double running;
    double ready;     /* waiting for a CPU, and not for its quota */
    double displaced; /* the part of that in which other processes had it */
    unsigned busy_threads;
};

struct facts {
    const struct timeline *timeline;
    const struct tally *tally;
    uint64_t duration_ns;
    GPtrArray *drivers; /* the first that leads, of each process */
    GPtrArray *ranks;   /* every job's processes, matched */
    struct cpu_use cpu;
    GPtrArray *findings; /* so far */
};

/* A rule is tried once on the recording, on the driver of each process, or on the processes of each
 * job until it finds something. Those may be from several captures. */
typedef struct finding recording_rule(const struct facts *facts);
typedef struct finding driver_rule(const struct facts *facts, const struct driver *driver);
typedef struct finding job_rule(struct rank_row *const *ranks, guint count);

#define DECLARE_RULE(name, subject) subject##_rule find_##name;
FINDINGS(DECLARE_RULE)

/* These ask what has been found about a process or its job. With NULL, about anything. */
bool facts_has(const struct facts *facts, const char *kind, const struct process *process);
/* Whether GPUs set the pace of every main loop, so that more CPU time would not help. */
bool facts_is_gpu_bound(const struct facts *facts);

/* Of the driver's process, in its steady time. */
double facts_count_launches(const struct facts *facts, const struct driver *driver,
                            bool only_eager);

/* Whether the thread is in a framework's dispatch, or in its Python. */
bool row_is_in_framework(const struct row *row);

/* Among the rows of its steady time that no finding has claimed, outside imports. */
struct match driver_match(const struct driver *driver, row_predicate *predicate,
                          const void *context);

/* Whether that surely is this share of the time. If so, its rows are claimed. */
bool driver_claim(const struct driver *driver, row_predicate *predicate, const void *context,
                  double least_share, struct match *match);

static inline double match_percent(const struct match *match)
{
    return 100 * share(match->time.ns, match->whole_ns);
}

/* The time of its steps or, if it has none, its steady time. */
struct stretch driver_stepping(const struct driver *driver);

/* How much of its steps' time a GPU is busy or, if that was not measured, has work queued. */
double driver_gpu_share(const struct driver *driver);

/* The part of that in which a GPU was only in a collective. */
double driver_exposed_share(const struct facts *facts, const struct driver *driver);

/* Of the process's GPU that was idle longest for that cause. */
uint64_t facts_idle_ns(const struct facts *facts, const struct process *process,
                       enum idle_cause cause);

bool driver_has_gpu_times(const struct driver *driver);

/* What a driver's calls are counted by: "a step" if none went uncounted, or else "a second".
 * Returns how many it had. */
double driver_count_units(const struct driver *driver, const char **words);

/* Two arguments, for "%s%s". */
#define WITH_LINE(words, line) (line) ? (words) : "", (line) ? (line)->name : ""
#define AT(line) WITH_LINE(" at ", line)
