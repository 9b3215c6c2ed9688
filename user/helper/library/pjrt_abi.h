/* The little of PJRT's C interface that leads to a plugin's profiler. XLA declares it in
 * xla/pjrt/c/pjrt_c_api.h, pjrt_c_api_profiler_extension.h and
 * xla/backends/profiler/plugin/profiler_c_api.h. Its structs grow only at their ends. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PJRT_MAJOR_VERSION 0
#define PJRT_FIRST_MINOR_VERSION 55 /* by then, an extension began with its size */
#define PJRT_PROFILER_EXTENSION 1

/* Takes one of the structs of arguments below. Returns an error, or NULL. */
typedef void *pjrt_function(void *arguments);

struct pjrt_profiler_table {
    size_t size;
    void *unused;
    void (*free_error)(void *arguments);
    void (*describe_error)(void *arguments);
    pjrt_function *get_error_code;
    pjrt_function *create;
    pjrt_function *destroy;
    pjrt_function *start;
    pjrt_function *stop;
    pjrt_function *collect;
};

struct pjrt_extension {
    size_t size;
    uint32_t type;
    const struct pjrt_extension *next;
    struct pjrt_profiler_table *profiler; /* only if it is of that type */
};

struct pjrt_table {
    size_t size;
    const struct pjrt_extension *extensions;
    struct {
        size_t size;
        const void *extensions;
        int major;
        int minor;
    } version;
    pjrt_function *unused[10];
    pjrt_function *create_client;
    pjrt_function *destroy_client;
};

struct pjrt_create_arguments {
    size_t size;
    const uint8_t *options; /* a ProfileOptions message */
    size_t options_size;
    void *profiler;
};

/* To start, stop or destroy. */
struct pjrt_profiler_arguments {
    size_t size;
    void *profiler;
};

/* With no `bytes`, the plugin points them at an XSpace that lasts as long as the profiler. */
struct pjrt_collect_arguments {
    size_t size;
    void *profiler;
    const uint8_t *bytes;
    size_t byte_count;
};

/* Freeing one takes only the first three. */
struct pjrt_error_arguments {
    size_t size;
    void *unused;
    void *error;
    const char *text;
    size_t text_size;
};
