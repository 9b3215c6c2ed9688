#include "resolve/helper_messages.h"

#include <string.h>

#include "base/clock.h"
#include "helper_protocol.h"
#include "resolve/profile_pieces.h"
#include "symbols/demangle.h"
#include "target/process.h"

#define MAX_NAME_BYTES (64U << 20)
#define MAX_SHAPES 200000
#define MAX_OPEN_RANGES 65536
#define MAX_HLO_BYTES (UINT64_C(2) << 30)
#define MAX_DURATION (UINT64_C(86400) * NS_PER_SECOND)
#define THREAD_LIST_INTERVAL (100 * NS_PER_MS)

struct helper_reader {
    struct definitions *definitions;
    pid_t pid;
    int64_t clock_offset; /* of the job's time namespace */
    uint64_t now;
    GHashTable *names; /* by hash */
    size_t name_bytes;
    GHashTable *frames;  /* by struct helper_shape */
    GHashTable *origins; /* frames too, by the hash of an annotation */
    GHashTable *ranges;  /* an id to the struct helper_marker that began it */
    GHashTable *tids;    /* the job's own to ours; NULL if they are the same */
    uint64_t tids_listed_at;
    uint64_t hlo_bytes;
    struct profile_pieces *pieces; /* or NULL */
    uint64_t unusable;
};

static guint hash_shape(const void *data)
{
    const struct helper_shape *shape = data;

    return (guint)shape->name + (guint)shape->grid[0] * 31 + (guint)shape->grid[1] * 8191 +
           shape->copy_kind;
}

static gboolean shapes_equal(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct helper_shape)) == 0;
}

struct helper_reader *helper_reader_new(struct definitions *definitions, pid_t pid)
{
    struct helper_reader *reader = g_new(struct helper_reader, 1);
    struct process_status status;

    *reader = (struct helper_reader){
        .definitions = definitions,
        .pid = pid,
        .clock_offset = process_clock_offset(pid),
        .names = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .frames = g_hash_table_new_full(hash_shape, shapes_equal, g_free, NULL),
        .origins = g_hash_table_new(NULL, NULL),
        .ranges = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .tids = process_read_status(pid, &status) && status.inner_pid != pid
                    ? g_hash_table_new(NULL, NULL)
                    : NULL,
    };
    return reader;
}

void helper_reader_free(struct helper_reader *reader)
{
    g_hash_table_unref(reader->names);
    g_hash_table_unref(reader->frames);
    g_hash_table_unref(reader->origins);
    g_hash_table_unref(reader->ranges);
    g_clear_pointer(&reader->tids, g_hash_table_unref);
    g_clear_pointer(&reader->pieces, profile_pieces_free);
    g_free(reader);
}

void helper_reader_finish(struct helper_reader *reader)
{
    if (reader->pieces)
        profile_pieces_finish(reader->pieces);
}

/* A thread that is gone, or was made up, counts as the first. */
static uint64_t outer_tid(struct helper_reader *reader, uint32_t tid)
{
    struct process_status status;

    if (!reader->tids)
        return tid;
    if (!g_hash_table_contains(reader->tids, GUINT_TO_POINTER(tid)) &&
        reader->now > reader->tids_listed_at + THREAD_LIST_INTERVAL) {
        g_autoptr(GArray) tids = process_list_threads(reader->pid);

        reader->tids_listed_at = reader->now;
        for (size_t i = 0; i < tids->len; i++)
            if (process_read_status(g_array_index(tids, pid_t, i), &status))
                g_hash_table_insert(reader->tids, GINT_TO_POINTER(status.inner_pid),
                                    GINT_TO_POINTER(g_array_index(tids, pid_t, i)));
    }

    uint64_t found = GPOINTER_TO_UINT(g_hash_table_lookup(reader->tids, GUINT_TO_POINTER(tid)));
    return found ? found : (uint64_t)reader->pid;
}

