/* The contract between jitscope and the helper library in a job.
 *
 * The helper makes a sealed memfd and keeps it open, where jitscope finds it in /proc/PID/fd. A
 * recorder holds a lock on it for as long as it records, and the kernel drops that lock if the
 * recorder dies. The job can write anything into this memory, so jitscope trusts none of it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A helper stays in a job for good, and in images. So a message grows only at its end, the channel
 * only into its padding, and 0 there means what an older helper does. Any other change takes a new
 * name. */
#define HELPER_CHANNEL_NAME "jitscope-channel-1"
#define HELPER_IMAGE_NAME "jitscope-helper"
#define HELPER_ENTRY "jitscope_helper_start"

/* If this is set, CUDA's start and its first work each wait a moment for a recorder, so that no
 * kernel is missed. */
#define HELPER_WAIT_VARIABLE "JITSCOPE_HELPER_WAIT"

#define HELPER_RING_SIZE (32U << 20)
#define HELPER_MAX_MESSAGE (64U << 10)
#define HELPER_MAX_NAME 4000
#define HELPER_HLO_PIECE 6000
#define HELPER_PROFILE_PART 32768
#define HELPER_MAX_PROFILE (256U << 20)

/* Before CUDA 12.6, cuptiFinalize() crashed jobs that use graphs. */
#define CUPTI_FIRST_TO_FINALIZE 24

enum helper_status {
    HELPER_NO_CUDA, /* so far */
    HELPER_TRACING,
    HELPER_NO_CUPTI,
    HELPER_UNKNOWN_CUPTI, /* the detail is its version */
    HELPER_CUPTI_BUSY,    /* it has another subscriber */
    HELPER_CUPTI_FAILED,  /* the detail is CUPTI's error */
    HELPER_STARTING,
    HELPER_GAVE_WAY,
    HELPER_CUPTI_IN_USE,
    HELPER_CUPTI_KEPT_BY_TORCH,
    HELPER_CANNOT_GIVE_WAY,
    HELPER_PLUGIN_TRACING, /* from here on, of a PJRT plugin's own profiler */
    HELPER_PLUGIN_GAVE_WAY,
    HELPER_PLUGIN_HAS_NO_CLIENT, /* any more */
    HELPER_PLUGIN_FAILED,        /* see `plugin_error` */
    HELPER_NO_PLUGIN_PROFILER,
    HELPER_PLUGIN_CANNOT_GIVE_WAY,
};

/* Whether it starts tracing as soon as another profiler has finished. */
static inline bool helper_is_waiting(enum helper_status status)
{
    return status == HELPER_CUPTI_BUSY || status == HELPER_GAVE_WAY ||
           status == HELPER_CUPTI_IN_USE || status == HELPER_CUPTI_KEPT_BY_TORCH;
}

/* Addresses in one copy of XLA: jaxlib's, or the CUDA plugin's. All are 0 if it is absent. */
struct helper_xla {
    uint64_t manager; /* the pointer to the XlaDebugInfoManager */
    uint64_t start_tracing;
    uint64_t stop_tracing;
    uint64_t serialize;
    uint64_t delete_proto;
    uint64_t libcxx;
};

enum {
    HELPER_CPU_XLA,
    HELPER_GPU_XLA,
    HELPER_XLA_COUNT
};

/* Addresses in the CUDA plugin, by which GPU work gets its op. Any may be 0. */
struct helper_plugin {
    uint64_t enable_annotations;
    uint64_t get_annotation;
    uint64_t evict_graphs;
};

/* A PJRT plugin that has a client. Its own profiler takes CUPTI's place, unless that has begun. */
struct helper_pjrt {
    uint64_t get_table;     /* its GetPjrtApi, or 0. This is written last */
    uint64_t profiler_lock; /* jaxlib's int that is set while jax.profiler runs, or 0 */
};

enum helper_graphs {
    HELPER_GRAPHS_KEPT,
    HELPER_GRAPHS_EVICTED,
    HELPER_GRAPHS_HAVE_COLLECTIVES, /* and so were kept */
};

struct helper_channel {
    /* jitscope writes these, and then changes `bell` and wakes that futex. */
    atomic_uint bell;
    atomic_uint session; /* a new number begins one */
    atomic_uint stopping;
    atomic_uint wants_gpu;
    atomic_uint hlo_request; /* a new number asks for the modules that have not been sent */
    struct helper_xla xla[HELPER_XLA_COUNT];

