#include "resolve/translate.h"

#include "base/varint.h"

static void translate_sched(struct definitions *definitions, const struct sched_event *event)
{
    struct record record = {
        .type = event->header.type == EVENT_SWITCH ? RECORD_SWITCH : RECORD_WAKING,
        .time = event->header.time,
        .sched = {event->cpu, event->header.tid, event->next_tid, event->state,
                  zigzag_encode((uint64_t)event->priority), event->throttled},
    };

    definitions_write(definitions, &record);
}

static void translate_thread(struct definitions *definitions, const struct thread_event *event)
{
    const struct event_header *header = &event->header;
    const char *name = event->name;
    struct record process = {.time = header->time,
                             .process = {header->pid, event->parent, header->type == EVENT_FORK}};
    struct record thread = {.type = RECORD_THREAD,
                            .time = header->time,
                            .thread = {header->pid, header->tid, header->type == EVENT_FORK},
                            .strings = &name,
                            .string_count = 1};

    if (header->type == EVENT_EXEC || (header->type == EVENT_FORK && header->pid == header->tid)) {
        process.type = header->type == EVENT_EXEC ? RECORD_EXEC : RECORD_PROCESS;
        definitions_write(definitions, &process);
    }
    definitions_write(definitions, &thread);
}

static void translate_exit(struct definitions *definitions, const struct thread_event *event)
{
    const struct event_header *header = &event->header;
    struct record thread = {
        .type = RECORD_THREAD_EXIT, .time = header->time, .thread = {header->pid, header->tid}};
    struct record process = {.type = RECORD_PROCESS_EXIT,
                             .time = header->time,
                             .exit = {header->pid, event->status, event->out_of_memory}};

    definitions_write(definitions, &thread);
    if (event->last)
        definitions_write(definitions, &process);
}

void translate_event(struct definitions *definitions, const struct event_header *event)
{
    switch (event->type) {
    case EVENT_SWITCH:
    case EVENT_WAKING:
        translate_sched(definitions, (const struct sched_event *)event);
        break;
    case EVENT_EXIT:
        translate_exit(definitions, (const struct thread_event *)event);
        break;
    default:
        translate_thread(definitions, (const struct thread_event *)event);
    }
}
