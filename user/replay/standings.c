#include "replay/standings.h"

#include "base/clock.h"
#include "replay/processes.h"

#define MAX_STANDINGS 1024

void standings_take_reading(struct replay *replay, const struct record *record)
{
    GArray *all = processes_find(replay, record->standing.pid)->standings;
    guint kept = 0;

    if (!all)
        return;
    EACH_ITEM (const struct standing, standing, all)
        if (standing->source != record->standing.source)
            g_array_index(all, struct standing, kept++) = *standing;
    g_array_set_size(all, kept);
}

/* A process has a communicator for each of its GPUs, and has come as far as the last of them. */
static bool merge(GArray *all, const struct standing *added)
{
    EACH_ITEM (struct standing, known, all) {
        if (known->source == added->source && known->group == added->group &&
            known->name == added->name) {
            *known = added->number < known->number ? *added : *known;
            return true;
        }
    }
    return false;
}

void standings_take(struct replay *replay, const struct record *record)
{
    struct timeline *timeline = replay->timeline;
    struct process *process = processes_find(replay, record->standing.pid);

    if (!process->standings)
        process->standings = g_array_new(false, false, sizeof(struct standing));
    if (record->standing.source >= STANDING_SOURCE_COUNT ||
        process->standings->len == MAX_STANDINGS)
        return;

    struct standing standing = {
        .source = (enum standing_source)record->standing.source,
        .name = catalog_text(timeline->catalog, record_string(record, 0)),
        .group_name = catalog_text(timeline->catalog, record_string(record, 1)),
        .group = record->standing.group,
        .number = record->standing.number,
        .read_at = timeline->unix_begin + elapsed(timeline->begin, record->time),
        .still_ns = record->standing.still_ns,
        .pending_ns = record->standing.pending_ns,
        .bytes = record->standing.bytes,
        .has_all = record->standing.has_all};
    if (standing.source != STANDING_FROM_NCCL || !merge(process->standings, &standing))
        g_array_append_val(process->standings, standing);
}
