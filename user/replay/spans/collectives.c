#include "replay/spans/collectives.h"

#include "replay/processes.h"

#define MAX_RANKS (1U << 20)

void collectives_begin_span(struct replay *replay, struct open_span *open,
                            const struct record *record)
{
    struct process_work *work = open->thread->process->work;

    if (open->kind != SPAN_COLLECTIVE)
        return;
    open->queued_ns = MIN(record->span.detail, open->begin);
    open->place = record->span.place;
    if (work->collectives++ == 0)
        work->collectives_since = open->begin;
}

/* Gloo runs several of PyTorch's at once, and each has a number. Those of an execution have none,
 * and each device takes part on a thread of its own, so there the overlap counts once. */
void collectives_end_span(struct replay *replay, const struct open_span *open,
                          const struct span *span)
{
    if (open->kind != SPAN_COLLECTIVE)
        return;

    const struct process *process = open->thread->process;
    const struct open_span *numbered =
        open->key ? open : processes_find_open(process, SPAN_EXECUTION);
    uint64_t since = process->work->collectives_since;
    struct collective collective = {.process = process,
                                    .begin = open->key ? open->begin - open->queued_ns : since,
                                    .end = MAX(span->end, MAX(since, open->begin)),
                                    .busy_ns = elapsed(since, span->end),
                                    .run_id = numbered ? (uint32_t)numbered->key : 0,
                                    .has_run_id = numbered,
                                    .is_from_queueing = open->queued_ns,
                                    .joins = open->place,
                                    .truncated = span->truncated};

    process->work->collectives--;
    process->work->collectives_since = collective.end;
    EMIT(replay, collective, &collective);
}

void collectives_take_rank(struct replay *replay, const struct record *record)
{
    if (record->rank.index < record->rank.count && record->rank.count <= MAX_RANKS)
        processes_find(replay, record->rank.pid)->rank =
            (struct membership){catalog_text(replay->timeline->catalog, record_string(record, 0)),
                                (uint32_t)record->rank.index, (uint32_t)record->rank.count};
}
