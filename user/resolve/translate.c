#include "resolve/translate.h"

#include "base/varint.h"
#include "frameworks/cuda/probes.h"
#include "frameworks/python/python_values.h"
#include "kernel/native_probe.h"

static struct record span_record(const struct event_header *header, enum record_type type)
{
    return (struct record){
        .type = type, .time = header->time, .span = {.pid = header->pid, .tid = header->tid}};
}

static enum record_type probe_record_type(enum probe_action action)
{
    switch (action) {
    case ACTION_END:
    case ACTION_END_CUT:
    case ACTION_END_IF_LEFT:
    case ACTION_CATCH:
    case ACTION_ANNOTATION_EXIT:
    case ACTION_ANNOTATION_FREE:
        return RECORD_END;
    case ACTION_RUN_ID:
        return RECORD_RUN_ID;
    case ACTION_RUN_FAILED:
        return RECORD_RUN_FAILED;
    default:
        return RECORD_BEGIN;
    }
}

static enum end_reason end_reason(enum probe_action action)
{
    switch (action) {
    case ACTION_END_CUT:
        return END_CUT;
    case ACTION_END_IF_LEFT:
        return END_IF_LEFT;
    case ACTION_CATCH:
        return END_CAUGHT;
    case ACTION_ANNOTATION_FREE:
        return END_FREED;
    default:
        return END_NORMAL;
    }
}

void translate_probe(const struct translator *translator, const struct probe_event *event,
                     uint32_t callers, uint32_t program)
{
    struct record record = span_record(&event->header, probe_record_type(event->action));
    GString *text = g_string_truncate(translator->text, 0);

    record.span.kind = event->kind;
    record.span.group = event->group;
    record.span.stack = event->stack;
    record.span.key = event->key;
    record.span.program = program;
    record.span.detail =
        record.type == RECORD_END ? end_reason(event->action) : event->device | callers;

    g_string_append_len(text, event->name, event->name_size);
    if (event->name_cut)
        g_string_append(text, "…");
    if (event->kind == SPAN_DRIVER && record.type == RECORD_BEGIN)
        g_string_append(text, cuda_driver_function(event->label));
    if (event->kind == SPAN_NATIVE && record.type == RECORD_BEGIN) {
        const struct native_probe *probe =
            translator->native_probes->pdata[event->group - GROUP_NATIVE];

        g_string_append(text, probe->symbol);
    }

    const char *name = text->str;
    record.strings = &name;
    record.string_count = *name != '\0';
    definitions_write(translator->definitions, &record);
}

/* Decodes into `text`, with a NUL after each string. Returns how many strings there are. */
static size_t decode_annotation(const struct annotation_event *event, size_t size, GString *text,
                                uint64_t *numbers)
{
    const uint8_t *at = event->values;
    const uint8_t *end = (const uint8_t *)event + size;
    size_t keywords = 0;
    bool is_number;

    if (event->action == ACTION_ANNOTATION_INIT)
        python_value_append(text, &is_number, &at, end);
    g_string_append_c(text, '\0');

    size_t whole_size = text->len;
    while (keywords < MAX_ANNOTATION_ARGS && python_value_append(text, &is_number, &at, end) &&
           python_value_append(g_string_append_c(text, '\0'), &is_number, &at, end)) {
        whole_size = g_string_append_c(text, '\0')->len;
        *numbers |= (uint64_t)is_number << keywords++;
    }
    g_string_truncate(text, whole_size);

    if (keywords < event->keywords) {
        g_string_append_c(g_string_append(text, "omitted_keywords"), '\0');
        g_string_append_printf(text, "%zu", event->keywords - keywords);
        *numbers |= UINT64_C(1) << keywords++;
    }
    return 1 + 2 * keywords;
}

static void translate_annotation(const struct translator *translator,
                                 const struct annotation_event *event, size_t size)
{
    struct record record = span_record(
        &event->header, event->action == ACTION_ANNOTATION_INIT ? RECORD_BEGIN : RECORD_ARGUMENTS);
    GString *text = g_string_truncate(translator->text, 0);
    const char *strings[RECORD_MAX_STRINGS];

    record.span.kind = SPAN_ANNOTATION;
    record.span.group = GROUP_ANNOTATION;
    record.span.stack = event->stack;
    record.span.key = event->object;
    record.strings = strings;
    record.string_count = decode_annotation(event, size, text, &record.span.detail);
    for (size_t i = 0, at = 0; i < record.string_count; at += strlen(strings[i++]) + 1)
        strings[i] = text->str + at;
    definitions_write(translator->definitions, &record);
}

static void translate_sched(const struct translator *translator, const struct sched_event *event)
{
    struct record record = {
        .type = event->header.type == EVENT_SWITCH ? RECORD_SWITCH : RECORD_WAKING,
        .time = event->header.time,
        .sched = {event->cpu, event->header.tid, event->next_tid, event->state,
                  zigzag_encode((uint64_t)event->priority), event->throttled},
    };

    definitions_write(translator->definitions, &record);
}

static void translate_thread(const struct translator *translator, const struct thread_event *event)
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
        definitions_write(translator->definitions, &process);
    }
    definitions_write(translator->definitions, &thread);
}

static void translate_exit(const struct translator *translator, const struct thread_event *event)
{
    const struct event_header *header = &event->header;
    struct record thread = {
        .type = RECORD_THREAD_EXIT, .time = header->time, .thread = {header->pid, header->tid}};
    struct record process = {.type = RECORD_PROCESS_EXIT,
                             .time = header->time,
                             .exit = {header->pid, event->status, event->out_of_memory}};

    definitions_write(translator->definitions, &thread);
    if (event->last)
        definitions_write(translator->definitions, &process);
}

void translate_event(const struct translator *translator, const struct event_header *event,
                     size_t size)
{
    switch (event->type) {

    case EVENT_ANNOTATION:
        translate_annotation(translator, (const struct annotation_event *)event, size);
        break;
    case EVENT_SWITCH:
    case EVENT_WAKING:
        translate_sched(translator, (const struct sched_event *)event);
        break;
    case EVENT_EXIT:
        translate_exit(translator, (const struct thread_event *)event);
        break;
    default:
        translate_thread(translator, (const struct thread_event *)event);
    }
}
