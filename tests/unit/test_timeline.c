#include "support.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/io.h"
#include "capture/notice.h"
#include "replay/replay.h"

#define PID 10
#define START 1000

/* Writes what it is given as lines of text, and checks the promises of timeline.h as it goes. */
struct log {
    struct sink sink;
    GString *text;
    GArray *spans;
    uint32_t on_cpu[4];
    bool cpu_seen[4];
};

static void log_span(struct sink *sink, const struct span *span)
{
    struct log *log = (struct log *)sink;

    assert_true(span->begin < span->end);
    if (span->group == GROUP_NONE)
        return; /* the helper's come late */
    for (size_t i = 0; i < log->spans->len; i++) {
        const struct span *earlier = &g_array_index(log->spans, struct span, i);

        if (earlier->thread == span->thread && earlier->lane == span->lane)
            assert_true(earlier->end < span->begin ||
                        (span->begin < earlier->begin && earlier->end < span->end));
    }
    g_array_append_val(log->spans, *span);
    g_string_append_printf(log->text, "%s %" PRIu64 "-%" PRIu64 "%s", span->name, span->begin,
                           span->end, span->truncated ? " cut" : "");
    if (span->flow_in || span->flow_out)
        g_string_append_printf(log->text, " flow %" PRIu64, span->flow_in | span->flow_out);
    g_string_append(log->text, span->lane ? " aside\n" : "\n");
}

static void log_launch(struct sink *sink, const struct launch *launch)
{
    g_string_append_printf(((struct log *)sink)->text, "launch of %s%s\n", launch->module,
                           launch->guessed ? "?" : "");
}

static void log_completion(struct sink *sink, const struct completion *completion)
{
    if (completion->process->uses_gpu && !completion->module && !completion->is_unseen)
        g_string_append_printf(((struct log *)sink)->text, "queued by %" PRIu64 "\n",
                               completion->launched_at);
}

static void log_mark(struct sink *sink, const struct mark *mark)
{
    if (strcmp(mark->track, "Notices") != 0)
        g_string_append_printf(((struct log *)sink)->text, "[%s] %" PRIu64 "-%" PRIu64 "\n",
                               mark->text, mark->begin, mark->end);
}

static void log_switch(struct sink *sink, const struct sched_change *change)
{
    struct log *log = (struct log *)sink;

    if (log->cpu_seen[change->cpu])
        assert_int_equal(change->from_tid, log->on_cpu[change->cpu]);
    assert_true(change->since <= change->time);
    log->cpu_seen[change->cpu] = true;
    log->on_cpu[change->cpu] = change->to_tid;
}

/* Replays the records after a start at which all probes go on. `expected` may be NULL. */
static struct timeline *replay(const struct record *records, size_t count, const char *expected)
{
    auto_close int fd = scratch_file();
    struct capture_writer *writer = write_capture(fd);
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GArray) spans = g_array_new(false, false, sizeof(struct span));
    struct log log = {.sink = {.span = log_span,
                               .launch = log_launch,
                               .completion = log_completion,
                               .mark = log_mark,
                               .sched_switch = log_switch},
                      .text = text,
                      .spans = spans};

    capture_write(writer,
                  &(struct record){.type = RECORD_START, .time = START, .start.has_helpers = 1});
    for (uint64_t group = 0; group <= GROUP_NATIVE; group++)
        if (group != GROUP_CLOCKS) /* so that the switches give the waits */
            capture_write(
                writer, &(struct record){RECORD_WINDOW, START, .window = {PID, group, WINDOW_ON}});
    for (size_t i = 0; i < count; i++)
        capture_write(writer, &records[i]);
    capture_writer_close(writer);

    g_autoptr(CaptureReader) reader = read_capture(fd, NULL);
    struct timeline *timeline =
        timeline_replay(reader, NULL, (struct sink *[]){&log.sink, NULL}, NULL);
    if (expected)
        assert_string_equal(text->str, expected);
    return timeline;
}

#define REPLAY(records, expected) replay(records, G_N_ELEMENTS(records), expected)
#define GROUP_OF(kind)                                                                             \
    ((kind) == SPAN_ANNOTATION ? GROUP_ANNOTATION                                                  \
     : (kind) == SPAN_NATIVE   ? GROUP_NATIVE                                                      \
                               : GROUP_LAUNCH)