/* In long runs CUPTI gives some records times that cannot be. */
static void put_timed(struct helper_reader *reader, struct record record, uint64_t begin,
                      uint64_t end)
{
    record.time = end - (uint64_t)reader->clock_offset;
    if (begin == 0 || end < begin || end - begin > MAX_DURATION ||
        record.time > reader->now + NS_PER_SECOND)
        reader->unusable++;
    else
        definitions_write(reader->definitions, &record);
}

static const char *memory_name(uint8_t kind)
{
    static const char *const names[] = {"unknown", "pageable", "pinned",        "device",
                                        "array",   "managed",  "device_static", "managed_static"};

    return names[kind < G_N_ELEMENTS(names) ? kind : 0];
}

/* The details are in the form that xprof reads. */
static uint32_t define_shape(const struct helper_reader *reader, const struct helper_shape *shape)
{
    static const char *const copies[] = {"MemcpyOther", "MemcpyH2D", "MemcpyD2H", "MemcpyH2D",
                                         "MemcpyD2H",   "MemcpyD2D", "MemcpyD2D", "MemcpyD2D",
                                         "MemcpyD2D",   "MemcpyH2H", "MemcpyP2P"};
    const char *symbol = g_hash_table_lookup(reader->names, GSIZE_TO_POINTER(shape->name));
    g_autofree char *name = demangle(symbol ? symbol : "");
    g_autofree char *details = NULL;

    if (shape->kind == GPU_KERNEL)
        details = g_strdup_printf(
            "regs:%u static_shared:%d dynamic_shared:%d grid:%d,%d,%d block:%d,%d,%d",
            shape->registers, shape->static_shared, shape->dynamic_shared, shape->grid[0],
            shape->grid[1], shape->grid[2], shape->block[0], shape->block[1], shape->block[2]);
    else if (shape->kind == GPU_COPY)
        details =
            g_strdup_printf("kind_src:%s kind_dst:%s async:%d", memory_name(shape->source_memory),
                            memory_name(shape->destination_memory), shape->is_async != 0);
    else if (shape->kind == GPU_MEMSET)
        details = g_strdup_printf("kind:%s async:%d", memory_name(shape->destination_memory),
                                  shape->is_async != 0);
    return define_frame(reader->definitions, FRAME_GPU,
                        shape->kind == GPU_COPY
                            ? copies[shape->copy_kind < G_N_ELEMENTS(copies) ? shape->copy_kind : 0]
                        : shape->kind == GPU_MEMSET ? "Memset"
                                                    : name,
                        details ? details : "", 0);
}

/* A shape of no kind is a name alone. */
static uint32_t frame_of(struct helper_reader *reader, const struct helper_shape *shape)
{
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(reader->frames, shape));

    if (id)
        return id;
    if (g_hash_table_size(reader->frames) == MAX_SHAPES)
        g_hash_table_remove_all(reader->frames);
    id = define_shape(reader, shape);
    if (!shape->name || g_hash_table_contains(reader->names, GSIZE_TO_POINTER(shape->name)))
        g_hash_table_insert(reader->frames, g_memdup2(shape, sizeof(*shape)), GUINT_TO_POINTER(id));
    return id;
}

/* What XLA's annotation says that a thread is queueing. The names are "" if it does not. */
struct origin {
    char *module; /* free both with g_free() */
    char *op;
    uint32_t program; /* XLA's id for the module plus 1, or 0 */
};

/* The value of the last `key` in an annotation's "#key=value,key=value#". */
static char *find_value(const char *annotation, const char *key)
{
    const char *at = g_strrstr(annotation, key);

    return at ? g_strndup(at + strlen(key), strcspn(at + strlen(key), ",#")) : g_strdup("");
}

static struct origin parse_annotation(const char *annotation)
{
    g_autofree char *id = find_value(annotation, "program_id=");
    guint64 number;

    /* One that was cut has lost its innermost op. */
    return (struct origin){
        find_value(annotation, "hlo_module="),
        find_value(strlen(annotation) < HELPER_MAX_NAME ? annotation : "", "hlo_op="),
        g_ascii_string_to_unsigned(id, 10, 0, INT32_MAX, &number, NULL) ? (uint32_t)number + 1 : 0};
}

