/* The times in CUPTI's records, as CLOCK_BOOTTIME.
 *
 * CUPTI's own clock is the time of day. Kineto, PyTorch's profiler, replaces it with the
 * processor's time stamp counter (TSC) and leaves that in place. A clock cannot be taken out again,
 * and registering another corrupts the times of later sessions, so the helper reads both. They are
 * decades apart, and each time shows which of them it is from. */
#include "helper.h"

#define READINGS 4
#define TOLERANCE UINT64_C(5000) /* ns; a smaller change would only make kernels overlap */
#define EARLIEST_WORK (1000 * MILLISECOND)  /* before the session */
#define LATEST_WORK (3600000 * MILLISECOND) /* after a reading of the TSC */

struct reading {
    uint64_t value;
    uint64_t boot_time;
};

struct tsc_scale {
    struct reading at;
    double ns_per_tick;
};

static uint64_t began_at;
static _Atomic uint64_t day_offset;
static struct reading first_tsc;
static struct tsc_scale scales[2]; /* one is written while other threads read the other */
static atomic_uint current_scale;

static uint64_t time_of_day(void)
{
    return read_clock(CLOCK_REALTIME);
}

static uint64_t tsc(void)
{
    return __builtin_ia32_rdtsc();
}

/* Of a few readings, the one that was interrupted least. */
static struct reading read_beside_boot_time(uint64_t (*clock)(void))
{
    uint64_t shortest = UINT64_MAX;
    struct reading best = {0};

    for (int i = 0; i < READINGS; i++) {
        uint64_t before = boot_time();
        uint64_t value = clock();
        uint64_t length = boot_time() - before;

        if (length < shortest) {
            shortest = length;
            best = (struct reading){.value = value, .boot_time = before + length / 2};
        }
    }
    return best;
}

static bool differ(uint64_t a, uint64_t b)
{
    return a - b + TOLERANCE > 2 * TOLERANCE;
}

static uint64_t from_tsc(uint64_t ticks)
{
    const struct tsc_scale *scale = &scales[current_scale];
    double ns = (double)(int64_t)(ticks - scale->at.value) * scale->ns_per_tick;

    return ns > -(double)scale->at.boot_time && ns < (double)LATEST_WORK
               ? scale->at.boot_time + (uint64_t)(int64_t)ns
               : 0;
}

uint64_t clock_day_offset(void)
{
    struct reading day = read_beside_boot_time(time_of_day);

    return day.value - day.boot_time;
}

void clock_calibrate(void)
{
    uint64_t offset = clock_day_offset();
    struct reading now = read_beside_boot_time(tsc);

    if (differ(offset, day_offset))
        day_offset = offset;
    if (differ(from_tsc(now.value), now.boot_time)) {
        scales[!current_scale] =
            (struct tsc_scale){.at = now,
                               .ns_per_tick = (double)(now.boot_time - first_tsc.boot_time) /
                                              (double)(now.value - first_tsc.value)};
        current_scale = !current_scale;
    }
}

void clock_begin(void)
{
    began_at = boot_time();
    first_tsc = read_beside_boot_time(tsc);
    nap();
    clock_calibrate();
}

uint64_t clock_convert(uint64_t time)
{
    uint64_t converted = time > day_offset ? time - day_offset : from_tsc(time);

    return converted + EARLIEST_WORK > began_at ? converted : 0;
}
