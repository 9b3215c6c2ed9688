#include "budget/calibrate.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/sorted.h"
#include "kernel/timers.h"
#include "target/maps.h"
#include "target/process.h"

/* For a machine where the measurement fails: those of a slow virtual one. */
static const struct prices cautious = {.trap_ns = 1500, .step_ns = 12000, .interrupt_ns = 15000};

#define TRAP_ROUNDS 101
#define TIMER_PERIOD_NS 200000
#define TIMER_ROUNDS 21
#define SHORTEST_INTERRUPT_NS 400

void calibration_emulated(void);
void calibration_stepped(void);
__asm__(".pushsection .text\n.balign 4\n"
        "calibration_emulated: " EMULATED_FUNCTION "\n"
        "calibration_stepped: " STEPPED_FUNCTION "\n"
        ".popsection");

static uint64_t median(uint64_t *values, size_t count)
{
    qsort(values, count, sizeof(*values), compare_first_words);
    return values[count / 2];
}

static uint64_t time_calls(void (*function)(void))
{
    uint64_t times[TRAP_ROUNDS];

    for (size_t i = 0; i < TRAP_ROUNDS; i++) {
        uint64_t began = clock_now();

        function();
        times[i] = clock_now() - began;
    }
    return median(times, TRAP_ROUNDS);
}

static void time_traps(struct loader *loader, struct prices *prices)
{
    uint64_t addresses[] = {(uint64_t)calibration_emulated, (uint64_t)calibration_stepped};
    g_autoptr(GPtrArray) mappings = maps_read(getpid(), NULL);
    g_autoptr(GArray) probes = probes_new();
    int fd = process_open(getpid(), "exe");
    g_autoptr(ElfFile) file = fd < 0 ? NULL : elf_file_open(fd, NULL);

    for (size_t m = 0; mappings && m < mappings->len; m++) {
        const struct mapping *mapping = mappings->pdata[m];

        for (size_t i = 0; i < G_N_ELEMENTS(addresses); i++) {
            struct probe probe = {.offset = addresses[i] - mapping->start + mapping->offset};

            if (addresses[i] >= mapping->start && addresses[i] < mapping->end)
                g_array_append_val(probes, probe);
        }
    }

    struct probe_plan plan = {.file = file, .probes = probes};
    struct loader_attachment *attachment =
        file && probes->len ? loader_attach(loader, getpid(), &plan, NULL) : NULL;
    if (!attachment)
        return;
    prices->trap_ns = time_calls(calibration_emulated);
    prices->step_ns = time_calls(calibration_stepped);
    loader_detach(loader, attachment);
}

/* A loop that only reads the clock sees each interrupt as a gap. */
static void time_interrupts(struct prices *prices)
{
    auto_close int timer = timer_open(0, -1, TIMER_PERIOD_NS);
    uint64_t gaps[TIMER_ROUNDS];
    size_t count = 0;

    if (timer < 0 || ioctl(timer, PERF_EVENT_IOC_ENABLE, 0) != 0)
        return;
    for (uint64_t last = clock_now(), end = last + UINT64_C(4) * TIMER_ROUNDS * TIMER_PERIOD_NS;
         count < TIMER_ROUNDS && last < end;) {
        uint64_t now = clock_now();

        if (now - last > SHORTEST_INTERRUPT_NS)
            gaps[count++] = now - last;
        last = now;
    }
    if (count == TIMER_ROUNDS)
        prices->interrupt_ns = median(gaps, count);
}

struct prices calibrate(struct loader *loader)
{
    struct prices prices = cautious;

    time_traps(loader, &prices);
    time_interrupts(&prices);
    return prices;
}
