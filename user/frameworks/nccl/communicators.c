#include "frameworks/nccl/communicators.h"

#include <inttypes.h>
#include <string.h>

#include "base/containers.h"
#include "frameworks/nccl/facts.h"
#include "frameworks/standings.h"

#define MAX_SLOTS 256

/* By ncclFunc_t. */
static const char *const function_names[COUNTED_FUNCTIONS] = {"Broadcast", "Reduce", "AllGather",
                                                              "ReduceScatter", "AllReduce"};

struct communicator {
    uint64_t hash;
    uint64_t launches[COUNTED_FUNCTIONS];
    uint64_t since; /* when those were first read */
};

struct communicators {
    struct standings standings;
    GHashTable *known; /* by address */
};

static bool read_communicator(struct memory *memory, const struct nccl_layout *layout,
                              uint64_t address, struct communicator *found)
{
    if (!is_pointer(address))
        return false;

    uint32_t ranks = memory_u32(memory, address + layout->comm_ranks);
    found->hash = memory_word(memory, address + layout->comm_hash);
    return found->hash && ranks > 1 && memory_u32(memory, address + layout->comm_rank) < ranks &&
           memory->read(memory, address + layout->comm_launches, found->launches,
                        sizeof(found->launches));
}

static void write_communicator(struct standings *standings, const struct communicator *found)
{
    g_autofree char *name = g_strdup_printf("%016" PRIx64, found->hash);

    for (size_t i = 0; i < COUNTED_FUNCTIONS; i++)
        standings_write(
            standings,
            (struct record){.standing = {.group = found->hash,
                                         .number = found->launches[i],
                                         .still_ns = standings->read_at - found->since}},
            function_names[i], name);
}

static void read_copy(struct communicators *all, const struct nccl_copy *copy, GHashTable *earlier)
{
    struct memory *memory = &all->standings.memory.memory;
    uint32_t slots = memory_u32(memory, copy->bias + copy->library->slots);
    uint64_t addresses[MAX_SLOTS];

    slots = MIN(slots, MAX_SLOTS);
    memory_read_some(memory, memory_word(memory, copy->bias + copy->library->communicators),
                     addresses, slots * sizeof(*addresses));
    for (size_t i = 0; i < slots; i++) {
        const struct communicator *before =
            g_hash_table_lookup(earlier, GSIZE_TO_POINTER(addresses[i]));
        struct communicator found = {.since = all->standings.read_at};

        if (!read_communicator(memory, &copy->library->layout, addresses[i], &found))
            continue;
        if (before && memcmp(before, &found, offsetof(struct communicator, since)) == 0) {
            found.since = before->since;
            write_communicator(&all->standings, &found);
        }
        g_hash_table_insert(all->known, GSIZE_TO_POINTER(addresses[i]),
                            g_memdup2(&found, sizeof(found)));
    }
}

void communicators_poll(void *state, bool is_last)
{
    struct communicators *all = state;
    const struct nccl_facts *facts = nccl_facts(all->standings.context.facts);

    if (!standings_begin(&all->standings, is_last))
        return;

    g_autoptr(GHashTable) earlier = all->known;
    all->known = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (size_t i = 0; i < facts->count; i++)
        read_copy(all, &facts->copies[i], earlier);
    standings_end(&all->standings);
}

void *communicators_start(const struct poll_context *context)
{
    if (nccl_facts(context->facts)->count == 0)
        return NULL;
    return NEW(struct communicators, .standings = standings_new(context, STANDING_FROM_NCCL),
               .known = g_hash_table_new(NULL, NULL));
}

void communicators_stop(void *state)
{
    g_hash_table_unref(((struct communicators *)state)->known);
    g_free(state);
}
