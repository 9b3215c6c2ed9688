/* Takes callers' orders for a stretch of time that is yet to come, and fills them from the flight
 * recorder. Thread-safe. */
#pragma once

#include "base/clock.h"
#include "base/outdir.h"

#define MAX_ORDER_LENGTH (300 * NS_PER_SECOND)

struct desk;

enum order_kind {
    ORDER_TRACE, /* an XSpace, recorded as closely as `record` would */
    ORDER_PROFILE,
};

struct order {
    enum order_kind kind;
    uint32_t user;
    uint64_t begin;
    uint64_t end;
    char session[128];
};

/* Borrows the folder. */
struct desk *desk_new(const struct outdir *state);
void desk_free(struct desk *desk);

/* Borrows the order until desk_withdraw(). Fails if the user has too many. */
bool desk_place(struct desk *desk, struct order *order, GError **error);
void desk_withdraw(struct desk *desk, struct order *order);

/* Ends that user's orders for the session now. */
void desk_cut_short(struct desk *desk, uint32_t user, const char *session);

bool desk_is_ready(struct desk *desk, const struct order *order);

/* Returns a descriptor of the result, or -1. */
int desk_collect(struct desk *desk, const struct order *order, bool *is_empty, GError **error);

struct desk_needs {
    bool has_orders;
    bool wants_detail;
    bool wants_flush;
};

/* The recorder's side: says how far the flight recorder has got. */
struct desk_needs desk_update(struct desk *desk, uint64_t flushed_until);

/* Returns early when an order is placed. */
void desk_wait(struct desk *desk, uint64_t ns);

/* Whether the flight recorder has been written lately. */
bool desk_is_healthy(struct desk *desk);
