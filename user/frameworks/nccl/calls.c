#include "frameworks/nccl/calls.h"

#include <string.h>

#include "frameworks/nccl/events.h"
#include "frameworks/python/frames.h"

#define MAX_CALL_NAME 32

/* By ncclDataType_t. */
static const uint8_t type_sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};

/* The larger buffer of these has `count` elements for each rank. */
static const char *const spreading[] = {"AllGather", "ReduceScatter", "AlltoAll",
                                        "Gather",    "Scatter",       NULL};

static uint64_t count_bytes(const struct nccl_event *event, const char *name)
{
    uint64_t each = event->type < G_N_ELEMENTS(type_sizes) ? type_sizes[event->type] : 0;
    uint64_t bytes;

    if (g_strv_contains(spreading, name))
        each *= event->ranks;
    return __builtin_mul_overflow(event->count, each, &bytes) ? 0 : bytes;
}

void nccl_take_call(void *state, const struct event_header *header, size_t size)
{
    struct job *job = state;
    const struct nccl_event *event = (const struct nccl_event *)header;
    g_autofree char *name =
        g_utf8_make_valid(event->probe.name, (gssize)strnlen(event->probe.name, MAX_CALL_NAME));

    if (event->rank >= event->ranks || !*name) /* NCCL will refuse it */
        return;
    definitions_write(
        job->context->definitions,
        &(struct record){RECORD_COLLECTIVE_CALL, header->time,
                         .collective = {.pid = header->pid,
                                        .tid = header->tid,
                                        .stack = event->callers.depth
                                                     ? python_define_stack(job, &event->callers)
                                                     : 0,
                                        .bytes = count_bytes(event, name),
                                        .group = event->hash,
                                        .number = event->number,
                                        .rank = event->rank,
                                        .ranks = event->ranks},
                         .strings = (const char *const *)&name, .string_count = 1});
}
