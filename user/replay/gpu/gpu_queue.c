/* The executions that a process has queued for its GPUs, and that are not done yet.
 *
 * An execution on a GPU returns once its work is queued. It keeps a reservation of a place in the
 * device's queue, which XLA releases when the GPU has done that work. So the probes alone show when
 * a launch is done, with no CUPTI. Where CUPTI's records tell that sooner, they count. */
#include "replay/gpu/gpu_queue.h"

#include "replay/processes.h"
#include "replay/spans/launches.h"

#define MAX_HELD 1024 /* XLA has 32 places for each device */

#define HELD(queue, index) (&g_array_index(queue, struct reservation, index))

static guint find_object(const GArray *queue, uint64_t object)
{
    guint index = 0;

    while (index < queue->len && HELD(queue, index)->object != object)
        index++;
    return index;
}

static void reserve(GArray *queue, const struct thread *thread, const struct record *record)
{
    guint stale = find_object(queue, record->reservation.object);

    if (stale < queue->len || queue->len == MAX_HELD)
        g_array_remove_index(queue, stale < queue->len ? stale : 0);

    guint index = find_object(queue, record->reservation.moved_from);
    if (index == queue->len)
        g_array_append_vals(queue, &(struct reservation){.thread = thread}, 1);
    HELD(queue, index)->object = record->reservation.object;
}

static void finish(struct replay *replay, struct process *process, struct reservation *done,
                   uint64_t time)
{
    struct reservation was = *done;
    struct queued_work queued = {.process = process,
                                 .stretch = {was.queued_at + RELEASE_DELAY, time}};

    *done = (struct reservation){was.object};
    if (was.queued_at)
        EMIT(replay, queued, &queued);
    launches_complete(
        replay, process, was.launched_at, was.module,
        (struct stretch){was.begin ? MAX(was.begin, process->work->released_at) : time, time});
    process->work->released_at = time;
}

static void release(struct replay *replay, const struct thread *thread, const struct record *record)
{
    GArray *queue = thread->process->work->gpu_queue;
    guint index = find_object(queue, record->reservation.object);

    if (index == queue->len) { /* it was made before the probes went on */
        struct process_work *work = thread->process->work;

        if (work->windows[GROUP_GPU_LAUNCH].opened_at)
            work->earlier_work =
                (struct stretch){work->windows[GROUP_GPU_LAUNCH].opened_at, record->time};
        finish(replay, thread->process, &(struct reservation){0}, record->time);
        return;
    }
    if (HELD(queue, index)->begin) {
        replay->late_releases += thread->work->delay_ns > RELEASE_DELAY;
        finish(replay, thread->process, HELD(queue, index), record->time);
    }
    g_array_remove_index(queue, index);
}

static struct reservation *find_next_done(const GArray *queue)
{
    struct reservation *next = NULL;

    for (guint i = 0; queue && i < queue->len; i++)
        if (HELD(queue, i)->queued_at && HELD(queue, i)->done_at &&
            (!next || HELD(queue, i)->done_at < next->done_at))
            next = HELD(queue, i);
    return next;
}

void gpu_queue_advance(struct replay *replay, uint64_t time)
{
    if (time < replay->next_done_at)
        return;
    replay->next_done_at = UINT64_MAX;
    EACH (struct process, process, replay->timeline->processes) {
        struct reservation *next;

        while ((next = find_next_done(process->work->gpu_queue)) && next->done_at <= time)
            finish(replay, process, next, MAX(next->done_at, next->queued_at));
        if (next)
            replay->next_done_at = MIN(replay->next_done_at, next->done_at);
    }
}

void gpu_queue_take(struct replay *replay, const struct record *record)
{
    struct thread *thread =
        processes_find_thread(replay, record->reservation.pid, record->reservation.tid);
    struct process_work *work = thread->process->work;

    if (work->windows[GROUP_GPU_LAUNCH].state != WINDOW_ON)
        return;
    thread->process->uses_gpu = true;
    if (!work->gpu_queue)
        work->gpu_queue = g_array_new(false, false, sizeof(struct reservation));
    if (record->reservation.moved_from)
        reserve(work->gpu_queue, thread, record);
    else
        release(replay, thread, record);
}

static struct reservation *latest_of(const struct thread *thread)
{
    GArray *queue = thread->process->work->gpu_queue;

    for (guint i = queue ? queue->len : 0; i-- > 0;)
        if (HELD(queue, i)->thread == thread)
            return HELD(queue, i);
    return NULL;
}

void gpu_queue_begin_execution(struct replay *replay, struct open_span *execution)
{
    struct reservation *own = latest_of(execution->thread);

    if (!own || own->begin)
        return;
    own->launched_at = execution->launched_at;
    own->begin = execution->begin;
    own->module = catalog_text(replay->timeline->catalog, execution->name);
    execution->has_reservation = true;
}

void gpu_queue_end_execution(struct replay *replay, const struct open_span *execution,
                             uint64_t time)
{
    struct reservation *own = execution->has_reservation ? latest_of(execution->thread) : NULL;

    if (own) {
        own->queued_at = time;
        own->thread = NULL;
        own->done_at =
            gpu_endings_find(replay->gpu_endings, execution->thread->tid, execution->begin);
        if (own->done_at)
            replay->next_done_at = MIN(replay->next_done_at, own->done_at);
    }
}

void gpu_queue_forget(struct process *process)
{
    if (process->work->gpu_queue)
        g_array_set_size(process->work->gpu_queue, 0);
}
