#include "frameworks/xla/stacks/peers.h"

#include <math.h>

#include <glib.h>

#define MAX_OPS 65536

/* In standard deviations of a Poisson count. It is wide, since one run of an op is sampled on
 * several threads at once, and since a group has many ops that could be lucky. */
#define CHANCE 4

/* Between ops of different sizes, the estimate of work counts for as much as this many samples: it
 * is often off by half. */
#define TRUST 4

struct peer {
    uint32_t op;
    double work;
    double samples;
    double credit; /* how many inferred samples it is owed */
    struct group *group;
    struct peer *first; /* of those with the same work, which has their sums */
    double equals;
    double samples_of_equals;
};

struct group {
    struct peer_group key;
    GPtrArray *peers;
    double work;
    double samples;
};

struct peers {
    GHashTable *groups; /* a set of struct group */
    GHashTable *by_op;
};

static guint hash_key(const void *data)
{
    const struct peer_group *key = data;

    return (guint)(key->kind + key->program) ^ g_direct_hash(key->kernel);
}

static gboolean keys_equal(const void *left, const void *right)
{
    const struct peer_group *a = left;
    const struct peer_group *b = right;

    return a->program == b->program && a->kind == b->kind && a->kernel == b->kernel;
}

static void free_group(void *group)
{
    g_ptr_array_unref(((struct group *)group)->peers);
    g_free(group);
}

struct peers *peers_new(void)
{
    struct peers peers = {.groups = g_hash_table_new_full(hash_key, keys_equal, free_group, NULL),
                          .by_op = g_hash_table_new_full(NULL, NULL, NULL, g_free)};

    return g_memdup2(&peers, sizeof(peers));
}

void peers_free(struct peers *peers)
{
    g_hash_table_unref(peers->groups);
    g_hash_table_unref(peers->by_op);
    g_free(peers);
}

bool peers_has(const struct peers *peers, uint32_t op)
{
    return g_hash_table_contains(peers->by_op, GUINT_TO_POINTER(op));
}

void peers_add(struct peers *peers, struct peer_group key, uint32_t op, double work)
{
    if (!op || peers_has(peers, op))
        return;
    if (g_hash_table_size(peers->by_op) >= MAX_OPS) {
        g_hash_table_remove_all(peers->groups);
        g_hash_table_remove_all(peers->by_op);
    }

    struct group *group = g_hash_table_lookup(peers->groups, &key);
    if (!group) {
        group = g_memdup2(&(struct group){.key = key, .peers = g_ptr_array_new()}, sizeof(*group));
        g_hash_table_add(peers->groups, group);
    }

    struct peer *peer = g_memdup2(&(struct peer){.op = op, .work = MAX(work, 1)}, sizeof(*peer));
    g_hash_table_insert(peers->by_op, GUINT_TO_POINTER(op), peer);
    if (group->peers->len == MAX_PEERS)
        return;
    peer->group = group;
    group->work += peer->work;
    g_ptr_array_add(group->peers, peer);
    for (size_t i = 0; !peer->first; i++)
        if (((struct peer *)group->peers->pdata[i])->work == peer->work)
            peer->first = group->peers->pdata[i];
    peer->first->equals++;
}

void peers_count(struct peers *peers, uint32_t op)
{
    struct peer *peer = g_hash_table_lookup(peers->by_op, GUINT_TO_POINTER(op));

    if (peer && peer->group) {
        peer->samples++;
        peer->first->samples_of_equals++;
        peer->group->samples++;
    }
}

/* The count that is nearest to the estimate, of those that the samples allow. The square root of a
 * Poisson count has a standard deviation of a half. */
static double weight_of(const struct peer *peer)
{
    double by_work = MAX(peer->group->samples, 1e-3) * peer->work / peer->group->work;
    double expected = by_work * (peer->first->samples_of_equals + TRUST) /
                      (peer->first->equals * by_work + TRUST);
    double least = MAX(sqrt(peer->samples) - CHANCE / 2.0, 0);
    double most = sqrt(peer->samples) + CHANCE / 2.0;

    return CLAMP(expected, least * least, most * most);
}

/* Smooth weighted round robin: each is credited its share, and the one that is owed most is paid.
 */
uint32_t peers_deal(struct peers *peers, uint32_t op)
{
    struct peer *next = g_hash_table_lookup(peers->by_op, GUINT_TO_POINTER(op));
    const GPtrArray *all = next && next->group ? next->group->peers : NULL;
    double total = 0;

    if (!all)
        return op;
    for (size_t i = 0; i < all->len; i++)
        total += weight_of(all->pdata[i]);
    next = all->pdata[0];
    for (size_t i = 0; i < all->len; i++) {
        struct peer *peer = all->pdata[i];

        peer->credit += weight_of(peer) / total;
        next = peer->credit > next->credit ? peer : next;
    }
    next->credit--;
    return next->op;
}
