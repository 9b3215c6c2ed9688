#include "import/trace_notices.h"

#include <inttypes.h>

#include "base/text.h"
#include "capture/notice.h"

/* Takes over the notice. */
static void write_notice(const struct converter *converter, uint64_t time, struct record *notice)
{
    notice->time = time;
    converter_write(converter, *notice);
    record_free(notice);
}

static bool has_python(const struct trace_process *process)
{
    EACH_VALUE (const struct trace_thread, thread, process->threads)
        if (thread->has_python)
            return true;
    return false;
}

static void add_lack(GPtrArray *lacks, bool is_lacking, const char *words)
{
    if (is_lacking && !g_ptr_array_find(lacks, words, NULL))
        g_ptr_array_add(lacks, (void *)words);
}

static struct record *describe_lacks(const struct trace *trace)
{
    g_autoptr(GPtrArray) lacks = g_ptr_array_new();
    bool has_calls = false;

    EACH (const struct trace_process, process, trace->processes) {
        bool is_torchs = process->source == IMPORTED_FROM_TORCH;

        has_calls |= has_python(process);
        add_lack(lacks, is_torchs && !process->has_lines,
                 "lines or modules (with_stack=True adds them, and ranges stand in as scopes)");
        add_lack(lacks, is_torchs && !process->has_shapes, "shapes (record_shapes=True adds them)");
        add_lack(lacks, !is_torchs && !process->has_lines, "HLO, and so no lines or shapes of ops");
        add_lack(lacks, !is_torchs && !has_python(process), "calls of Python functions");
        add_lack(lacks,
                 !is_torchs && !process_has(process, EVENT_XLA_OP) &&
                     !process_has(process, EVENT_WORK),
                 "ops");
    }
    add_lack(lacks, true, "source text, arrays or scheduling");
    g_ptr_array_add(lacks, NULL);

    g_autofree char *list = g_strjoinv(", no ", (char **)lacks->pdata);
    return notice_new("imported lacks",
                      "this was imported from a trace, which has no %s. A thread counts as on its "
                      "CPU unless it is in a known wait%s",
                      list, has_calls ? ", and a Python call has its function's first line" : "");
}

void trace_notices_write(const struct converter *converter, uint64_t time)
{
    const struct trace *trace = converter->trace;

    EACH (const struct trace_process, process, trace->processes) {
        g_autofree char *name = g_path_get_basename(process->file);

        if (process->is_cut || process->is_damaged)
            write_notice(converter, time,
                         notice_new("trace_damaged file state",
                                    "%s is %s. What could be read is here, so totals may be too "
                                    "low and idle times too high (if it is a copy, copy it again)",
                                    name, process->is_damaged ? "damaged" : "cut short"));
        else if (process->skipped)
            write_notice(converter, time,
                         notice_new("trace_events_skipped file count",
                                    "%s has %" PRIu64 " event%s with no name or a time that "
                                    "cannot be, which no total includes",
                                    name, process->skipped, plural(process->skipped)));
    }
    EACH (const char, warning, trace->warnings)
        write_notice(converter, time,
                     notice_new("trace_warning warning", "the trace says: %s", warning));
    if (trace->is_full)
        write_notice(converter, time,
                     notice_new("too_many_names", "the trace has more names, threads or ops than "
                                                  "fit in memory, so the later ones are left out"));
    write_notice(converter, time, describe_lacks(trace));
}
