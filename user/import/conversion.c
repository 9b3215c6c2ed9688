#include "import/conversion.h"

#include "import/allocators.h"
#include "import/device_work.h"
#include "import/host_threads.h"
#include "import/trace_notices.h"
#include "version.h"

#define FIRST_TIME NS_PER_SECOND /* on the capture's clock */

struct gap {
    const struct trace_process *process;
    uint64_t group;
    uint64_t end;
};

struct conversion {
    struct converter converter;
    struct host_threads *threads;
    struct allocators *allocators;
    GArray *gaps;   /* that have begun and not ended */
    GArray *counts; /* of struct trace_event */
    uint64_t begin;
    uint64_t end;
};

static void write_window(const struct conversion *conversion, uint32_t pid, uint64_t group,
                         enum window_state state, uint64_t time)
{
    converter_write(&conversion->converter,
                    (struct record){.type = RECORD_WINDOW,
                                    .time = time,
                                    .window = {.pid = pid, .group = group, .state = state}});
}

static void write_reading(const struct conversion *conversion, const struct trace_process *process,
                          bool is_last)
{
    if (process_has(process, EVENT_COUNT))
        converter_write(&conversion->converter,
                        (struct record){.type = RECORD_READING,
                                        .time = is_last ? conversion->end : conversion->begin,
                                        .reading = {.pid = process->pid, .is_last = is_last}});
}

static void begin_process(const struct conversion *conversion, const struct trace_process *process)
{
    const struct converter *converter = &conversion->converter;
    const char *name = process->source == IMPORTED_FROM_JAX ? "jax.profiler" : "torch.profiler";
    uint64_t time = conversion->begin;

    converter_write(converter, (struct record){.type = RECORD_PROCESS,
                                               .time = time,
                                               .process.pid = process->pid,
                                               STRINGS(name)});
    if (process->ranks)
        converter_write(converter, (struct record){.type = RECORD_RANK,
                                                   .time = time,
                                                   .rank = {.pid = process->pid,
                                                            .index = process->rank,
                                                            .count = process->ranks},
                                                   STRINGS("imported")});
    write_window(conversion, process->pid,
                 process->source == IMPORTED_FROM_JAX ? GROUP_LAUNCH : GROUP_GPU_OP, WINDOW_ON,
                 time);
    write_window(conversion, process->pid, GROUP_ANNOTATION, WINDOW_ON, time);
    write_window(conversion, process->pid, GROUP_COMPILE, WINDOW_ON, time);
    write_reading(conversion, process, false);
}

static void begin_capture(const struct conversion *conversion)
{
    const struct trace *trace = conversion->converter.trace;
    const char *host = ((const struct trace_process *)trace->processes->pdata[0])->host;
    struct record start = {
        .type = RECORD_START,
        .time = conversion->begin,
        .start = {.unix_time = conversion->begin > EARLIEST_UNIX_TIME ? conversion->begin : 0,
                  .exact = true}};

    EACH (const struct trace_process, process, trace->processes) {
        start.start.imported |= process->source;
        start.start.has_helpers |=
            process_has(process, EVENT_WORK) || process_has(process, EVENT_HLO);
        host = process->host == host ? host : "several hosts";
    }
    start.strings = (const char *[]){*host ? host : "an unknown host", "", "", JITSCOPE_VERSION};
    start.string_count = 4;
    converter_write(&conversion->converter, start);
    write_window(conversion, 0, GROUP_SCHED, WINDOW_OFF, conversion->begin);
    write_window(conversion, 0, GROUP_CLOCKS, WINDOW_ON, conversion->begin);
    EACH (const struct trace_process, process, trace->processes)
        begin_process(conversion, process);
}

static void end_gaps(struct conversion *conversion, uint64_t time)
{
    for (guint i = conversion->gaps->len; i-- > 0;) {
        const struct gap *gap = &g_array_index(conversion->gaps, struct gap, i);

        if (gap->end > time)
            continue;
        write_window(conversion, gap->process->pid, gap->group, WINDOW_ON, gap->end);
        g_array_remove_index_fast(conversion->gaps, i);
    }
}

static void begin_gap(struct conversion *conversion, const struct trace_event *event)
{
    EACH_ITEM (struct gap, gap, conversion->gaps) {
        if (gap->process == event->process && gap->group == event->key) {
            gap->end = MAX(gap->end, event->end);
            return;
        }
    }
    write_window(conversion, event->process->pid, event->key, WINDOW_PAUSED, event->begin);
    g_array_append_vals(
        conversion->gaps,
        (&(struct gap){.process = event->process, .group = event->key, .end = event->end}), 1);
}

static void take(struct conversion *conversion, const struct sorted_event *next)
{
    const struct trace_event *event = &next->event;

    host_threads_advance(conversion->threads, next->turn);
    end_gaps(conversion, next->turn);
    switch (event->kind) {
    case EVENT_WORK:
        device_work_take(&conversion->converter, next);
        break;
    case EVENT_COLLECTIVE:
        device_work_note_collective(next);
        break;
    case EVENT_HLO:
        device_work_take_hlo(&conversion->converter, next, conversion->begin);
        break;
    case EVENT_ALLOCATOR:
        allocators_take(conversion->allocators, event);
        break;
    case EVENT_GAP:
        begin_gap(conversion, event);
        break;
    case EVENT_COUNT:
        if (conversion->counts->len < UINT16_MAX)
            g_array_append_vals(conversion->counts, event, 1);
        break;
    default:
        host_threads_take(conversion->threads, next);
    }
}

static void end_capture(struct conversion *conversion)
{
    struct converter *converter = &conversion->converter;
    struct record stop = {.type = RECORD_STOP, .time = conversion->end};

    host_threads_advance(conversion->threads, UINT64_MAX);
    allocators_finish(conversion->allocators);
    EACH_ITEM (const struct trace_event, count, conversion->counts)
        converter_write(converter, (struct record){.type = RECORD_LAUNCHES,
                                                   .time = conversion->end,
                                                   .launches = {.pid = count->process->pid,
                                                                .count = count->key},
                                                   STRINGS(count->name)});
    EACH (const struct trace_process, process, converter->trace->processes) {
        device_work_finish(converter, process);
        write_reading(conversion, process, true);
        stop.stop.is_partial |= process->is_cut || process->is_damaged;
    }
    trace_notices_write(converter, conversion->end);
    stop.stop.unix_time = conversion->end > EARLIEST_UNIX_TIME ? conversion->end : 0;
    converter_write(converter, stop);
}

void conversion_write(struct trace *trace, struct record_output *output)
{
    g_autoptr(GArray) gaps = g_array_new(false, false, sizeof(struct gap));
    g_autoptr(GArray) counts = g_array_new(false, false, sizeof(struct trace_event));
    struct conversion conversion = {.gaps = gaps, .counts = counts, .begin = UINT64_MAX};
    struct definitions *definitions = definitions_new(output);

    EACH (const struct trace_process, process, trace->processes) {
        conversion.begin = MIN(conversion.begin, process->begin);
        conversion.end = MAX(conversion.end, process->end);
    }
    converter_init(&conversion.converter, trace, definitions);
    conversion.converter.shift = FIRST_TIME - conversion.begin;
    conversion.threads = host_threads_new(&conversion.converter);
    conversion.allocators = allocators_new(&conversion.converter);
    begin_capture(&conversion);
    for (struct sorted_event next; trace_next(trace, &next);)
        take(&conversion, &next);
    end_capture(&conversion);
    allocators_free(conversion.allocators);
    host_threads_free(conversion.threads);
    converter_clear(&conversion.converter);
    definitions_free(definitions);
}
