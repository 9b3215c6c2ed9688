/* Follows the records as they are written: keeps the metrics, and notices what is worth a dump.
 * Thread-safe. */
#pragma once

#include "agent/metrics.h"
#include "capture/output.h"

struct watch;

struct incident {
    enum dump_reason reason;
    uint64_t time;
    uint64_t length; /* of the step */
    uint32_t pid;
    char text[128];
};

struct watch *watch_new(void);
void watch_free(struct watch *watch);

/* An output that watches what it passes on to `next`. A RECORD_START begins afresh, with the
 * metrics kept. */
struct record_output *watch_output(struct watch *watch, struct record_output *next);

/* Takes an incident that happened before `time`. Each reason gives at most one a minute. */
bool watch_take_incident(struct watch *watch, uint64_t time, struct incident *incident);

void watch_count_dump(struct watch *watch, enum dump_reason reason, bool written);
void watch_count_refusal(struct watch *watch);
void watch_set_flight_bytes(struct watch *watch, uint64_t bytes);

char *watch_render(struct watch *watch, uint32_t user);
