/* The way from jaxlib's handle on an executable to XLA's own object, through a few holders.
 *
 * It differs from version to version, so it is searched for. A holder has bytes that were never
 * written, and in about one of 200 a stale pointer there leads the search astray. So what one
 * executable suggests is tried on the others. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define ROUTE_MAX_HOPS 8

struct route {
    uint32_t length;
    uint32_t hops[ROUTE_MAX_HOPS]; /* where each object has its pointer to the next */
};

/* Zero it before the first use. */
struct chosen_route {
    struct route route;
    bool is_confirmed;
    uint64_t tried_on; /* stands for the list that it was last chosen for */
};

struct route_guide {
    /* Adds to an empty route. */
    bool (*search)(const struct route_guide *guide, uint64_t handle, struct route *route);
    /* 0 unless it ends at an object of the right class. */
    uint64_t (*follow)(const struct route_guide *guide, uint64_t handle, const struct route *route);
};

/* Takes the route that leads the most of these struct executables to objects of their own. */
void route_choose(struct chosen_route *chosen, const struct route_guide *guide,
                  const GArray *executables);
