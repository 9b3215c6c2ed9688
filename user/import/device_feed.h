/* Brings the pieces that a plugin's own profiler collects into a recording. */
#pragma once

#include <sys/types.h>

#include "capture/definitions.h"

struct device_feed;

struct device_feed *device_feed_new(struct definitions *definitions, pid_t pid);
void device_feed_free(struct device_feed *feed);

/* One instant, when a piece's profiler was started: by CLOCK_REALTIME, and on the capture's clock.
 */
struct feed_clock {
    uint64_t unix_start;
    uint64_t start;
};

/* Writes the devices, calls, work, ops and HLO of one XSpace, whose bytes are untrusted. Its times
 * are Unix times, or count from its profile's start. Returns false if it was damaged. */
bool device_feed_take(struct device_feed *feed, const uint8_t *xspace, size_t size,
                      struct feed_clock clock);
