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
};

struct probed;

struct probed *probed_new(const struct probing *probing, pid_t pid);

/* Detaches everything. An exit, an exec and the stop each close the windows in the capture. */
void probed_free(struct probed *probed);

/* What `plan` points to must outlast the process. */
void probed_add(struct probed *probed, unsigned group, const struct probe_plan *plan);

void probed_remove(struct probed *probed, unsigned group);

/* Adds up what the probes have cost since the last call, and pauses or resumes them. */
void probed_govern(struct probed *probed, const struct census *census);

bool probed_is_on(const struct probed *probed, unsigned group);
