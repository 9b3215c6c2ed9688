#include "frameworks/torch/flight_recorder.h"

#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/containers.h"
#include "capture/notice.h"
#include "frameworks/standings.h"
#include "frameworks/torch/facts.h"
#include "frameworks/torch/torch_process.h"
#include "frameworks/xla/cxx.h"

#define MAX_RECORDERS 8
#define MAX_ENTRIES 2000 /* the latest; that is all, by default */
#define MAX_PAGES 1024
#define MAX_GROUPS 64
#define MAX_DIMENSIONS 16
#define MAX_TEXT 80
#define KEPT_CALLS 4 /* of each group, beside the oldest that is unfinished */

/* In an unordered_map<std::string, FlightRecorder *>, and in its nodes. */
#define MAP_FIRST_NODE 16
#define NODE_VALUE 40

/* c10d::FlightRecorder, in FlightRecorder.hpp. */
struct ring {
    uint8_t is_enabled;
    pthread_mutex_t mutex;
    uint64_t begin, end, end_of_room; /* std::vector<Entry> entries_ */
    uint64_t max_entries, next, id;
};

struct small_vector {
    uint64_t data;
    uint32_t size, capacity;
};

/* Its Entry, from pg_id_ on. Before that come id_ and, in later releases, reset_epoch_. */
struct entry {
    uint64_t group;
    uint64_t description[4], group_name[4]; /* a tuple has its members in reverse */
    uint64_t number, p2p_number, op_number;
    uint64_t name[4];
    uint64_t traceback[2], events[2];
    uint64_t created_at, timeout;
    uint8_t is_p2p;
    uint64_t duration_and_times[5];
    struct small_vector input_ranks;
    uint64_t inline_input_ranks[4], input_types[3];
    struct small_vector output_ranks;
    uint64_t inline_output_ranks[4], output_types[3];
    struct small_vector sizes; /* of the inputs, and then of the outputs */
    uint64_t inline_sizes[8], thread, thread_name[4];
    uint8_t is_retired;
};

/* The addresses of some of a group's entries, the latest first. */
struct group {
    uint64_t calls[KEPT_CALLS];
    uint64_t oldest_pending;
    uint64_t number;       /* of the oldest entry so far */
    uint64_t latest_at;    /* when its latest entry was made */
    unsigned count;        /* of its numbers so far */
    bool has_finished_one; /* so an older one that was never retired, as in a graph, is over */
};

struct flight_recorders {
    struct standings standings;
    uint64_t ids[MAX_RECORDERS]; /* at the last reading */
    bool has_notice;
};

/* By c10::ScalarType. */
static const uint8_t type_sizes[] = {1, 1, 2, 4, 8, 2, 4, 8, 4, 8, 16, 1, 1, 1, 4, 2};

/* For these, every rank's first input has the same size. */
static const char *const symmetric[] = {
    "all_reduce", "broadcast", "reduce", "_all_gather_base", "_reduce_scatter_base", NULL};

static bool read_entry(struct memory *memory, uint64_t address, struct entry *entry)
{
    return memory->read(memory, address, entry, sizeof(*entry)) && entry->is_retired <= 1 &&
           entry->input_ranks.capacity >= MAX(entry->input_ranks.size, 4) &&
           entry->output_ranks.capacity >= MAX(entry->output_ranks.size, 4) &&
           entry->sizes.capacity >= MAX(entry->sizes.size, 8) && is_pointer(entry->sizes.data);
}

static char *read_text(struct memory *memory, uint64_t address)
{
    char text[CXX_MAX_STRING + 1];

    return cxx_read_string(memory, false, address, text)
               ? g_utf8_make_valid(text, (gssize)strnlen(text, MAX_TEXT))
               : NULL;
}

static uint64_t count_input_bytes(struct memory *memory, const struct entry *entry)
{
    uint64_t dimensions = memory_word(memory, entry->input_ranks.data);
    uint8_t type;

    if (entry->input_ranks.size != 1 || dimensions > MIN(entry->sizes.size, MAX_DIMENSIONS) ||
        !memory->read(memory, entry->input_types[0], &type, 1) || type >= sizeof(type_sizes))
        return 0;

    uint64_t bytes = type_sizes[type];
    for (uint64_t i = 0; i < dimensions; i++)
        if (__builtin_mul_overflow(bytes, memory_word(memory, entry->sizes.data + 8 * i), &bytes))
            return 0;
    return bytes;
}

static uint64_t hash_text(uint64_t hash, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        hash = mix(hash, (uint8_t)text[i]);
    return hash;
}

/* A name is "BACKEND:OP". Each back end of a group numbers its own calls. */
static void write_call(struct standings *standings, struct memory *memory,
                       const struct group *group, uint64_t address)
{
    g_autofree char *name = read_text(memory, address + offsetof(struct entry, name));
    g_autofree char *id = read_text(memory, address + offsetof(struct entry, group_name));
    g_autofree char *purpose = read_text(memory, address + offsetof(struct entry, description));
    const char *colon = name ? strchr(name, ':') : NULL;
    uint64_t now = clock_unix();
    struct entry entry;

    if (!colon || !id || !purpose || !read_entry(memory, address, &entry))
        return;

    bool has_all = g_str_equal(purpose, "default_pg");
    bool is_pending =
        !entry.is_retired && group->oldest_pending &&
        entry.number >= memory_word(memory, group->oldest_pending + offsetof(struct entry, number));
    g_autofree char *label = has_all || !*purpose || g_str_equal(purpose, "undefined")
                                 ? g_strdup(has_all ? purpose : id)
                                 : g_strdup_printf("%s (%s)", id, purpose);
    standings_write(
        standings,
        (struct record){
            .standing = {.group = hash_text(hash_text(1, name, (size_t)(colon + 1 - name)), id,
                                            strlen(id)),
                         .number = entry.number,
                         .still_ns = elapsed(group->latest_at, now),
                         .pending_ns = is_pending ? elapsed(entry.created_at, now) : 0,
                         .bytes = g_strv_contains(symmetric, colon + 1)
                                      ? count_input_bytes(memory, &entry)
                                      : 0,
                         .has_all = has_all}},
        name, label);
}

