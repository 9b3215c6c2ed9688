#include "cli/glance.h"

#include <sys/mman.h>

#include "base/io.h"
#include "capture/writer.h"
#include "replay/replay.h"

static bool record_into(int fd, const struct recorder_options *options,
                        void (*run)(struct recorder *), GError **error)
{
    struct recorder *recorder = recorder_new(options, error);

    if (!recorder)
        return false;

    struct capture_writer *writer = capture_writer_new(dup(fd));
    bool started = recorder_start(recorder, capture_writer_output(writer), error);
    if (started) {
        run(recorder);
        recorder_stop(recorder);
    }
    recorder_free(recorder);
    capture_writer_close(writer);
    return started;
}

struct timeline *glance(const struct recorder_options *options, void (*run)(struct recorder *),
                        struct sink **sinks, GError **error)
{
    auto_close int fd = memfd_create("capture", MFD_CLOEXEC);
    g_autoptr(CaptureReader) reader =
        record_into(fd, options, run, error) ? capture_reader_open_fd(fd, error) : NULL;

    return reader ? timeline_replay(reader, NULL, sinks, error) : NULL;
}
