/* Puts together the XSpaces that a helper has from a plugin's profiler, and imports them. The job
 * may have written anything into them. */
#pragma once

#include <sys/types.h>

#include "capture/definitions.h"
#include "helper_protocol.h"

struct profile_pieces;

/* `clock_offset` is that of the job's time namespace. */
struct profile_pieces *profile_pieces_new(struct definitions *definitions, pid_t pid,
                                          int64_t clock_offset);
void profile_pieces_free(struct profile_pieces *pieces);

/* The message is at least as long as its struct, and was read at `now`. */
void profile_pieces_take(struct profile_pieces *pieces, const struct helper_profile *part,
                         uint64_t now);

/* No more parts will come. */
void profile_pieces_finish(struct profile_pieces *pieces);
