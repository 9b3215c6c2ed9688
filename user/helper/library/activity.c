/* CUPTI's activity records as messages. */
#include <string.h>

#include "cupti_abi.h"
#include "helper.h"
#include "trace_kinds.h"

#define CLOCK_READINGS 4
#define CLOCK_TOLERANCE UINT64_C(5000) /* ns; a smaller change would only make kernels overlap */
#define EARLIEST_WORK (1000 * MILLISECOND) /* before the session */

static _Atomic uint64_t clock_offset;
static uint64_t began_at;

/* CUPTI's clock is the time of day. Giving it another has corrupted the times of later sessions. */
void activity_read_clock(void)
{
    uint64_t shortest = UINT64_MAX;
    uint64_t offset = 0;

    for (int i = 0; i < CLOCK_READINGS; i++) {
        uint64_t before = boot_time();
        uint64_t day = read_clock(CLOCK_REALTIME);
        uint64_t length = boot_time() - before;

        if (length < shortest) {
            shortest = length;
            offset = day - before - length / 2;
        }
    }
    if (offset - clock_offset + CLOCK_TOLERANCE > 2 * CLOCK_TOLERANCE)
        clock_offset = offset;
}

void activity_begin(void)
{
    began_at = boot_time();
}

/* 0 if it cannot be a time of this session's. jitscope counts such a record as lost. */
static uint64_t convert(uint64_t time)
{
    uint64_t converted = time - clock_offset;

    return time > clock_offset && converted + EARLIEST_WORK > began_at ? converted : 0;
}

static void send_work(struct helper_work *work, bool is_last)
{
    if (is_last && work->end == 0)
        return;
    work->begin = convert(work->begin);
    work->end = convert(work->end);
    channel_send(HELPER_WORK, work, sizeof(*work));
}

static void send_kernel(const struct abi_kernel *kernel, bool is_last)
{
    struct helper_work work = {
        .shape = {.name = channel_name(kernel->name),
                  .kind = GPU_KERNEL,
                  .registers = kernel->registers,
                  .static_shared = kernel->static_shared,
                  .dynamic_shared = kernel->dynamic_shared},
        .begin = kernel->begin,
        .end = kernel->end,
        .node = kernel->node,
        .device = kernel->place.device,
        .stream = kernel->place.stream,
        .correlation = kernel->correlation,
    };

    memcpy(work.shape.grid, kernel->grid, sizeof(kernel->grid));
    memcpy(work.shape.block, kernel->block, sizeof(kernel->block));
    send_work(&work, is_last);
}

static void send_transfer(const struct abi_transfer *transfer, bool is_last)
{
    bool is_peer = transfer->kind == ABI_KIND_PEER_COPY;
    struct helper_work work = {
        .begin = transfer->begin,
        .end = transfer->end,
        .node = is_peer ? transfer->peer_node : transfer->node,
        .bytes = transfer->bytes,
        .device = transfer->place.device,
        .stream = transfer->place.stream,
        .correlation = is_peer ? transfer->peer_correlation : transfer->correlation,
    };

    if (transfer->kind == ABI_KIND_MEMSET)
        work.shape = (struct helper_shape){.kind = GPU_MEMSET,
                                           .destination_memory = (uint8_t)transfer->memset_memory,
                                           .is_async = transfer->memset_flags & ABI_COPY_ASYNC};
    else
        work.shape = (struct helper_shape){.kind = GPU_COPY,
                                           .copy_kind = transfer->copy_kind,
                                           .source_memory = transfer->source_memory,
                                           .destination_memory = transfer->destination_memory,
                                           .is_async = transfer->flags & ABI_COPY_ASYNC};
    send_work(&work, is_last);
}

static void send_marker(const struct abi_marker *marker)
{
    struct helper_marker message = {
        .time = convert(marker->time),
        .id = marker->id,
        .tid = marker->tid,
        .name = marker->flags & ABI_MARKER_START ? channel_name(marker->name) : 0};

    if (marker->flags & (ABI_MARKER_START | ABI_MARKER_END))
        channel_send(HELPER_MARKER, &message, sizeof(message));
}

void activity_send(const void *record, bool is_last)
{
    switch (*(const uint32_t *)record) {
    case ABI_KIND_KERNEL:
        send_kernel(record, is_last);
        break;
    case ABI_KIND_MEMCPY:
    case ABI_KIND_MEMSET:
    case ABI_KIND_PEER_COPY:
        send_transfer(record, is_last);
        break;
    case ABI_KIND_MARKER:
        send_marker(record);
        break;
    default:
        break;
    }
}
