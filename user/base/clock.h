/* The two clocks, in nanoseconds. Every time in a capture is on the first. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

static inline uint64_t elapsed(uint64_t from, uint64_t to)
{
    return to > from ? to - from : 0;
}

static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

/* How far CLOCK_BOOTTIME is ahead in a time namespace, from the text of /proc/PID/timens_offsets.
 * That may be NULL, as on a kernel without such namespaces. */
int64_t clock_parse_offset(const char *offsets);

/* CLOCK_BOOTTIME outside any time namespace, which is what BPF and perf events have. */
uint64_t clock_now(void);

static inline uint64_t clock_unix(void)
{
    return clock_read(CLOCK_REALTIME);
}