#define BEGIN(at, tid, kind, stack, key, name)                                                     \
    {                                                                                              \
        RECORD_BEGIN, at, .span = {PID, tid, kind, GROUP_OF(kind), stack, key},                    \
                          .strings = (const char *[]){name}, .string_count = 1                     \
    }
#define END(at, tid, kind, stack, key)                                                             \
    {                                                                                              \
        RECORD_END, at, .span = { PID, tid, kind, GROUP_OF(kind), stack, key }                     \
    }
#define STOP(at)                                                                                   \
    {                                                                                              \
        .type = RECORD_STOP, .time = (at)                                                          \
    }

static void executions_find_their_launch_in_any_order(void **state)
{
    const struct record records[] = {
        BEGIN(2000, 1, SPAN_DISPATCH, 90, 0, "f"),
        BEGIN(2001, 1, SPAN_LAUNCH, 80, 7, ""),
        END(2002, 1, SPAN_LAUNCH, 80, 0),
        BEGIN(2003, 1, SPAN_LAUNCH, 80, 8, ""),
        END(2004, 1, SPAN_LAUNCH, 80, 0),
        BEGIN(2005, 1, SPAN_LAUNCH, 80, 9, ""),
        END(2006, 1, SPAN_LAUNCH, 80, 0),
        END(2007, 1, SPAN_DISPATCH, 90, 0),
        BEGIN(3000, 2, SPAN_EXECUTION, 50, 8, "jit_g"),
        END(3100, 2, SPAN_EXECUTION, 50, 0),
        END(3101, 2, SPAN_EXECUTION, 50, 0),
        {RECORD_RUN_FAILED, 3200, .span = {PID, 2, SPAN_EXECUTION, .stack = 50, .key = 9}},
        BEGIN(3300, 2, SPAN_EXECUTION, 50, 7, "jit_f"),
        STOP(4000),
    };
    g_autoptr(Timeline) timeline =
        REPLAY(records, "PjRtLoadedExecutable::Execute 2001-2002\n"
                        "PjRtLoadedExecutable::Execute 2003-2004 flow 2\n"
                        "PjRtLoadedExecutable::Execute 2005-2006 flow 3\n"
                        "PjitFunction(f) 2000-2007 flow 1\n"
                        "launch of jit_g\n"
                        "jit_g 3000-3100 flow 2\n"
                        "launch of jit_g\n"
                        "[a launch failed before it ran] 3200-3200\n"
                        "launch of jit_f\n"
                        "jit_f 3300-4000 cut flow 1\n");

    assert_int_equal(timeline->notices->len, 0);
}

static void the_stack_pointer_closes_what_an_exception_left(void **state)
{
    const struct record records[] = {
        BEGIN(2000, 1, SPAN_NATIVE, 90, 0, "outer"),
        BEGIN(2100, 1, SPAN_NATIVE, 80, 0, "thrower"),
        END(2200, 1, SPAN_NATIVE, 88, 0),
        BEGIN(2300, 1, SPAN_NATIVE, 90, 0, "once"),
        BEGIN(2400, 1, SPAN_NATIVE, 90, 0, "again"),
        END(2500, 1, SPAN_NATIVE, 90, 0),
    };
    g_autoptr(Timeline) timeline = REPLAY(
        records, "thrower 2100-2200 cut\nouter 2000-2201\nonce 2300-2400 cut\nagain 2401-2500\n");

    assert_int_equal(timeline->quality.truncated_spans, 2);
}

static void a_gpus_executions_take_the_launch_that_is_open(void **state)
{
    const struct record records[] = {
        BEGIN(1100, 1, SPAN_LAUNCH, 90, 7, ""),
        {RECORD_BEGIN, 1200, .span = {PID, 2, SPAN_EXECUTION, GROUP_GPU_LAUNCH, 80},
         .strings = (const char *[]){"jit_f"}, .string_count = 1},
        {RECORD_BEGIN, 1210, .span = {PID, 3, SPAN_EXECUTION, GROUP_GPU_LAUNCH, 80},
         .strings = (const char *[]){"jit_f"}, .string_count = 1},
        {RECORD_END, 1300, .span = {PID, 2, SPAN_EXECUTION, GROUP_GPU_LAUNCH, 80}},
        {RECORD_END, 1310, .span = {PID, 3, SPAN_EXECUTION, GROUP_GPU_LAUNCH, 80}},
        END(1400, 1, SPAN_LAUNCH, 90, 0),
        STOP(2000),
    };

    timeline_free(REPLAY(records, "launch of jit_f\njit_f 1200-1300 flow 1\njit_f 1210-1310 flow "
                                  "1\nPjRtLoadedExecutable::Execute 1100-1400 flow 1\n"));
}

