#include "replay/notices.h"

#define MAX_NOTICES 1000

void replay_notice(struct replay *replay, uint64_t time, const char *format, ...)
{
    va_list args;

    if (replay->timeline->notices->len >= MAX_NOTICES)
        return;
    va_start(args, format);
    char *text = g_strdup_vprintf(format, args);
    va_end(args);

    struct mark mark = {.track = "Notices", .text = text, .begin = time, .end = time};
    g_ptr_array_add(replay->timeline->notices, text);
    EMIT(replay, mark, &mark);
}
