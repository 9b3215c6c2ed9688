/* When a device was busy: the union of intervals that come in any order.
 *
 * It is exact up to a limit on their number. Past that, the shortest gaps are closed, and a stretch
 * keeps only how much of it was busy. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/clock.h"

struct busy_time;

struct stretch {
    uint64_t begin;
    uint64_t end;
};

static inline uint64_t stretch_length(struct stretch stretch)
{
    return elapsed(stretch.begin, stretch.end);
}

/* Makes it reach over the other too. One of all zeros has reached over nothing yet. */
static inline void stretch_widen(struct stretch *stretch, struct stretch other)
{
    if (!stretch->end || other.begin < stretch->begin)
        stretch->begin = other.begin;
    if (other.end > stretch->end)
        stretch->end = other.end;
}

struct busy_time *busy_time_new(size_t limit);
void busy_time_free(struct busy_time *busy);
void busy_time_add(struct busy_time *busy, struct stretch work);

/* Call this once, after the last addition and before any question. */
void busy_time_finish(struct busy_time *busy);

uint64_t busy_time_within(const struct busy_time *busy, struct stretch stretch);

/* The first gap that ends after `time`; empty if there is none. Where gaps were closed, the longest
 * that there could be around `time`. */
struct stretch busy_time_next_gap(const struct busy_time *busy, uint64_t time);