static void a_launch_counts_in_its_own_window(void **state)
{
    const struct record records[] = {
        BEGIN(1100, 1, SPAN_LAUNCH, 90, 7, ""),
        END(1200, 1, SPAN_LAUNCH, 90, 0),
        {RECORD_WINDOW, 2000, .window = {PID, GROUP_LAUNCH, WINDOW_PAUSED}},
        {RECORD_WINDOW, 4000, .window = {PID, GROUP_LAUNCH, WINDOW_ON}},
        STOP(4001),
    };

    timeline_free(REPLAY(records, "PjRtLoadedExecutable::Execute 1100-1200 flow 1\n"
                                  "launch of (unknown module)?\n"
                                  "[not probed] 2000-4000\n"));
}

static void work_that_ends_as_probes_go_on_is_not_from_the_gaps_start(void **state)
{
    const struct record records[] = {
        {RECORD_WINDOW, 2000, .window = {PID, GROUP_LAUNCH, WINDOW_PAUSED}},
        {RECORD_WINDOW, 2000, .window = {PID, GROUP_GPU_LAUNCH, WINDOW_PAUSED}},
        {RECORD_WINDOW, 4000, .window = {PID, GROUP_GPU_LAUNCH, WINDOW_ON}},
        {RECORD_RESERVATION, 4001, .reservation = {.pid = PID, .tid = 2, .object = 7}},
        {RECORD_WINDOW, 4002, .window = {PID, GROUP_LAUNCH, WINDOW_ON}},
        STOP(5000),
    };

    timeline_free(
        REPLAY(records, "[not probed] 2000-4000\nqueued by 4000\n[not probed] 2000-4002\n"));
}

static void a_gap_cuts_its_own_group_and_lowers_the_coverage(void **state)
{
    const struct record records[] = {
        BEGIN(1500, 1, SPAN_ANNOTATION, 99, 5, "step"),
        BEGIN(1600, 1, SPAN_DISPATCH, 90, 0, "f"),
        {RECORD_WINDOW, 2000, .window = {PID, GROUP_LAUNCH, WINDOW_PAUSED}},
        END(2001, 1, SPAN_DISPATCH, 90, 0),
        {RECORD_WINDOW, 4000, .window = {PID, GROUP_LAUNCH, WINDOW_ON}},
        END(4100, 1, SPAN_DISPATCH, 90, 0),
        END(4200, 1, SPAN_ANNOTATION, 99, 5),
        STOP(5000),
    };
    g_autoptr(Timeline) timeline =
        REPLAY(records, "PjitFunction(f) 1600-2000 cut\n[not probed] 2000-4000\nstep "
                        "1500-4200\n");

    assert_true(timeline->quality.coverage == 0.5);
    assert_contains(notice_text(timeline->notices->pdata[0]),
                    "launches were probed for 50.0% of the time");
    assert_contains(notice_text(timeline->notices->pdata[0]), "their counts are lower bounds");
}

static void counts_from_a_thin_window_are_lower_bounds(void **state)
{
    const struct record records[] = {
        {RECORD_WINDOW, 2000, .window = {PID, GROUP_LAUNCH, WINDOW_PAUSED, 500}},
        STOP(101000),
    };
    g_autoptr(Timeline) timeline = REPLAY(records, "[not probed] 2000-101000\n");

    assert_contains(notice_text(timeline->notices->pdata[0]),
                    "1.0% of the time: their counts are lower bounds");
}

