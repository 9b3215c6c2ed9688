/* Saving checkpoints holds up the loop. */
#include <inttypes.h>

#include "base/text.h"
#include "findings/advice.h"
#include "findings/inquiry.h"

#define LEAST_SHARE 0.08

static bool judge_loop(const struct inquiry *inquiry, const struct step_series *series)
{
    struct saving saving = holdup_log_find(inquiry->tally->holdups, series->process).saving;
    uint64_t held_ns = series->all.asides[ASIDE_CHECKPOINT];
    uint64_t steps = series->all.steps_with[ASIDE_CHECKPOINT];
    /* While nothing of the job's runs, a save is waiting for its storage. */
    uint64_t whole_ns = MAX(held_ns, saving.copying_ns + saving.serialising_ns + saving.writing_ns);
    double copying = share(saving.copying_ns, whole_ns);
    double serialising = share(saving.serialising_ns, whole_ns);
    double cost = share(held_ns, series->all.wall_ns);
    g_autofree char *held = text_from_duration(held_ns);
    uint64_t all_ns =
        saving.stepping_ns + inquiry_scale_waits(inquiry, saving.asleep_ns, saving.reach);

    cost = inquiry_limit_share(inquiry, series, cost, MAX(all_ns, held_ns));
    if (cost < LEAST_SHARE || held_ns < LEAST_LENGTH / 4)
        return false;

    GString *text = g_string_new(NULL);
    g_string_printf(
        text,
        "Saving%s%s held up %" PRIu64 " step%s for %s: about %.0f%% in the copy "
        "to the host, %.0f%% in serialisation, and %.0f%% in writing to the "
        "disk or waiting for it.%s",
        saving.line.source ? " at " : "", saving.line.source ? saving.line.source->name : "", steps,
        plural(steps), held, 100 * copying, 100 * serialising,
        100 * MAX(1 - copying - serialising, 0),
        !inquiry_has_waits(inquiry) ? " Scheduling had gaps, in which a save can be missed." : "");
    inquiry_note_estimate(inquiry, series, text, cost,
                          MAX(saving.stepping_ns + saving.asleep_ns, held_ns));
    inquiry_add(
        inquiry,
        (struct finding){"checkpointing", "Saving checkpoints", g_string_free(text, false),
                         copying > 0.5
                             ? "Save less often, or save less: the loop has to wait for the copy."
                             : advice_for(saving.frontend, "checkpointing", NULL),
                         cost, saving.line.source});
    return true;
}

void find_checkpointing(const struct inquiry *inquiry)
{
    inquiry_try_loops(inquiry, judge_loop);
}
