#include "frameworks/xla/memory/allocators.h"

#include "frameworks/xla/cxx.h"

#define MAX_DEVICE_SIZE 1024
#define MAX_CLIENT_SIZE 1024
#define MAX_ADAPTER_SIZE 192
#define MAX_NAME_OFFSET 2048
#define MAX_TAIL_SIZE 384 /* from its name on. Another allocator may lie just behind it */
#define MAX_LIST_WORDS 256
#define MAX_CHUNK_WORDS (4U << 20)
#define LONGEST_CHUNK 32 /* words */
#define GRAIN 256        /* of every size */
#define NO_CHUNK UINT64_MAX

/* The start of tsl::AllocatorStats. */
struct stats {
    uint64_t allocations, in_use, peak, largest, limit;
    uint8_t has_limit;
};

/* The start of a BFCAllocator::Chunk. Chunks that lie side by side are linked by their indexes. */
struct chunk {
    uint64_t size, requested, allocation, address, previous, next;
};

static bool find_stats(struct memory *memory, uint64_t tail, struct stats *stats)
{
    for (uint64_t at = tail;
         at < tail + MAX_TAIL_SIZE && memory->read(memory, at, stats, sizeof(*stats)); at += 8)
        if (stats->has_limit == 1 && stats->allocations - 1 < UINT64_C(1) << 40 &&
            stats->largest >= GRAIN && stats->largest <= stats->peak &&
            stats->in_use <= stats->peak && stats->peak <= stats->limit &&
            stats->limit < UINT64_C(1) << 44 &&
            (stats->in_use | stats->peak | stats->largest) % GRAIN == 0)
            return true;
    return false;
}

/* The list also has unused entries, which no region's first chunk leads to. */
static bool add_up_chunks(const GArray *words, size_t stride, struct record *record)
{
    const uint64_t *data = (const uint64_t *)words->data;
    size_t count = words->len / stride;
    uint64_t in_use = 0;
    size_t visits = 0;

    record->allocator.pool = record->allocator.largest_free = 0;
    for (size_t first = 0; first < count; first++) {
        uint64_t previous = NO_CHUNK;

        if (((const struct chunk *)(data + first * stride))->previous != NO_CHUNK)
            continue;
        for (uint64_t index = first; index != NO_CHUNK;) {
            const struct chunk *chunk =
                index < count ? (const struct chunk *)(data + index * stride) : NULL;

            if (!chunk || chunk->previous != previous || !chunk->size || chunk->size % GRAIN ||
                ++visits > count)
                return false;
            record->allocator.pool += chunk->size;
            if (chunk->allocation == NO_CHUNK)
                record->allocator.largest_free = MAX(record->allocator.largest_free, chunk->size);
            else
                in_use += chunk->size;
            previous = index;
            index = chunk->next;
        }
    }
    return in_use == record->allocator.in_use && record->allocator.pool >= record->allocator.peak;
}

/* Chunks that do not add up to the allocator's own count are not believed. */
static void read_chunks(struct memory *memory, uint64_t tail, struct record *record)
{
    for (uint64_t at = tail; at < tail + MAX_TAIL_SIZE; at += 8) {
        uint64_t first = memory_word(memory, at);
        uint64_t size = is_pointer(first) ? memory_word(memory, first) : 0;
        g_autoptr(GArray) words = size && size % GRAIN == 0 && size <= record->allocator.limit
                                      ? cxx_read_vector(memory, at, MAX_CHUNK_WORDS)
                                      : NULL;

        for (size_t stride = sizeof(struct chunk) / 8; words && stride <= LONGEST_CHUNK; stride++)
            if (words->len % stride == 0 && add_up_chunks(words, stride, record))
                return;
    }
    record->allocator.pool = record->allocator.largest_free = 0;
}

static void read_allocator(struct memory *memory, uint64_t allocator,
                           struct memory_snapshot *snapshot)
{
    char name[CXX_MAX_STRING + 1];
    uint64_t tail = 0;
    struct stats stats;

    for (uint64_t at = allocator + 8; !tail && at < allocator + MAX_NAME_OFFSET; at += 8)
        for (int libcxx = 0; !tail && libcxx <= 1; libcxx++)
            tail = cxx_read_string(memory, libcxx, at, name) && g_str_has_suffix(name, "_bfc") ? at
                                                                                               : 0;
    if (!tail || !find_stats(memory, tail, &stats)) /* one that was never used has none */
        return;

    struct record record = {
        RECORD_ALLOCATOR,
        .allocator = {(uint64_t)snapshot->pid, 0, stats.in_use, stats.peak, stats.limit},
        .strings = (const char *[]){name}, .string_count = 1};
    read_chunks(memory, tail, &record);
    g_ptr_array_add(snapshot->records, record_copy(&record));
}

bool allocators_read(const struct classes *classes, uint64_t device,
                     struct memory_snapshot *snapshot)
{
    uint64_t client = find_cxx_member(classes, device, MAX_DEVICE_SIZE, "GpuClient");
    uint64_t adapter = find_cxx_member(classes, client, MAX_CLIENT_SIZE, "MultiDeviceAdapter");
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    guint before = snapshot->records->len;

    for (uint64_t at = adapter + 8; adapter && at < adapter + MAX_ADAPTER_SIZE; at += 8) {
        g_autoptr(GArray) words = cxx_read_vector(classes->memory, at, MAX_LIST_WORDS);

        for (size_t i = 0; words && i < words->len; i++) {
            uint64_t allocator = g_array_index(words, uint64_t, i);

            if (is_cxx(classes, allocator, "N3tsl12BFCAllocatorE") &&
                g_hash_table_add(seen, GSIZE_TO_POINTER(allocator)))
                read_allocator(classes->memory, allocator, snapshot);
        }
    }
    return snapshot->records->len > before;
}
