/* Divides inferred samples among ops that a sample's code cannot tell apart.
 *
 * Peers run the same code equally often, as the products of one computation do. The probe's windows
 * hold only a sample or two of each, so to follow those would be to scale up luck. Peers therefore
 * begin with shares by their estimated work, which samples correct as they add up (a gamma-Poisson
 * estimate). Equal ops pool their samples and share evenly, unless one's count differs beyond
 * chance, so an op that really is slower still shows. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MAX_PEERS 1024 /* in one group */

struct peer_group {
    uint64_t program;
    uint64_t kind;      /* see hlo/likeness.h */
    const void *kernel; /* or NULL for a library's code */
};

struct peers *peers_new(void);
void peers_free(struct peers *peers);

/* An op stays in the first group that it is added to. */
void peers_add(struct peers *peers, struct peer_group group, uint32_t op, double work);
bool peers_has(const struct peers *peers, uint32_t op);

/* A sample of a task is known to be this op's. */
void peers_count(struct peers *peers, uint32_t op);

/* Whose turn it is among this op and its peers. */
uint32_t peers_deal(struct peers *peers, uint32_t op);