/* There are no more of these than names, which have a limit. */
static uint32_t origin_of(struct helper_reader *reader, uint64_t annotation)
{
    void *key = GSIZE_TO_POINTER(annotation);
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(reader->origins, key));
    const char *text = id ? NULL : g_hash_table_lookup(reader->names, key);

    if (!text)
        return id;

    struct origin origin = parse_annotation(text);
    id = define_frame(reader->definitions, FRAME_GPU, origin.op, origin.module, origin.program);
    g_hash_table_insert(reader->origins, key, GUINT_TO_POINTER(id));
    g_free(origin.module);
    g_free(origin.op);
    return id;
}

/* An older helper's messages end before these. */
#define ANNOTATION_OF(message)                                                                     \
    ((message)->header.size >= sizeof(*(message)) ? (message)->annotation : 0)

static void take_name(struct helper_reader *reader, const void *message)
{
    const struct helper_name *name = message;
    size_t size = strnlen(name->text, MIN(name->header.size - sizeof(*name), HELPER_MAX_NAME));

    if (reader->name_bytes > MAX_NAME_BYTES)
        define_notice(
            reader->definitions, "too_many_kernel_names pid",
            "process %d has too many names of kernels and ranges, and the later ones are left out",
            reader->pid);
    else if (g_hash_table_insert(reader->names, GSIZE_TO_POINTER(name->hash),
                                 g_strndup(name->text, size)))
        reader->name_bytes += size + 64;
}

static void take_device(struct helper_reader *reader, const void *message)
{
    const struct helper_device *device = message;
    g_autofree char *name = g_strndup(device->name, sizeof(device->name));
    g_autofree char *uuid = g_base64_encode(device->uuid, sizeof(device->uuid));
    /* Memory moves a bus's width on each edge of its clock. */
    uint64_t bandwidth = UINT64_C(250) * (uint32_t)device->memory_khz * (uint32_t)device->bus_bits;

    definitions_write(
        reader->definitions,
        &(struct record){RECORD_GPU_DEVICE, reader->now,
                         .device = {(uint64_t)reader->pid, (uint32_t)device->ordinal,
                                    (uint32_t)device->clock_khz, (uint32_t)device->cores, bandwidth,
                                    device->memory_size, (uint32_t)device->major,
                                    (uint32_t)device->minor},
                         .strings = (const char *[]){name, uuid}, .string_count = 2});
}

static void take_call(struct helper_reader *reader, const void *message)
{
    const struct helper_call *call = message;

    put_timed(reader,
              (struct record){RECORD_GPU_CALL,
                              .call = {(uint64_t)reader->pid, outer_tid(reader, call->tid),
                                       call->end - call->begin,
                                       frame_of(reader, &(struct helper_shape){.name = call->name}),
                                       call->correlation, call->device,
                                       origin_of(reader, ANNOTATION_OF(call))}},
              call->begin, call->end);
}

static void take_work(struct helper_reader *reader, const void *message)
{
    const struct helper_work *work = message;

    put_timed(
        reader,
        (struct record){RECORD_GPU_WORK,
                        .work = {(uint64_t)reader->pid, work->device, work->stream,
                                 work->end - work->begin, frame_of(reader, &work->shape),
                                 work->correlation, work->shape.kind, work->node, work->bytes}},
        work->begin, work->end);
}

static void take_node(struct helper_reader *reader, const void *message)
{
    const struct helper_node *node = message;

    put_timed(reader,
              (struct record){RECORD_GPU_NODE,
                              .node = {(uint64_t)reader->pid,
                                       outer_tid(reader, (uint32_t)node->tid), node->node,
                                       node->original, origin_of(reader, ANNOTATION_OF(node))}},
              node->time, node->time);
}

