/* What the files of the helper library share. It runs inside a job: it links only libc, never makes
 * a launch wait, and keeps no memory that grows. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <time.h>

#include "helper_protocol.h"

/* glibc 2.34 gave these new versions. The first ones let the library load in older containers. */
__asm__(".symver dlopen, dlopen@GLIBC_2.2.5\n"
        ".symver dlsym, dlsym@GLIBC_2.2.5\n"
        ".symver pthread_create, pthread_create@GLIBC_2.2.5\n"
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
bool channel_is_half_full(void);

/* Sends the text unless it has been sent, and returns what to call it. */
uint64_t channel_name(const char *text);
uint64_t channel_sized_name(const char *text, size_t size, bool *is_new);
uint64_t hash_bytes(const void *bytes, size_t size);
uint32_t own_thread_id(void);

/* cupti.c. Only one thread at a time may call these. */
enum helper_status cupti_start(void);
void cupti_flush(bool forced);
void cupti_stop(void);
void cupti_detach(bool may_finalize, unsigned session);
void cupti_forget(void);

/* activity.c. After the last flush has begun, work that has not ended is no loss. */
void activity_begin(void);
void activity_read_clock(void);
void activity_send(const void *record, bool is_last);

/* plugin.c. Any thread may ask for its annotation, which is a name or 0. */
void plugin_start(void);
void plugin_await(void);
void plugin_stop(void);
void plugin_forget(void);
uint64_t plugin_annotation(void);

/* libraries.c. These return handles for dlsym(), or NULL. */
void *open_loaded_driver(void);
void *open_cupti(void);
bool plugin_is_loaded(void);

/* devices.c */
void devices_send(void *driver);

/* hlo.c */
extern atomic_bool hlo_may_be_new;
uint8_t *hlo_manager(uint32_t xla);     /* or NULL */
bool hlo_is_being_traced(uint32_t xla); /* by jax.profiler */
void hlo_begin(void);
bool hlo_send_new(void); /* false if it has to be tried again */
