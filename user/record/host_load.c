#include "record/host_load.h"

#include <glib.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"

enum column {
    USER,
    NICE,
    SYSTEM,
    IDLE,
    IO_WAIT,
    IRQ,
    SOFT_IRQ,
    STEAL,
    COLUMN_COUNT
};

struct host_load host_load_read(void)
{
    auto_close int fd = open("/proc/stat", O_RDONLY | O_CLOEXEC);
    g_autofree char *text = fd < 0 ? NULL : read_text(fd, 256, NULL);
    uint64_t tick_ns = NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    uint64_t ns[COLUMN_COUNT];

    if (!text || !g_str_has_prefix(text, "cpu "))
        return (struct host_load){0};

    char *next = text + strlen("cpu ");
    for (enum column column = 0; column < COLUMN_COUNT; column++)
        ns[column] = g_ascii_strtoull(next, &next, 10) * tick_ns;
    return (struct host_load){ns[USER] + ns[NICE] + ns[SYSTEM] + ns[IRQ] + ns[SOFT_IRQ], ns[STEAL]};
}
