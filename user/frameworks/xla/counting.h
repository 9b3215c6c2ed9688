/* Writes one process's launch counts into the capture, as often as they can be read cheaply. */
#pragma once

#include "record/probe_groups.h"

struct counting;

/* Takes the first reading. NULL if this jaxlib or this Python gives none. Borrows its arguments. */
struct counting *counting_new(const struct probing *probing, pid_t pid,
                              const struct runtime_facts *facts);
void counting_free(struct counting *counting);

/* These two take NULL too. The first reads only if a reading is due. */
void counting_update(struct counting *counting);
void counting_finish(struct counting *counting);
