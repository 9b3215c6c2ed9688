/* What the files of the helper library share. It runs inside a job: it links only libc, never makes
 * a launch wait, and keeps no memory that grows. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <time.h>

#include "cupti_abi.h"
#include "helper_protocol.h"
#include "pjrt_abi.h"

/* glibc 2.34 gave these new versions. The first ones let the library load in older containers. */
__asm__(".symver dladdr1, dladdr1@GLIBC_2.3.3\n"
        ".symver dlopen, dlopen@GLIBC_2.2.5\n"
        ".symver dlsym, dlsym@GLIBC_2.2.5\n"
        ".symver pthread_create, pthread_create@GLIBC_2.2.5\n"
        ".symver pthread_detach, pthread_detach@GLIBC_2.2.5\n"
        ".symver pthread_mutex_timedlock, pthread_mutex_timedlock@GLIBC_2.2.5\n"
        ".symver pthread_sigmask, pthread_sigmask@GLIBC_2.2.5");

#define MILLISECOND UINT64_C(1000000)
#define RECORDER_PATIENCE (3000 * MILLISECOND) /* see HELPER_WAIT_VARIABLE */

static inline uint64_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 * MILLISECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t boot_time(void)
{
    return read_clock(CLOCK_BOOTTIME);
}

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 2 * MILLISECOND}, NULL);
}

/* channel.c. `channel` is NULL before channel_open(), and in a forked child. */
extern struct helper_channel *channel;

bool channel_open(void);
void channel_forget(void);
bool channel_has_recorder(void);
void channel_wait(unsigned bell, uint64_t ns); /* 0 waits for good */
void channel_begin(void);
void channel_end(void);

/* Any thread may send. A message that does not fit is dropped and counted. */
bool channel_send(enum helper_type type, const void *message, size_t size);

/* Only the helper's own thread, or an exit, may wait for the recorder. False if it did not read. */
bool channel_await_room(void);

/* Sends the text unless it has been sent, and returns what to call it. */
uint64_t channel_name(const char *text);
uint64_t channel_sized_name(const char *text, size_t size, bool *is_new);
uint64_t hash_bytes(const void *bytes, size_t size);
uint32_t own_thread_id(void);

/* thread.c. The thread takes none of the job's signals. */
bool start_thread(void (*run)(void));

/* cupti_functions.c. `cupti` has CUPTI's own functions, whose calls are not redirected. */
extern struct abi_functions cupti;
enum helper_status cupti_find(bool is_inside_cuda_start); /* HELPER_STARTING if they can be used */

/* cupti.c. Only one thread at a time may call these. cupti_start() sets the channel's status. */
void cupti_start(bool is_inside_cuda_start);
void cupti_keep_annotations_on(void);
void cupti_stop(void);
void cupti_detach(bool may_finalize, unsigned session);
void cupti_forget(void);

/* Any thread may call these. Once cupti_give_way() returns, the helper holds nothing of CUPTI's. */
void cupti_give_way(void);
bool cupti_wants_callback(uint32_t domain, uint32_t id);
abi_callback cupti_on_callback;

/* other_tools.c. The first two are called once, and in this order. */
bool other_tools_watch(void *library);
void other_tools_look_for_kineto(void);
bool other_tools_are_tracing(void);
bool other_tools_may_be_tracing(void); /* Kineto began unseen, and this CUPTI cannot be asked */
bool other_tools_have_state(void);     /* which cuptiFinalize() would destroy */
void *other_tools_idle_subscriber(void);
abi_buffer_return other_tools_return_buffer;
void other_tools_restore_callbacks(void);
void other_tools_forget(void);

/* redirect.c. Returns false if some calls may still go to `from`. */
struct redirection {
    void *from;
    void *to;
};

bool redirect_cupti(const struct redirection *list, size_t count);
bool redirect_entry(pjrt_function **entry, pjrt_function *to); /* of a table of functions */

/* buffers.c */
void buffers_begin(void);
abi_buffer_request buffers_lend;
bool buffers_take_back(const uint8_t *buffer); /* false if it is another tool's */
void buffers_free(uint8_t *buffer, size_t records);
void buffers_measure_rate(void);
void buffers_forget(void);

/* activity.c. In the last flush, work that has not ended is no loss. */
void activity_begin(void);
void activity_open_call(uint32_t correlation);
void activity_close_call(uint32_t correlation);
size_t activity_send(uint8_t *buffer, size_t used, bool is_last); /* returns the records' number */
void activity_send_early_work(bool is_last);

/* clock.c. Any thread may convert a time. The result is 0 if it cannot be one of this session's. */
void clock_begin(void);
void clock_calibrate(void);
uint64_t clock_convert(uint64_t time);
uint64_t clock_day_offset(void); /* how far the time of day is ahead now */

/* plugin.c. Any thread may ask for its annotation, which is a name or 0. */
void plugin_start(void);
void plugin_await(void);
void plugin_stop(void);
void plugin_forget(void);
uint64_t plugin_annotation(void);

/* pjrt.c. `pjrt_profiler` has the plugin's own functions, whose calls are not redirected. */
extern struct pjrt_profiler_table pjrt_profiler;
enum helper_status pjrt_find(uint64_t get_table); /* HELPER_STARTING if they can be used */
bool pjrt_has_client(void);
bool pjrt_has_other_profiler(void);

/* pieces.c. These set the channel's status. Any thread may call pieces_give_way(), after which the
 * helper has no profiler until pjrt.c says that it may. */
void pieces_begin(uint64_t get_table);
void pieces_advance(void);
void pieces_give_way(void);
void pieces_end(void);
void pieces_forget(void);

/* xspace.c */
struct xspace_size {
    size_t total; /* without any padding */
    size_t hlo;
};

struct xspace_size xspace_measure(const uint8_t *bytes, size_t size);

/* libraries.c. These return handles for dlsym(), or NULL. */
void *open_loaded_driver(void);
void *open_cupti(void);
bool plugin_is_loaded(void);
bool kineto_is_loaded(void);

/* devices.c */
bool cuda_has_started(void);
void devices_send(void *driver);

/* hlo.c */
extern atomic_bool hlo_may_be_new;
uint8_t *hlo_manager(uint32_t xla);     /* or NULL */
bool hlo_is_being_traced(uint32_t xla); /* by jax.profiler */
void hlo_begin(void);
bool hlo_send_new(void); /* false if it has to be tried again */