static void a_loss_cuts_spans_and_credits_no_cpu_time(void **state)
{
    const struct record records[] = {
        {RECORD_SWITCH, 1100, .sched = {0, TID_IDLE, 1}},
        BEGIN(1500, 1, SPAN_ANNOTATION, 99, 5, "step"),
        {RECORD_LOSS, 1500, .loss = {40}},
        {RECORD_SWITCH, 3000, .sched = {0, 1, TID_IDLE, STATE_SLEEPING}},
        {RECORD_WAKING, 3500, .sched = {0, TID_OTHER, 1}},
        {RECORD_SWITCH, 3600, .sched = {1, TID_OTHER, 1}},
        END(3700, 1, SPAN_ANNOTATION, 99, 5),
        STOP(4000),
    };
    g_autoptr(Timeline) timeline =
        REPLAY(records, "step 1500-1501 cut\n[40 events lost] 1500-3000\n");
    const struct thread *thread = timeline->threads->pdata[0];

    assert_int_equal(timeline->quality.lost_events, 40);
    assert_int_equal(thread->cpu_ns, 400 + 400);
    assert_int_equal(thread->runnable_ns, 100);
}

static void much_stolen_time_brings_a_notice(void **state)
{
    static const struct {
        uint64_t busy_ms, stolen_ms;
        double percent; /* 0 for no notice */
    } cases[] = {{8000, 2000, 20}, {8000, 300, 0}, {20, 20, 0}, {0, 0, 0}};

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct record records[] = {{RECORD_COST, START + 1,
                                    .cost = {.busy = cases[i].busy_ms * NS_PER_MS,
                                             .stolen = cases[i].stolen_ms * NS_PER_MS}}};
        g_autoptr(Timeline) timeline = REPLAY(records, NULL);
        double percent = 0;

        for (size_t n = 0; n < timeline->notices->len; n++)
            if (notice_is(timeline->notices->pdata[n], "stolen_time"))
                percent =
                    g_ascii_strtod(notice_field(timeline->notices->pdata[n], "percent"), NULL);
        assert_float_equal(percent, cases[i].percent, 0.01);
    }
}

/* The log's own checks are the test: nesting on each lane, and an unbroken chain on each CPU. */
static void any_records_give_a_well_formed_timeline(void **state)
{
    static const enum record_type common[] = {RECORD_BEGIN, RECORD_BEGIN, RECORD_END,
                                              RECORD_SWITCH};
    static const char *const strings[] = {"name", "key", "1"};
    g_autoptr(GRand) random = g_rand_new_with_seed(6);
    uint64_t truncated = 0;

    for (int round = 0; round < 300; round++) {
        struct record records[300] = {0};

        for (size_t i = 0; i < G_N_ELEMENTS(records); i++) {
            struct record *record = &records[i];
            bool rare = g_rand_int_range(random, 0, round % 2 ? 12 : 2) == 0;

            record->type = rare ? (uint64_t)g_rand_int_range(random, 1, RECORD_NEIGHBOUR + 2)
                                : common[g_rand_int(random) % 4];
            record->time = START + 2 * i + g_rand_int(random) % 5;
            record->strings = strings;
            record->string_count = g_rand_int(random) % 4;
            for (size_t field = 0; field < RECORD_MAX_FIELDS; field++)
                record->fields[field] = g_rand_int(random) % (field == 2 ? 8 : 4);
            if (record->type >= RECORD_FRAME && record->type <= RECORD_OP_MEMBER)
                record->fields[0] = 1 + g_rand_int(random) % 2;
            else if (record->type != RECORD_SWITCH && record->type != RECORD_WAKING && i % 16)
                record->fields[0] = PID;
        }

        g_autoptr(Timeline) timeline = REPLAY(records, NULL);
        truncated += timeline->quality.truncated_spans;
    }
    assert_true(truncated > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(executions_find_their_launch_in_any_order),
        cmocka_unit_test(the_stack_pointer_closes_what_an_exception_left),
        cmocka_unit_test(a_gpus_executions_take_the_launch_that_is_open),
        cmocka_unit_test(a_launch_counts_in_its_own_window),
        cmocka_unit_test(work_that_ends_as_probes_go_on_is_not_from_the_gaps_start),
        cmocka_unit_test(a_gap_cuts_its_own_group_and_lowers_the_coverage),
        cmocka_unit_test(counts_from_a_thin_window_are_lower_bounds),
        cmocka_unit_test(a_loss_cuts_spans_and_credits_no_cpu_time),
        cmocka_unit_test(much_stolen_time_brings_a_notice),
        cmocka_unit_test(any_records_give_a_well_formed_timeline),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