    /* The helper writes these. */
    atomic_uint session_begun; /* from now on the rest is this session's */
    atomic_uint session_ended;
    atomic_uint status;
    atomic_uint status_detail;
    atomic_uint cupti_version;
    atomic_uint hlo_answered;
    atomic_uint_fast64_t dropped;

    /* Writers reserve by moving `head`, and write a message's size last. jitscope zeroes what it
     * has read before it moves `tail`. No message wraps. */
    _Alignas(64) atomic_uint_fast64_t head;
    _Alignas(64) atomic_uint_fast64_t tail;

    /* jitscope writes these two before the plugin's `manager`. The helper clears them. */
    _Alignas(64) struct helper_plugin plugin;
    atomic_uint keeps_cupti;
    atomic_uint graphs; /* the helper's: enum helper_graphs */

    struct helper_pjrt pjrt; /* jitscope writes it, and the helper clears it */
    atomic_uint knows_pjrt;  /* these two are the helper's */
    char plugin_error[200];  /* it may have no end */

    atomic_uint xla_has_nvtx_tool; /* the helper's */

    _Alignas(4096) uint8_t ring[HELPER_RING_SIZE];
};

enum helper_type {
    HELPER_PADDING,
    HELPER_NAME,
    HELPER_DEVICE,
    HELPER_CALL,
    HELPER_WORK,
    HELPER_NODE,
    HELPER_MARKER,
    HELPER_HLO,
    HELPER_PAUSE,
    HELPER_PROFILE,
};

struct helper_header {
    uint32_t size; /* a multiple of 8, with this header */
    uint32_t type;
};

/* Times are CLOCK_BOOTTIME, and thread ids are those of the job's own PID namespace. */

struct helper_name {
    struct helper_header header;
    uint64_t hash; /* what later messages call it */
    char text[];
};

struct helper_device {
    struct helper_header header;
    uint64_t memory_size;
    int32_t ordinal;
    int32_t clock_khz;
    int32_t cores;
    int32_t memory_khz;
    int32_t bus_bits;
    int32_t major;
    int32_t minor;
    int32_t unused;
    uint8_t uuid[16];
    char name[128];
};

struct helper_call {
    struct helper_header header;
    uint64_t name;
    uint64_t begin;
    uint64_t end;
    uint32_t tid;
    uint32_t correlation;
    uint32_t device;
    uint32_t unused;
    uint64_t annotation; /* the name of XLA's for the module and the op, or 0 */
};

/* All that is the same each time that a kernel or a copy runs. */
struct helper_shape {
    uint64_t name;
    uint16_t kind; /* enum gpu_work_kind */
    uint16_t registers;
    uint8_t copy_kind; /* these three in CUPTI's numbers */
    uint8_t source_memory;
    uint8_t destination_memory;
    uint8_t is_async;
    int32_t grid[3];
    int32_t block[3];
    int32_t static_shared;
    int32_t dynamic_shared;
};

struct helper_work {
    struct helper_header header;
    struct helper_shape shape;
    uint64_t begin;
    uint64_t end;
    uint64_t node; /* of a CUDA graph, or 0 */
    uint64_t bytes;
    uint32_t device;
    uint32_t stream;
    uint32_t correlation;
    uint32_t unused;
};

/* A thread has added a node to a graph, or copied one. */
struct helper_node {
    struct helper_header header;
    uint64_t time;
    uint64_t node;
    uint64_t original; /* or 0 */
    uint64_t tid;
    uint64_t annotation; /* as for a call */
};

/* The begin of an NVTX range, or its end, which has no name. */
struct helper_marker {
    struct helper_header header;
    uint64_t time;
    uint64_t name;
    uint32_t id;
    uint32_t tid;
};

/* The pieces of one HloProto come in order. */
struct helper_hlo {
    struct helper_header header;
    uint64_t offset;
    uint64_t total;
    uint32_t size;
    uint32_t xla;
    uint8_t bytes[];
};

/* Nothing is traced from now on, or that is over. */
struct helper_pause {
    struct helper_header header;
    uint64_t time;
    uint64_t is_over;
};

/* One run of a plugin's profiler. */
struct helper_piece {
    uint64_t started; /* just before the profiler was */
    uint64_t begin;   /* it ran from this until the next */
    uint64_t end;
    uint64_t day_offset; /* how far CLOCK_REALTIME was ahead at the start */
    uint64_t day_offset_at_end;
    uint64_t total; /* the size of its XSpace */
};

/* The parts of that XSpace come in order, after a pause that lasts except in such pieces. */
struct helper_profile {
    struct helper_header header;
    struct helper_piece piece;
    uint64_t offset;
    uint64_t size;
    uint8_t bytes[];
};
