#include "replay/damage.h"

#include <inttypes.h>

#include "base/text.h"
#include "replay/notices.h"
#include "replay/processes.h"
#include "replay/windows.h"

#define DAMAGED "capture_damaged after unread_bytes"
#define REMEDY "(if this is a copy, copy it again)"

void damage_take(struct replay *replay, const struct record *record)
{
    struct damage *damage = &replay->damage;
    uint64_t now = replay->timeline->end;

    damage->first_at = damage->first_at ? damage->first_at : now;
    damage->bytes += record->damage.bytes;
    if (!record->damage.bytes || damage->is_in_gap)
        return;
    damage->gap_begin = now;
    damage->is_in_gap = true;
    damage->gaps++;
    windows_suspend(replay, now);
}

void damage_recover(struct replay *replay, const struct record *record)
{
    uint64_t now = replay->timeline->end;

    if (replay->damage.is_in_gap && record_is_in_time_order(record)) {
        replay_mark(replay, NULL, "Lost events", "the capture is damaged", replay->damage.gap_begin,
                    now);
        replay->damage.is_in_gap = false;
        windows_resume(replay, now);
    }
    if (record->type == RECORD_SWITCH)
        windows_confirm(replay, NULL, GROUP_SCHED, record->time);
    else if (record->type == RECORD_SAMPLE)
        windows_confirm(replay, NULL, GROUP_SAMPLES, record->time);
    else if (record->type == RECORD_OFF_CPU)
        windows_confirm(replay, NULL, GROUP_CLOCKS, record->time);
    else if (record->type == RECORD_READING)
        windows_expect(replay, processes_find(replay, record->reading.pid), GROUP_LAUNCH);
    else if ((record->type == RECORD_BEGIN || record->type == RECORD_END) &&
             (uint32_t)record->span.pid && record->span.group < GROUP_COUNT)
        windows_confirm(replay, processes_find(replay, record->span.pid), record->span.group,
                        record->time);
}

void damage_explain(struct replay *replay, uint64_t unread_bytes)
{
    struct timeline *timeline = replay->timeline;
    const struct damage *damage = &replay->damage;

    if (damage->first_at && damage->bytes)
        replay_notice(replay, timeline->end, DAMAGED,
                      "the capture is damaged after %s: %" PRIu64
                      " bytes cannot be read. What follows them was read, but lacks the ops and "
                      "stacks that were first seen in them " REMEDY,
                      DURATION(damage->first_at - timeline->begin), damage->bytes);
    else if (damage->first_at)
        replay_notice(replay, timeline->end, DAMAGED,
                      "the capture is damaged at about %s, but that could be put right, so "
                      "%d bytes are lost " REMEDY,
                      DURATION(damage->first_at - timeline->begin), 0);
    if (unread_bytes)
        replay_notice(replay, timeline->end, DAMAGED,
                      "the capture is truncated or damaged after %s: its last %" PRIu64
                      " bytes cannot be read " REMEDY,
                      DURATION(timeline->end - timeline->begin), unread_bytes);
    else if (!timeline->quality.complete)
        replay_notice(replay, timeline->end, "capture_unfinished after",
                      "the capture ends early, after %s: jitscope was killed or is still "
                      "recording, or the file is truncated",
                      DURATION(timeline->end - timeline->begin));
    timeline->quality.complete &= !unread_bytes && !damage->first_at && !damage->is_in_trace;
}
