#include "model/busy_time.h"

#include <stdbool.h>

#include <glib.h>

#include "base/sorted.h"

#define FIRST_TOLERANCE_NS 1000

struct interval {
    uint64_t begin;
    uint64_t end;
    uint64_t busy_ns;
    uint64_t earlier_ns; /* the sum of those before it */
};

struct busy_time {
    GArray *intervals;
    size_t limit;
    uint64_t tolerance_ns; /* no longer gap has been closed */
    bool is_shuffled;
};

#define INTERVAL(busy, index) (&g_array_index((busy)->intervals, struct interval, index))

struct busy_time *busy_time_new(size_t limit)
{
    struct busy_time *busy = g_new(struct busy_time, 1);

    *busy = (struct busy_time){g_array_new(false, false, sizeof(struct interval)), limit};
    return busy;
}

void busy_time_free(struct busy_time *busy)
{
    g_array_unref(busy->intervals);
    g_free(busy);
}

static double density(const struct interval *interval)
{
    return (double)interval->busy_ns / (double)(interval->end - interval->begin);
}

/* `later` begins no earlier than `earlier` does. */
static void join(struct interval *earlier, const struct interval *later)
{
    uint64_t overlap = MAX(MIN(earlier->end, later->end), later->begin) - later->begin;
    uint64_t both = (uint64_t)((double)overlap * density(earlier) * density(later));

    earlier->end = MAX(earlier->end, later->end);
    earlier->busy_ns = MIN(earlier->busy_ns + later->busy_ns - MIN(both, later->busy_ns),
                           earlier->end - earlier->begin);
}

static void join_neighbours(struct busy_time *busy)
{
    guint kept = 0;

    for (guint i = 0; i < busy->intervals->len; i++) {
        const struct interval *next = INTERVAL(busy, i);
        struct interval *last = kept ? INTERVAL(busy, kept - 1) : NULL;

        if (last && next->begin - MIN(last->end, next->begin) <= busy->tolerance_ns)
            join(last, next);
        else
            *INTERVAL(busy, kept++) = *next;
    }
    g_array_set_size(busy->intervals, kept);
}

static void compact(struct busy_time *busy)
{
    if (busy->is_shuffled)
        sort_by_first_words(busy->intervals->data, busy->intervals->len, sizeof(struct interval));
    busy->is_shuffled = false;
    for (join_neighbours(busy); busy->intervals->len > busy->limit; join_neighbours(busy))
        busy->tolerance_ns =
            CLAMP(2 * MIN(busy->tolerance_ns, UINT64_MAX / 2), FIRST_TOLERANCE_NS, UINT64_MAX);
}

void busy_time_add(struct busy_time *busy, struct stretch work)
{
    struct interval next = {.begin = work.begin, .end = work.end, .busy_ns = stretch_length(work)};
    struct interval *last = busy->intervals->len ? INTERVAL(busy, busy->intervals->len - 1) : NULL;

    if (work.end <= work.begin)
        return;
    if (last && work.begin >= last->begin && work.begin <= last->end &&
        last->busy_ns == last->end - last->begin) {
        last->end = MAX(last->end, work.end);
        last->busy_ns = last->end - last->begin;
        return;
    }
    busy->is_shuffled |= last && work.begin < last->begin;
    g_array_append_val(busy->intervals, next);
    if (busy->intervals->len >= 2 * busy->limit)
        compact(busy);
}

void busy_time_finish(struct busy_time *busy)
{
    compact(busy);
    for (guint i = 1; i < busy->intervals->len; i++)
        INTERVAL(busy, i)->earlier_ns =
            INTERVAL(busy, i - 1)->earlier_ns + INTERVAL(busy, i - 1)->busy_ns;
}

static size_t count_begun(const struct busy_time *busy, uint64_t time)
{
    return count_up_to(busy->intervals->data, busy->intervals->len, sizeof(struct interval), time);
}

static uint64_t busy_until(const struct busy_time *busy, uint64_t time)
{
    size_t count = count_begun(busy, time);

    if (count == 0)
        return 0;

    const struct interval *last = INTERVAL(busy, count - 1);
    return last->earlier_ns +
           (time >= last->end
                ? last->busy_ns
                : MIN((uint64_t)((double)(time - last->begin) * density(last)), last->busy_ns));
}

uint64_t busy_time_within(const struct busy_time *busy, struct stretch stretch)
{
    return stretch.end > stretch.begin
               ? MIN(busy_until(busy, stretch.end) - busy_until(busy, stretch.begin),
                     stretch.end - stretch.begin)
               : 0;
}

struct stretch busy_time_next_gap(const struct busy_time *busy, uint64_t time)
{
    size_t count = count_begun(busy, time);
    const struct interval *last = count ? INTERVAL(busy, count - 1) : NULL;

    if (last && time < last->end && density(last) < 1)
        return (struct stretch){time - MIN(busy->tolerance_ns, time - last->begin),
                                time + MIN(busy->tolerance_ns, last->end - time)};
    return last && count < busy->intervals->len
               ? (struct stretch){last->end, INTERVAL(busy, count)->begin}
               : (struct stretch){0};
}
