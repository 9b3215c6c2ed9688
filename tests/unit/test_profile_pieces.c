#include "support.h"

#include "base/clock.h"
#include "capture/notice.h"
#include "import/device_feed.h"
#include "resolve/profile_pieces.h"

#define OFFSET (50 * NS_PER_SECOND) /* of the job's time namespace */
#define DAY (1000 * NS_PER_SECOND)
#define NOW (20 * NS_PER_SECOND)

static struct kept_records kept;
static struct definitions *definitions;
static struct profile_pieces *pieces;
static GString *fed;
static struct feed_clock fed_clock;

/* The linker sends device_feed_take() here. */
bool feed(struct device_feed *unused, const uint8_t *xspace, size_t size,
          struct feed_clock clock) __asm__("__wrap_device_feed_take");
bool feed(struct device_feed *unused, const uint8_t *xspace, size_t size, struct feed_clock clock)
{
    g_string_append_len(fed, (const char *)xspace, (gssize)size);
    fed_clock = clock;
    return true;
}

static int set_up(void **unused)
{
    kept = keep_records();
    definitions = definitions_new(&kept.output);
    pieces = profile_pieces_new(definitions, 7, OFFSET);
    fed = g_string_new(NULL);
    return 0;
}

static int tear_down(void **unused)
{
    profile_pieces_free(pieces);
    definitions_free(definitions);
    g_ptr_array_unref(kept.records);
    g_string_free(fed, true);
    return 0;
}

/* It lasts for a second, and has four bytes. */
static struct helper_piece piece_at(uint64_t second)
{
    uint64_t started = OFFSET + second * NS_PER_SECOND;

    return (struct helper_piece){.started = started,
                                 .begin = started + 1,
                                 .end = started + NS_PER_SECOND,
                                 .day_offset = DAY,
                                 .day_offset_at_end = DAY,
                                 .total = 4};
}

static void send_part(struct helper_piece piece, uint64_t offset, const char *text, size_t size)
{
    size_t length = strlen(text);
    g_autofree struct helper_profile *part = g_malloc(sizeof(*part) + length + 1);

    *part = (struct helper_profile){.header = {.size = (uint32_t)(sizeof(*part) + length)},
                                    .piece = piece,
                                    .offset = offset,
                                    .size = size};
    memcpy(part->bytes, text, length + 1);
    profile_pieces_take(pieces, part, NOW);
}

static void check_only_notice(const char *cause)
{
    assert_int_equal(kept.records->len, 1);
    assert_contains(notice_text(kept_record(&kept, 0)), cause);
    assert_string_equal(fed->str, "");
}

static void a_whole_piece_is_imported_and_only_its_time_counts_as_traced(void **unused)
{
    send_part(piece_at(3), 0, "ab", 2);
    send_part(piece_at(3), 2, "cd", 2);
    profile_pieces_finish(pieces);

    assert_string_equal(fed->str, "abcd");
    assert_int_equal(fed_clock.start, 3 * NS_PER_SECOND);
    assert_int_equal(fed_clock.unix_start, DAY + OFFSET + 3 * NS_PER_SECOND);
    assert_int_equal(kept.records->len, 2);
    assert_int_equal(kept_record(&kept, 0)->gpu_tracing.state, GPU_TRACING_RESUMED);
    assert_int_equal(kept_record(&kept, 0)->time, 3 * NS_PER_SECOND + 1);
    assert_int_equal(kept_record(&kept, 1)->gpu_tracing.state, GPU_TRACING_PAUSED);
    assert_int_equal(kept_record(&kept, 1)->time, 4 * NS_PER_SECOND);
}

static void a_piece_that_lacks_a_part_is_told_and_the_next_is_read(void **unused)
{
    send_part(piece_at(3), 0, "a", 1);
    send_part(piece_at(3), 2, "c", 1);
    send_part(piece_at(3), 3, "d", 1);
    check_only_notice("did not arrive whole");
    send_part(piece_at(4), 0, "efgh", 4);
    assert_string_equal(fed->str, "efgh");
}

static void a_last_piece_that_is_cut_short_is_told(void **unused)
{
    send_part(piece_at(3), 0, "ab", 2);
    profile_pieces_finish(pieces);
    check_only_notice("did not arrive whole");
}

static void a_part_is_not_read_past_its_message(void **unused)
{
    send_part(piece_at(3), 0, "", 4);
    check_only_notice("did not arrive whole");
}

static void a_piece_from_the_future_is_refused(void **unused)
{
    send_part(piece_at(30), 0, "abcd", 4);
    check_only_notice("times cannot be");
}

static void a_piece_in_which_the_time_of_day_was_set_is_refused(void **unused)
{
    struct helper_piece piece = piece_at(3);

    piece.day_offset_at_end -= 5 * NS_PER_MS;
    send_part(piece, 0, "abcd", 4);
    check_only_notice("time of day");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_whole_piece_is_imported_and_only_its_time_counts_as_traced),
        TEST(a_piece_that_lacks_a_part_is_told_and_the_next_is_read),
        TEST(a_last_piece_that_is_cut_short_is_told),
        TEST(a_part_is_not_read_past_its_message),
        TEST(a_piece_from_the_future_is_refused),
        TEST(a_piece_in_which_the_time_of_day_was_set_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
