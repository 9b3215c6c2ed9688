/* Writes a capture for each host of a made-up job: simulate_ranks DIR RANKS LATE_RANK [stuck|nccl]
 *
 * The hosts' clocks differ by up to a minute, and their recordings begin at different steps. The
 * late rank takes 20 ms longer over each batch, at loader.py:7. With "stuck" it stays there in the
 * end. With "nccl" it has been there all along, only NCCL's counters show it, and the hosts' Unix
 * times are within 60 ms. */
#include <fcntl.h>
#include <stdlib.h>

#include <glib.h>

#include "base/clock.h"
#include "capture/writer.h"

#define PID 100
#define STEPS 200
#define STEP_NS (50 * NS_PER_MS)
#define BATCH_NS (10 * NS_PER_MS)
#define DELAY_NS (20 * NS_PER_MS)
#define STUCK_NS (30 * NS_PER_SECOND)
#define FIRST_RUN_ID 4000000000U

struct host {
    struct capture_writer *writer;
    uint64_t clock; /* what it reads as the job begins */
    uint64_t unix_clock;
};

static void put(const struct host *host, uint64_t time, struct record record, const char *first,
                const char *second)
{
    record.time = host->clock + time;
    record.strings = (const char *[]){first, second};
    record.string_count = !!first + !!second;
    capture_write(host->writer, &record);
}

static void put_edge(const struct host *host, enum record_type type, uint64_t time,
                     enum span_kind kind, uint64_t step)
{
    bool is_execution = kind == SPAN_EXECUTION;

    put(host, time,
        (struct record){type,
                        .span = {PID, PID + 1, kind, is_execution ? GROUP_LAUNCH : GROUP_COLLECTIVE,
                                 is_execution ? 2000 : 1000, FIRST_RUN_ID + step}},
        is_execution ? "jit_update" : "all-reduce", NULL);
}

static void put_start(const struct host *host, uint64_t time, unsigned rank, unsigned count)
{
    g_autofree char *name = g_strdup_printf("node%u", rank);

    put(host, time, (struct record){RECORD_START, .start = {host->unix_clock + time, 8}}, name,
        NULL);
    put(host, time, (struct record){RECORD_PROCESS, .process = {PID}}, "python", "train.py");
    put(host, time, (struct record){RECORD_RANK, .rank = {PID, rank, count}}, "node0:1234", NULL);
    put(host, time, (struct record){RECORD_WINDOW, .window = {PID, GROUP_LAUNCH, WINDOW_ON}}, NULL,
        NULL);
    put(host, time, (struct record){RECORD_WINDOW, .window = {PID, GROUP_COLLECTIVE, WINDOW_ON}},
        NULL, NULL);
    put(host, time, (struct record){RECORD_FRAME, .frame = {1, FRAME_PYTHON, 7}}, "load",
        "loader.py");
    put(host, time, (struct record){RECORD_STACK, .stack = {1, 0, 1}}, NULL, NULL);
}

static void put_batch(const struct host *host, uint64_t end, uint64_t length)
{
    struct record dispatch = {RECORD_BEGIN, .span = {PID, PID, SPAN_DISPATCH, GROUP_LAUNCH, 5000}};

    put(host, end - 3,
        (struct record){RECORD_SAMPLE,
                        .sample = {PID, PID, .period = length, 1, .role = ROLE_PYTHON}},
        NULL, NULL);
    put(host, end - 2, dispatch, "update", NULL);
    dispatch.type = RECORD_END;
    put(host, end - 1, dispatch, NULL, NULL);
}

static void put_steps(const struct host *host, GRand *random, uint64_t first, bool is_late,
                      bool is_stuck)
{
    for (uint64_t step = first; step < STEPS; step++) {
        uint64_t batch_ns =
            BATCH_NS + is_late * DELAY_NS + (uint64_t)g_rand_int_range(random, 0, 4000000);
        uint64_t begin = step * STEP_NS + batch_ns;
        bool is_last = is_stuck && step == STEPS - 1;

        put_batch(host, begin, batch_ns);
        if (is_last && is_late)
            break;
        put_edge(host, RECORD_BEGIN, begin, SPAN_EXECUTION, step);
        put_edge(host, RECORD_BEGIN, begin + BATCH_NS, SPAN_COLLECTIVE, step);
        if (is_last)
            break;
        put_edge(host, RECORD_END, (step + 1) * STEP_NS - 10, SPAN_COLLECTIVE, step);
        put_edge(host, RECORD_END, (step + 1) * STEP_NS, SPAN_EXECUTION, step);
    }
    put(host, STEPS * STEP_NS + is_stuck * STUCK_NS, (struct record){RECORD_STOP}, NULL, NULL);
}

static void put_standings(const struct host *host, uint64_t begin, bool is_late)
{
    static const char *const names[] = {"Broadcast", "Reduce", "AllGather", "ReduceScatter",
                                        "AllReduce"};

    put_batch(host, begin + STEP_NS, BATCH_NS);
    for (uint64_t time = begin + NS_PER_SECOND; time < STUCK_NS; time += NS_PER_SECOND) {
        put(host, time, (struct record){RECORD_GROUP_READING, .standing = {PID}}, NULL, NULL);
        for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
            put(host, time,
                (struct record){RECORD_GROUP_STANDING,
                                .standing = {.pid = PID,
                                             .group = 7,
                                             .number = i == 4 ? STEPS - is_late : 0,
                                             .still_ns = time - begin}},
                names[i], "7");
    }
    put(host, STUCK_NS, (struct record){RECORD_STOP}, NULL, NULL);
}

int main(int argc, char **argv)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    unsigned count = argc > 3 ? (unsigned)strtoul(argv[2], NULL, 10) : 0;
    bool has_counters = argc > 4 && g_str_equal(argv[4], "nccl");

    for (unsigned rank = 0; rank < count; rank++) {
        g_autofree char *path = g_strdup_printf("%s/node%u.jscope", argv[1], rank);
        struct host host = {capture_writer_new(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644)),
                            (uint64_t)g_rand_int_range(random, 1000, 61000) * NS_PER_MS};
        uint64_t first = (uint64_t)g_rand_int_range(random, 0, STEPS / 4);
        bool is_late = rank == strtoul(argv[3], NULL, 10);

        host.unix_clock = has_counters ? host.clock / 1000 : host.clock;
        put_start(&host, first * STEP_NS, rank, count);
        if (has_counters)
            put_standings(&host, first * STEP_NS, is_late);
        else
            put_steps(&host, random, first, is_late, argc > 4);
        if (capture_writer_close(host.writer) != 0)
            return EXIT_FAILURE;
    }
    return count ? EXIT_SUCCESS : EXIT_FAILURE;
}
