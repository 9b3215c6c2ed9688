/* One process's groups of probes, which go on and off as the governor says. */
#pragma once

#include "budget/governor.h"
#include "record/drain.h"

/* What all processes share. */
struct probing {
    struct loader *loader;
    struct drain *drain;
    struct governor *governor;
    struct helpers *helpers; /* or NULL */
    bool compiles_only;
    struct memory_watch *memory; /* or NULL */
    struct gpu_watch *gpus;      /* or NULL */
};

struct probe_groups;

struct probe_groups *probe_groups_new(const struct probing *probing, pid_t pid);

/* Detaches everything. An exit, an exec and the stop each close the windows in the capture. */
void probe_groups_free(struct probe_groups *probes);

/* A group may have probes in several files. A plan that it has already is passed over. What `plan`
 * points to must outlast the process. */
void probe_groups_add(struct probe_groups *probes, const struct probe_plan *plan);

/* While they are held, a framework's groups stay paused. */
void probe_groups_hold(struct probe_groups *probes, bool is_held);

void probe_groups_remove(struct probe_groups *probes, unsigned group);

/* Adds up what the probes have cost since the last call, and pauses or resumes them. */
void probe_groups_govern(struct probe_groups *probes, const struct process_counts *counts,
                         bool closely);

/* Lets go of the probes that the keeper has removed. They come back when they are next governed. */
void probe_groups_take_lapse(struct probe_groups *probes);

bool probe_groups_is_on(const struct probe_groups *probes, unsigned group);
bool probe_groups_is_paused(const struct probe_groups *probes, unsigned group);