/* Buffers come in any order, so an end can come before its begin. */
static void take_marker(struct helper_reader *reader, const void *message)
{
    const struct helper_marker *marker = message;
    const struct helper_marker *other =
        g_hash_table_lookup(reader->ranges, GUINT_TO_POINTER(marker->id));

    if (!other || !other->name == !marker->name) {
        if (g_hash_table_size(reader->ranges) == MAX_OPEN_RANGES)
            g_hash_table_remove_all(reader->ranges);
        g_hash_table_insert(reader->ranges, GUINT_TO_POINTER(marker->id),
                            g_memdup2(marker, sizeof(*marker)));
        return;
    }

    const struct helper_marker *begin = marker->name ? marker : other;
    const struct helper_marker *end = marker->name ? other : marker;
    put_timed(
        reader,
        (struct record){RECORD_NVTX_RANGE,
                        .call = {(uint64_t)reader->pid, outer_tid(reader, begin->tid),
                                 end->time - begin->time,
                                 frame_of(reader, &(struct helper_shape){.name = begin->name})}},
        begin->time, end->time);
    g_hash_table_remove(reader->ranges, GUINT_TO_POINTER(marker->id));
}

static void take_hlo(struct helper_reader *reader, const void *message)
{
    const struct helper_hlo *piece = message;

    if (piece->size > HELPER_HLO_PIECE || piece->size > piece->header.size - sizeof(*piece) ||
        (reader->hlo_bytes += piece->size) > MAX_HLO_BYTES) {
        reader->unusable++;
        return;
    }

    g_autofree char *text = g_base64_encode(piece->bytes, piece->size);
    definitions_write(reader->definitions,
                      &(struct record){RECORD_HLO, reader->now,
                                       .hlo = {(uint64_t)reader->pid, piece->xla == HELPER_GPU_XLA,
                                               piece->offset, piece->total},
                                       .strings = (const char *[]){text}, .string_count = 1});
}

static void take_pause(struct helper_reader *reader, const void *message)
{
    const struct helper_pause *pause = message;

    put_timed(reader,
              (struct record){.type = RECORD_GPU_TRACING,
                              .gpu_tracing = {.pid = (uint64_t)reader->pid,
                                              .state = pause->is_over ? GPU_TRACING_RESUMED
                                                                      : GPU_TRACING_PAUSED}},
              pause->time, pause->time);
}

static void take_profile(struct helper_reader *reader, const void *message)
{
    if (!reader->pieces)
        reader->pieces = profile_pieces_new(reader->definitions, reader->pid, reader->clock_offset);
    profile_pieces_take(reader->pieces, message, reader->now);
}

static void skip(struct helper_reader *reader, const void *message)
{
}

void helper_reader_take(struct helper_reader *reader, const uint8_t *messages, size_t size,
                        uint64_t now)
{
    static const struct {
        void (*take)(struct helper_reader *reader, const void *message);
        size_t least_size;
    } types[] = {
        [HELPER_PADDING] = {skip, 0},
        [HELPER_NAME] = {take_name, sizeof(struct helper_name)},
        [HELPER_DEVICE] = {take_device, sizeof(struct helper_device)},
        [HELPER_CALL] = {take_call, offsetof(struct helper_call, annotation)},
        [HELPER_WORK] = {take_work, sizeof(struct helper_work)},
        [HELPER_NODE] = {take_node, offsetof(struct helper_node, annotation)},
        [HELPER_MARKER] = {take_marker, sizeof(struct helper_marker)},
        [HELPER_HLO] = {take_hlo, sizeof(struct helper_hlo)},
        [HELPER_PAUSE] = {take_pause, sizeof(struct helper_pause)},
        [HELPER_PROFILE] = {take_profile, sizeof(struct helper_profile)},
    };

    reader->now = now;
    reader->unusable = 0;
    for (const struct helper_header *header = (const void *)messages;
         (const uint8_t *)header < messages + size; header += header->size / sizeof(*header)) {
        if (header->type < G_N_ELEMENTS(types) && header->size >= types[header->type].least_size)
            types[header->type].take(reader, header);
        else
            reader->unusable++;
    }
    if (reader->unusable)
        definitions_write(reader->definitions,
                          &(struct record){RECORD_GPU_LOSS, now, .loss = {reader->unusable}});
}
