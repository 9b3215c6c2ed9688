#include "resolve/profile_pieces.h"

#include "base/clock.h"
#include "import/device_feed.h"

#define MAX_HELD_BYTES (UINT64_C(4) * HELPER_MAX_PROFILE) /* by all processes together */
#define CLOCK_TOLERANCE NS_PER_MS

struct profile_pieces {
    struct definitions *definitions;
    pid_t pid;
    int64_t clock_offset;
    struct device_feed *feed;
    GByteArray *bytes; /* of the piece that is arriving, or NULL */
    uint64_t total;
    uint64_t last_end; /* by the job's clock */
};

static uint64_t held_bytes;

struct profile_pieces *profile_pieces_new(struct definitions *definitions, pid_t pid,
                                          int64_t clock_offset)
{
    struct profile_pieces *pieces = g_new(struct profile_pieces, 1);

    *pieces = (struct profile_pieces){.definitions = definitions,
                                      .pid = pid,
                                      .clock_offset = clock_offset,
                                      .feed = device_feed_new(definitions, pid)};
    return pieces;
}

static void release(struct profile_pieces *pieces)
{
    held_bytes -= pieces->bytes ? pieces->bytes->len : 0;
    g_clear_pointer(&pieces->bytes, g_byte_array_unref);
}

void profile_pieces_free(struct profile_pieces *pieces)
{
    release(pieces);
    device_feed_free(pieces->feed);
    g_free(pieces);
}

static void lose(struct profile_pieces *pieces, const char *cause)
{
    define_notice(pieces->definitions, "plugin_piece_lost pid cause",
                  "a piece of process %d's device activity counts as not recorded: %s", pieces->pid,
                  cause);
    release(pieces);
}

void profile_pieces_finish(struct profile_pieces *pieces)
{
    if (pieces->bytes)
        lose(pieces, "it did not arrive whole");
}

static void write_tracing(const struct profile_pieces *pieces, enum gpu_tracing state,
                          uint64_t time)
{
    definitions_write(
        pieces->definitions,
        &(struct record){.type = RECORD_GPU_TRACING,
                         .time = time - (uint64_t)pieces->clock_offset,
                         .gpu_tracing = {.pid = (uint64_t)pieces->pid, .state = state}});
}

/* Tracing counts as paused except in a piece that has been read, so none is lost silently. */
static void import(struct profile_pieces *pieces, const struct helper_piece *piece, uint64_t now)
{
    struct feed_clock clock = {.unix_start = piece->started + piece->day_offset,
                               .start = piece->started - (uint64_t)pieces->clock_offset};

    if (piece->started < pieces->last_end || piece->begin < piece->started ||
        piece->end < piece->begin || clock.start > now ||
        piece->end - piece->started > now - clock.start + NS_PER_SECOND) {
        lose(pieces, "its times cannot be");
    } else if (piece->day_offset_at_end - piece->day_offset + CLOCK_TOLERANCE >
               2 * CLOCK_TOLERANCE) {
        lose(pieces, "the time of day was set while it was traced");
    } else if (pieces->bytes->len > 0 &&
               !device_feed_take(pieces->feed, pieces->bytes->data, pieces->bytes->len, clock)) {
        lose(pieces, "the plugin's profile is damaged");
    } else {
        write_tracing(pieces, GPU_TRACING_RESUMED, piece->begin);
        write_tracing(pieces, GPU_TRACING_PAUSED, piece->end);
        pieces->last_end = piece->end;
        release(pieces);
    }
}

void profile_pieces_take(struct profile_pieces *pieces, const struct helper_profile *part,
                         uint64_t now)
{
    if (part->offset == 0) {
        profile_pieces_finish(pieces);
        pieces->bytes = g_byte_array_new();
        pieces->total = part->piece.total;
    }
    if (!pieces->bytes) /* the rest of one that was lost */
        return;

    if (part->offset != pieces->bytes->len || part->piece.total != pieces->total ||
        part->size > part->header.size - sizeof(*part) ||
        part->size > part->piece.total - part->offset) {
        lose(pieces, "it did not arrive whole");
    } else if (part->piece.total > HELPER_MAX_PROFILE || held_bytes + part->size > MAX_HELD_BYTES) {
        lose(pieces, "the plugin's profile is too large");
    } else {
        g_byte_array_append(pieces->bytes, part->bytes, (guint)part->size);
        held_bytes += part->size;
        if (pieces->bytes->len == pieces->total)
            import(pieces, &part->piece, now);
    }
}
