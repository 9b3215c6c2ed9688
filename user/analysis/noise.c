#include "analysis/noise.h"

#include <math.h>
#include <stdlib.h>

#include <glib.h>

#define STANDARD_ERRORS 3.5 /* about 99.5% for 8 stretches on each side */
#define DRIFT 0.04          /* between two runs of one program, where that was not measured */
#define LEAST_DRIFT 0.02
#define ERROR_OF_MEDIAN 1.86 /* for each unit of the median deviation, with normal noise */

/* Of one side. Each variance is that of the estimate before it. */
struct estimate {
    double mean, variance;
    double median, median_variance;
    double run_variance;
};

static int compare_doubles(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static double sort_for_median(double *values, size_t count)
{
    qsort(values, count, sizeof(*values), compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* The stretches are equally long, so one with short steps holds more of them, and weighs more. */
static struct estimate estimate_run(struct stretches costs, const double *step_ns, size_t count)
{
    struct estimate run = {0};
    double pace = 0;

    for (size_t i = 0; i < count; i++)
        pace += 1 / MAX(step_ns[i], 1);
    for (size_t i = 0; i < count; i++)
        run.mean += costs.ns[i] / MAX(step_ns[i], 1) / pace;
    for (size_t i = 0; i < count; i++)
        run.variance += pow((costs.ns[i] - run.mean) / MAX(step_ns[i], 1) / pace, 2) *
                        (double)count / (double)(count - 1);

    run.median = sort_for_median(costs.ns, count);
    for (size_t i = 0; i < count; i++)
        costs.ns[i] = fabs(costs.ns[i] - run.median);
    run.median_variance =
        pow(ERROR_OF_MEDIAN * sort_for_median(costs.ns, count), 2) / (double)count;
    return run;
}

static struct estimate estimate_side(struct runs runs)
{
    struct estimate side = {0};
    double count = (double)runs.count;
    double squares = 0;

    for (size_t i = 0; i < runs.count; i++) {
        struct estimate run = estimate_run(runs.costs[i], runs.steps[i].ns, runs.counts[i]);

        side.mean += run.mean / count;
        side.variance += run.variance / count / count;
        side.median += run.median / count;
        side.median_variance += run.median_variance / count / count;
        squares += run.mean * run.mean;
    }
    if (runs.count > 1)
        side.run_variance = MAX(squares / count - side.mean * side.mean, 0) / (count - 1);
    return side;
}

/* About Student's t, for three false alarms in a hundred. */
static double quantile(size_t freedom)
{
    return 2.17 + 3.4 / ((double)freedom - 1);
}

/* Student's t again, where a side has only two or three steps. */
static double count_errors(size_t stretches)
{
    return stretches > 3 ? STANDARD_ERRORS : stretches == 3 ? 5.6 : 14.1;
}

struct difference noise_compare(struct runs before, struct runs after, bool is_timed)
{
    struct estimate a = estimate_side(before);
    struct estimate b = estimate_side(after);
    size_t fewest = MIN(before.counts[0], after.counts[0]);
    double within = count_errors(fewest) * sqrt(a.variance + b.variance);
    double steady = STANDARD_ERRORS * sqrt(a.median_variance + b.median_variance);
    double shift = b.median - a.median;
    bool has_runs = before.count > 1 && after.count > 1;
    double between =
        has_runs
            ? MAX(quantile(before.count + after.count - 2) * sqrt(a.run_variance + b.run_variance),
                  LEAST_DRIFT * a.mean)
            : DRIFT * a.mean;

    /* A pause or a phase in both runs makes their means uncertain, and yet the usual step may have
     * changed beyond doubt. */
    if (is_timed && fewest > 3 && fabs(shift) > MAX(steady, DRIFT * a.median) &&
        shift * (b.mean - a.mean) > 0)
        within = MIN(within, steady * a.mean / MAX(a.median, 1));
    return (struct difference){a.mean, b.mean, MAX(within, between)};
}