/* Coalesced calls share a number, and the first stands for them. */
static void take_entry(struct group *group, const struct entry *entry, uint64_t address)
{
    if (group->count == 0)
        group->latest_at = entry->created_at;
    group->count += group->count == 0 || entry->number != group->number;
    group->number = entry->number;
    if (group->count <= KEPT_CALLS)
        group->calls[group->count - 1] = address;
    if (!entry->is_retired && (!group->has_finished_one || group->count <= KEPT_CALLS))
        group->oldest_pending = address;
    group->has_finished_one |= entry->is_retired;
}

/* Walks back from the latest entry, for as long as the ids count down. */
static void list_groups(struct memory *memory, const struct ring *ring, uint64_t head,
                        GHashTable *groups, uint64_t *entries)
{
    uint64_t size = head + sizeof(struct entry);
    uint64_t count = (ring->end - ring->begin) % size ? 0 : (ring->end - ring->begin) / size;
    struct entry entry;

    for (; *entries < MIN(MIN(count, ring->id), MAX_ENTRIES); ++*entries) {
        uint64_t address = ring->begin + (ring->next + count - 1 - *entries) % count * size;

        if (memory_word(memory, address) != ring->id - 1 - *entries ||
            !read_entry(memory, address + head, &entry))
            return;
        if (!entry.is_p2p && (g_hash_table_size(groups) < MAX_GROUPS ||
                              g_hash_table_contains(groups, GSIZE_TO_POINTER(entry.group))))
            take_entry(VALUE_OF(struct group, groups, GSIZE_TO_POINTER(entry.group)), &entry,
                       address + head);
    }
}

/* Returns false if its entries are not as expected. */
static bool read_ring(struct standings *standings, const struct ring *ring)
{
    g_autofree struct memory *cache = memory_cache_new(&standings->memory.memory, MAX_PAGES);
    g_autoptr(GHashTable) groups = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    uint64_t entries = 0;

    for (uint64_t head = 16; head && !entries; head -= 8)
        list_groups(cache, ring, head, groups, &entries);
    EACH_VALUE (const struct group, group, groups) {
        bool has_oldest = !group->oldest_pending;

        for (size_t i = 0; i < MIN(group->count, KEPT_CALLS); i++) {
            write_call(standings, cache, group, group->calls[i]);
            has_oldest |= group->calls[i] == group->oldest_pending;
        }
        if (!has_oldest)
            write_call(standings, cache, group, group->oldest_pending);
    }
    return entries > 0;
}

static size_t list_recorders(struct memory *memory, const struct torch_facts *facts,
                             uint64_t found[MAX_RECORDERS])
{
    const struct libtorch *cpu = facts->cpu;
    uint64_t node = cpu->flight_registry
                        ? memory_word(memory, facts->bias + cpu->flight_registry + MAP_FIRST_NODE)
                        : 0;
    size_t count = 2;

    found[0] = cpu->flight_recorder ? memory_word(memory, facts->bias + cpu->flight_recorder) : 0;
    found[1] = facts->cuda_flight_recorder ? memory_word(memory, facts->cuda_flight_recorder) : 0;
    for (; is_pointer(node) && count < MAX_RECORDERS; node = memory_word(memory, node), count++) {
        found[count] = memory_word(memory, node + NODE_VALUE);
        found[count] = found[count] == found[0] ? 0 : found[count];
    }
    return count;
}

static void give_notice(struct flight_recorders *all)
{
    const struct poll_context *context = &all->standings.context;
    g_autofree struct record *notice =
        notice_new("torch_feature_missing cause", "PyTorch: %s",
                   "its flight recorder is not read, because its entries are not as expected");

    all->has_notice = true;
    context->write(context->writer, notice);
}

void flight_recorder_poll(void *state, bool is_last)
{
    struct flight_recorders *all = state;
    struct memory *memory = &all->standings.memory.memory;
    uint64_t addresses[MAX_RECORDERS];
    struct ring ring;

    if (!standings_begin(&all->standings, is_last))
        return;

    size_t count = list_recorders(memory, torch_facts(all->standings.context.facts), addresses);
    for (size_t i = 0; i < count; i++) {
        if (!is_pointer(addresses[i]) || !memory->read(memory, addresses[i], &ring, sizeof(ring)))
            continue;
        if (ring.id && ring.id == all->ids[i] && !read_ring(&all->standings, &ring) &&
            !all->has_notice &&
            memory_word(memory, addresses[i] + offsetof(struct ring, id)) == ring.id)
            give_notice(all);
        all->ids[i] = ring.id;
    }
    standings_end(&all->standings);
}

void *flight_recorder_start(const struct poll_context *context)
{
    if (!torch_facts(context->facts)->cpu)
        return NULL;
    return NEW(struct flight_recorders, .standings = standings_new(context, STANDING_FROM_TORCH));
}

void flight_recorder_stop(void *state)
{
    g_free(state);
}
