#include "replay/notices.h"

#define MAX_NOTICES 1000

void replay_take_notice(struct replay *replay, const struct record *notice)
{
    struct mark mark = {.track = "Notices",
                        .text = notice_text(notice),
                        .begin = notice->time,
                        .end = notice->time};

    if (replay->timeline->notices->len >= MAX_NOTICES)
        return;
    g_ptr_array_add(replay->timeline->notices, record_copy(notice));
    EMIT(replay, mark, &mark);
}

void replay_notice(struct replay *replay, uint64_t time, const char *shape, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree struct record *notice = notice_new_valist(shape, format, args);
    va_end(args);
    notice->time = time;
    replay_take_notice(replay, notice);
}
