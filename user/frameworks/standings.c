#include "frameworks/standings.h"

#include "base/clock.h"

#define INTERVAL NS_PER_SECOND
#define MAX_STANDINGS 512 /* in one reading */

struct standings standings_new(const struct poll_context *context, enum standing_source source)
{
    return (struct standings){
        .context = *context, .memory = process_memory(context->pid), .source = source};
}

bool standings_begin(struct standings *standings, bool is_last)
{
    uint64_t now = clock_now();

    if (!is_last && now < standings->read_at + INTERVAL)
        return false;
    standings->read_at = now;
    standings->is_voided = false;
    return true;
}

static void put(const struct standings *standings, enum record_type type, struct record record)
{
    record.type = type;
    record.standing.pid = (uint64_t)standings->context.pid;
    record.standing.source = standings->source;
    standings->context.write(standings->context.writer, &record);
}

static void void_earlier(struct standings *standings)
{
    if (standings->written && !standings->is_voided) {
        put(standings, RECORD_GROUP_READING, (struct record){0});
        standings->written = 0;
    }
    standings->is_voided = true;
}

void standings_write(struct standings *standings, struct record record, const char *name,
                     const char *group)
{
    void_earlier(standings);
    if (standings->written == MAX_STANDINGS)
        return;
    standings->written++;
    record.strings = (const char *[]){name, group};
    record.string_count = 2;
    put(standings, RECORD_GROUP_STANDING, record);
}

void standings_end(struct standings *standings)
{
    void_earlier(standings);
}
