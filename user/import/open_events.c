#include "import/open_events.h"

#define FORWARD_SLOTS 65536

struct forward *open_events_forward(const struct trace_event *event)
{
    struct host_process *work = event->process->work;

    if (!work->forwards)
        work->forwards = g_new0(struct forward, FORWARD_SLOTS);
    return &work->forwards[event->key % FORWARD_SLOTS];
}

/* Most events are over before anything asks. */
struct context open_events_context(struct host_threads *threads, struct host_thread *work,
                                   guint count)
{
    if (count == 0)
        return context_of_thread(threads->converter, work->thread);
    for (; work->known < count; work->known++) {
        struct open_event *open = OPEN(work, work->known);
        struct context outer =
            work->known ? open[-1].context : context_of_thread(threads->converter, work->thread);
        const struct forward *forward = open->event.kind == EVENT_BACKWARD && open->event.key
                                            ? open_events_forward(&open->event)
                                            : NULL;

        open->context =
            context_enter(threads->converter, &outer, &open->event,
                          forward && forward->key == open->event.key ? &forward->origin : NULL);
    }
    return OPEN(work, count - 1)->context;
}
