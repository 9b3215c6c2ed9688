/* Another profiler's trace, of either kind: as a file, and as a piece from a plugin's profiler. */
#include "base/io.h"
#include "import/device_feed.h"
#include "import/import.h"
#include "replay/replay.h"
#include "report/report.h"
#include "support.h"

static void discard(struct record_output *output, const struct record *record)
{
}

static void feed(const uint8_t *data, size_t size)
{
    struct record_output nowhere = {.write = discard};
    struct definitions *definitions = definitions_new(&nowhere);
    struct device_feed *feed = device_feed_new(definitions, 1);

    for (int piece = 0; piece < 2; piece++)
        device_feed_take(feed, data, size, (struct feed_clock){.unix_start = 1000, .start = 1000});
    device_feed_free(feed);
    definitions_free(definitions);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_close int fd = file_with(data, size);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autoptr(CaptureReader) reader = import_open(path, NULL);
    g_autoptr(Tally) tally = tally_new();
    g_autoptr(Timeline) timeline =
        reader ? timeline_replay(reader, NULL, (struct sink *[]){&tally->sink, NULL}, NULL) : NULL;

    if (timeline)
        report_summary(timeline, tally, false);
    feed(data, size);
    return 0;
}
