/* A GPU that a target uses is failing, or is throttled while it is busy. */
#include <inttypes.h>

#include "findings/facts.h"
#include "model/gpu_health.h"

#define LEAST_SILENCE (10 * NS_PER_SECOND) /* a healthy driver can be busy for a few seconds */
#define LEAST_READINGS 3
#define THROTTLED_SHARE 0.25 /* of the readings in which it was busy */

#define FAILING_ADVICE                                                                             \
    "Move the job to another GPU, and give this one's UUID and the Xid lines of `dmesg` to "       \
    "whoever "                                                                                     \
    "runs the machine."

static const struct {
    const char *cause, *advice;
} throttles[THROTTLE_COUNT] = {
    [THROTTLE_HEAT] = {.cause = "heat",
                       .advice = "Have its cooling checked, or move the job to another GPU."},
    [THROTTLE_POWER_BRAKE] = {.cause = "the machine's power brake",
                              .advice = "Have the machine's power supplies checked, or move the "
                                        "job to another one."},
    [THROTTLE_HARDWARE] = {.cause = "its hardware's protection",
                           .advice = "Have its cooling and power checked, or move the job to "
                                     "another GPU."},
    [THROTTLE_POWER_LIMIT] = {.cause = "a lowered power limit",
                              .advice = "Ask whoever runs the machine whether that limit is meant "
                                        "(`nvidia-smi -q -d POWER` shows it)."},
};

/* Each of these two gives the rest of a sentence about the GPU, or NULL. */
static char *describe_failure(const struct gpu_health *gpu)
{
    if (gpu->xid)
        return g_strdup_printf("reported Xid %" PRIu64 ", which is %s", gpu->xid,
                               gpu_xid_meaning(gpu->xid));
    if (gpu_fault_meaning(gpu->faults))
        return g_strdup(gpu_fault_meaning(gpu->faults));
    if (gpu->new_uncorrected)
        return g_strdup_printf("had %" PRIu64 " ECC error%s that could not be corrected",
                               gpu->new_uncorrected, plural(gpu->new_uncorrected));
    if (gpu->latest.silent_ns >= LEAST_SILENCE)
        return g_strdup_printf("has not answered NVML for %s, so it or the driver is stuck",
                               DURATION(gpu->latest.silent_ns));
    return NULL;
}

static enum gpu_throttle find_commonest_throttle(const struct gpu_health *gpu)
{
    enum gpu_throttle commonest = THROTTLE_HEAT;

    for (enum gpu_throttle throttle = commonest; throttle < THROTTLE_COUNT; throttle++)
        if (gpu->throttling[throttle].readings > gpu->throttling[commonest].readings)
            commonest = throttle;
    return commonest;
}

static char *describe_throttling(const struct gpu_health *gpu)
{
    enum gpu_throttle throttle = find_commonest_throttle(gpu);
    const struct throttling *seen = &gpu->throttling[throttle];

    if (seen->readings < LEAST_READINGS ||
        share(seen->readings, gpu->busy_readings) < THROTTLED_SHARE)
        return NULL;

    GString *text = g_string_new(NULL);
    g_string_printf(text,
                    "was held to %" PRIu64 " of its %" PRIu64 " MHz by %s, in %" PRIu64
                    " of the %" PRIu64 " readings in which it was busy",
                    seen->clock_sum / seen->readings, gpu_gauge(&seen->latest, GAUGE_MAX_CLOCK),
                    throttles[throttle].cause, seen->readings, gpu->busy_readings);
    if (throttle == THROTTLE_HEAT && gpu_knows(&seen->latest, GAUGE_TEMPERATURE))
        g_string_append_printf(text, ". It was at %" PRIu64 " °C",
                               gpu_gauge(&seen->latest, GAUGE_TEMPERATURE));
    if (throttle == THROTTLE_POWER_LIMIT)
        g_string_append_printf(text, ". The limit is %" PRIu64 " W, and its default %" PRIu64 " W",
                               gpu_watts(&seen->latest, GAUGE_POWER_LIMIT),
                               gpu_watts(&seen->latest, GAUGE_DEFAULT_POWER_LIMIT));
    return g_string_free(text, false);
}

static void append_gpu(GString *text, const struct gpu_health *gpu, const char *trouble)
{
    g_string_append_printf(text, "%sGPU %u of nvidia-smi", text->len ? " " : "", gpu->latest.index);
    if (*gpu->uuid)
        g_string_append_printf(text, " (%s, %s)", gpu->name, gpu->uuid);
    g_string_append_printf(text, " %s.%s", trouble,
                           gpu->is_presumed ? " NVML did not say whether the job uses it." : "");
}

/* How much faster the job would be is not known, since not all work follows the cores' clock. */
struct finding find_gpu_unhealthy(const struct facts *facts)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct finding finding = {.kind = "gpu_unhealthy", .title = "Throttled GPU"};

    EACH (const struct gpu_health, gpu, facts->timeline->gpu_health) {
        g_autofree char *failure = gpu ? describe_failure(gpu) : NULL;
        g_autofree char *throttling = gpu && !failure ? describe_throttling(gpu) : NULL;

        if (failure || throttling)
            append_gpu(text, gpu, failure ? failure : throttling);
        if (failure) {
            finding.title = "Failing GPU";
            finding.next_step = FAILING_ADVICE;
            finding.is_fatal |= !gpu->is_presumed && (gpu->xid || gpu->faults & GPU_FAULT_LOST);
        } else if (throttling && !finding.next_step) {
            finding.next_step = throttles[find_commonest_throttle(gpu)].advice;
        }
    }
    if (!text->len)
        return NO_FINDING;
    finding.evidence = g_strdup(text->str);
    return finding;
}
