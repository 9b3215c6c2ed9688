/* The parts of an XSpace that hold no events. */
#pragma once

#include <stdio.h>

#include "interner.h"
#include "model/timeline.h"
#include "xplane.pb-c.h"

#define SPACE_PLANE_FIELD 1
#define PLANE_LINE_FIELD 3
#define PLANE_EVENT_METADATA_FIELD 4
#define PLANE_STAT_METADATA_FIELD 5
#define LINE_EVENT_FIELD 4
#define EVENT_OFFSET_FIELD 2
#define EVENT_DURATION_FIELD 3

/* `names` are those of a plane's stats. */
Xplane__Stat xspace_stat(struct interner *names, const struct span_arg *arg);
void xspace_put_names(GByteArray *out, unsigned field, const struct interner *names);

/* A GPU plane's own fields. */
void xspace_put_device(GByteArray *out, struct interner *names, const struct gpu_device *device);

/* Whole planes. */
void xspace_put_environment(GByteArray *out, uint64_t unix_begin, uint64_t length);
void xspace_write_programs(FILE *file, const struct timeline *timeline);
