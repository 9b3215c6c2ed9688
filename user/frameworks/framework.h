/* What jitscope asks of a framework. The rest of the recorder knows frameworks only through this,
 * and docs/extending.md says how to add one. */
#pragma once

#include "frameworks/roles.h"
#include "target/maps.h"

enum check_result {
    CHECK_FINE,
    CHECK_LIMITED,
    CHECK_FAILED
};

#define OTHER_BUILD " (docs/compatibility.md lists the builds that work)"

/* Takes the rows of `jitscope doctor`. */
struct checker {
    void (*add)(struct checker *checker, enum check_result result, const char *name,
                const char *detail);
};

/* Any member may be NULL. */
struct framework {
    const char *name;                  /* of the package whose version people know it by */
    const struct group_traits *groups; /* those that no other framework describes */
    size_t group_count;

    /* A process that has mapped this library is a job. */
    const struct mapping *(*find_mapping)(const GPtrArray *mappings);
    /* Fills in its facts and plans its probes. Fails only if the process cannot be looked into. */
    bool (*inspect)(struct inspection *inspection, GError **error);
    void (*check)(const struct inspection *inspection, struct checker *checker);
    void (*tell_bpf)(const struct facts *facts, struct loader *loader, pid_t pid);
    /* Its state for one job, which its roles share. */
    void *(*attach)(struct job *job);
    void (*detach)(void *state);

    const struct op_runtime *ops;
    const struct code_generator *code;
    const struct device_tracer *devices;
    const struct event_reader *events;
    const struct counter_reader *counters;
    const struct memory_reader *memory;
};

/* There is only one, which the framework FRAMEWORK_INTERPRETER defines. */
extern const struct interpreter the_interpreter;

/* By enum framework_id. That of NO_FRAMEWORK does nothing. */
extern const struct framework *const frameworks[FRAMEWORK_COUNT];

/* Runs a statement for each framework that has the member, with `id` declared. */
#define EACH_FRAMEWORK(id, member)                                                                 \
    for (unsigned(id) = 0; (id) < FRAMEWORK_COUNT; (id)++)                                         \
        if (frameworks[id]->member)

/* The library that makes a process a job, or NULL. */
const struct mapping *frameworks_find_mapping(const GPtrArray *mappings);

/* What has been learnt about reading one process's memory. All zeros at first. */
struct memory_readers {
    void *states[FRAMEWORK_COUNT];
};

/* Fills a new snapshot, for any part. */
void frameworks_read_memory(struct memory_readers *readers, const struct facts *facts,
                            struct memory_snapshot *snapshot);
void frameworks_forget_memory(struct memory_readers *readers);

/* For each group, those of --probe included. */
const struct group_traits *frameworks_group_traits(void);
const char *frameworks_group_name(unsigned group);
