#include "import/device_feed.h"

#include <sys/mman.h>

#include "import/device_work.h"
#include "import/xspace.h"

#define MAX_LATENESS NS_PER_SECOND

struct device_feed {
    struct converter converter;
    struct trace_process *process;
};

struct device_feed *device_feed_new(struct definitions *definitions, pid_t pid)
{
    struct device_feed *feed = g_new0(struct device_feed, 1);

    converter_init(&feed->converter, trace_new(), definitions);
    feed->process = trace_add_process(feed->converter.trace, "");
    feed->process->pid = (uint32_t)pid;
    return feed;
}

void device_feed_free(struct device_feed *feed)
{
    trace_free(feed->converter.trace);
    converter_clear(&feed->converter);
    g_free(feed);
}

/* Returns false if its time cannot be. The plugin has its own numbers for threads, so a call counts
 * as the first thread's. */
static bool take_event(struct converter *converter, const struct sorted_event *next, uint64_t start)
{
    const struct trace_event *event = &next->event;

    if (event->kind == EVENT_HLO) {
        device_work_take_hlo(converter, next, start);
    } else if (event->end + converter->shift > clock_now() + MAX_LATENESS) {
        return false;
    } else if (event->kind == EVENT_CALL) {
        event->thread->tid = event->process->pid;
        device_work_note_call(converter, event, NULL);
    } else if (event->kind == EVENT_WORK) {
        device_work_take(converter, next);
    }
    return true;
}

/* A profiler says in this way that it has dropped events. */
static void pass_on_warnings(const struct converter *converter)
{
    EACH (const char, warning, converter->trace->warnings)
        define_notice(converter->definitions, "trace_warning warning",
                      "the plugin's profiler says: %s", warning);
    if (converter->trace->is_full)
        define_notice(converter->definitions, "too_many_names",
                      "the plugin's profiles have more names or ops than fit in memory, so the "
                      "later ones are left out");
}

bool device_feed_take(struct device_feed *feed, const uint8_t *xspace, size_t size,
                      struct feed_clock clock)
{
    struct converter *converter = &feed->converter;
    struct trace_process *process = feed->process;
    struct trace *trace = converter->trace;

    trace_begin(trace, memfd_create("jitscope-sorting", MFD_CLOEXEC));
    process->epoch = clock.unix_start;
    process->begin = process->end = process->skipped = 0;
    process->is_cut = process->is_damaged = false;
    xspace_read(&(struct xspace){.trace = trace,
                                 .process = process,
                                 .bytes = {.at = xspace, .end = xspace + size},
                                 .only_devices = true});
    trace_end_file(trace, process);
    converter->shift = clock.start - clock.unix_start;
    for (struct sorted_event next; trace_next(trace, &next);)
        process->skipped += !take_event(converter, &next, clock.unix_start);
    device_work_finish(converter, process);
    pass_on_warnings(converter);
    if (process->skipped)
        converter_write(converter, (struct record){.type = RECORD_GPU_LOSS,
                                                   .time = clock.unix_start,
                                                   .loss.events = process->skipped});
    return !process->is_cut && !process->is_damaged && !spool_error(trace->spool);
}
