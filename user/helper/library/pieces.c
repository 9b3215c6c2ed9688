/* Runs a PJRT plugin's own profiler, in pieces.
 *
 * A plugin keeps all that it has traced in the job's memory until it is stopped. So each piece has
 * a profiler of its own, which is made, started, stopped, collected and destroyed, as
 * jax.profiler's is. A stop loses the work that is in flight, so pieces are as long as their size
 * allows. */
#include <pthread.h>
#include <string.h>

#include <sys/mman.h>

#include "helper.h"

#define FIRST_LENGTH (1500 * MILLISECOND)
#define LEAST_LENGTH (250 * MILLISECOND)
#define MOST_LENGTH (10000 * MILLISECOND)
#define WANTED_SIZE (4U << 20) /* XLA needs about 14 times this to make it */
#define RETRY_INTERVAL (30000 * MILLISECOND)
#define REST_PER_HLO_BYTE UINT64_C(1000) /* ns; a plugin hands over all its modules or none */

struct piece {
    struct helper_piece head; /* its `end` is 0 if there is no piece */
    uint8_t *bytes;           /* or NULL. They are mapped, so that the job's heap does not grow */
};

/* Held around each series of calls of the plugin, and never while sending. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *profiler; /* or NULL */
static struct helper_piece running;
static struct piece finished;
static uint64_t length;
static uint64_t next_try_at;
static uint64_t next_hlo_at;
static bool has_hlo;

static bool succeeded(void *error)
{
    struct pjrt_error_arguments arguments = {.size = sizeof(arguments), .error = error};

    if (!error)
        return true;
    pjrt_profiler.describe_error(&arguments);
    memset(channel->plugin_error, 0, sizeof(channel->plugin_error));
    if (arguments.text)
        memcpy(channel->plugin_error, arguments.text,
               smaller(arguments.text_size, sizeof(channel->plugin_error)));
    arguments.size = offsetof(struct pjrt_error_arguments, text);
    pjrt_profiler.free_error(&arguments);
    channel->status = HELPER_PLUGIN_FAILED;
    next_try_at = boot_time() + RETRY_INTERVAL;
    return false;
}

static bool call(pjrt_function *function)
{
    struct pjrt_profiler_arguments arguments = {.size = sizeof(arguments), .profiler = profiler};

    return succeeded(function(&arguments));
}

static void start_piece(void)
{
    enum {
        DEVICE_TRACER_LEVEL = 3 << 3, /* the tags of ProfileOptions, whose other levels stay 0 */
        VERSION = 5 << 3,
        ENABLE_HLO_PROTO = 7 << 3
    };

    has_hlo = boot_time() >= next_hlo_at;

    const uint8_t options[] = {DEVICE_TRACER_LEVEL, 1, VERSION, 1, ENABLE_HLO_PROTO, has_hlo};
    struct pjrt_create_arguments arguments = {
        .size = sizeof(arguments), .options = options, .options_size = sizeof(options)};

    if (!succeeded(pjrt_profiler.create(&arguments)))
        return;
    profiler = arguments.profiler;
    running = (struct helper_piece){.day_offset = clock_day_offset(), .started = boot_time()};
    if (call(pjrt_profiler.start)) {
        running.begin = boot_time();
        channel->status = HELPER_PLUGIN_TRACING;
    } else {
        call(pjrt_profiler.destroy);
        profiler = NULL;
    }
}

static void plan_next_piece(struct xspace_size size)
{
    uint64_t fitting = (uint64_t)((double)(running.end - running.begin) * WANTED_SIZE /
                                  (double)(size.total - size.hlo + 1));

    length = smaller(larger(smaller(fitting, 2 * length), LEAST_LENGTH), MOST_LENGTH);
    if (has_hlo)
        next_hlo_at = boot_time() + REST_PER_HLO_BYTE * size.hlo;
}

static void keep(const uint8_t *bytes, size_t size)
{
    void *copy = bytes && size > 0 && size <= HELPER_MAX_PROFILE
                     ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                     : MAP_FAILED;

    finished = (struct piece){.head = running,
                              .bytes = copy == MAP_FAILED ? NULL : memcpy(copy, bytes, size)};
    finished.head.total = size;
}

static void end_piece(void)
{
    struct pjrt_collect_arguments collected = {.size = sizeof(collected), .profiler = profiler};

    if (!profiler)
        return;
    running.end = boot_time();
    running.day_offset_at_end = clock_day_offset();
    if (call(pjrt_profiler.stop) && succeeded(pjrt_profiler.collect(&collected))) {
        struct xspace_size size =
            xspace_measure(collected.bytes, collected.bytes ? collected.byte_count : 0);

        keep(collected.bytes, size.total);
        plan_next_piece(size);
    }
    call(pjrt_profiler.destroy);
    profiler = NULL;
}

static struct piece take_finished(void)
{
    struct piece piece = finished;

    finished = (struct piece){0};
    return piece;
}

/* One that could not be kept is sent with no bytes, so that its loss is told. */
static void send_and_free(struct piece piece)
{
    _Alignas(8) uint8_t room[sizeof(struct helper_profile) + HELPER_PROFILE_PART];
    struct helper_profile *part = (struct helper_profile *)room;
    size_t size = piece.bytes ? piece.head.total : 0;

    for (size_t at = 0; piece.head.end && (at == 0 || at < size); at += HELPER_PROFILE_PART) {
        *part = (struct helper_profile){
            .piece = piece.head, .offset = at, .size = smaller(size - at, HELPER_PROFILE_PART)};
        if (piece.bytes)
            memcpy(part->bytes, piece.bytes + at, part->size);
        if (!channel_await_room() ||
            !channel_send(HELPER_PROFILE, part, sizeof(*part) + part->size))
            break;
    }
    if (piece.bytes)
        munmap(piece.bytes, size);
}

void pieces_begin(uint64_t get_table)
{
    struct helper_pause pause = {.time = boot_time()};
    enum helper_status status = pjrt_find(get_table);

    pthread_mutex_lock(&lock);
    length = FIRST_LENGTH;
    next_hlo_at = 0;
    next_try_at = status == HELPER_STARTING ? 0 : UINT64_MAX;
    channel->status = status;
    pthread_mutex_unlock(&lock);
    if (status == HELPER_STARTING)
        channel_send(HELPER_PAUSE, &pause, sizeof(pause));
}

void pieces_advance(void)
{
    pthread_mutex_lock(&lock);
    if (boot_time() >= running.begin + length)
        end_piece();

    struct piece piece = take_finished();
    if (!profiler && boot_time() >= next_try_at) {
        if (!pjrt_has_client())
            channel->status = HELPER_PLUGIN_HAS_NO_CLIENT;
        else if (pjrt_has_other_profiler())
            channel->status = HELPER_PLUGIN_GAVE_WAY;
        else
            start_piece();
    }
    pthread_mutex_unlock(&lock);
    send_and_free(piece);
}

void pieces_give_way(void)
{
    pthread_mutex_lock(&lock);
    if (profiler)
        channel->status = pjrt_has_client() ? HELPER_PLUGIN_GAVE_WAY : HELPER_PLUGIN_HAS_NO_CLIENT;
    end_piece();
    pthread_mutex_unlock(&lock);
}

void pieces_end(void)
{
    pthread_mutex_lock(&lock);
    end_piece();

    struct piece piece = take_finished();
    pthread_mutex_unlock(&lock);
    send_and_free(piece);
}

void pieces_forget(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    profiler = NULL;
    finished = (struct piece){0};
}
