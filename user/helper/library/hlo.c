/* Fetches each module's HloProto the way jax.profiler does, by calling XLA's own code. */
#include <stdlib.h>
#include <string.h>

#include "helper.h"

#define SENT_SLOTS 65536
#define TRACING_FLAG 8 /* in the manager, after its mutex */

static uint64_t sent[SENT_SLOTS];
static bool any_sent;

atomic_bool hlo_may_be_new;

uint8_t *hlo_manager(uint32_t xla)
{
    uint64_t pointer = __atomic_load_n(&channel->xla[xla].manager, __ATOMIC_ACQUIRE);

    return pointer ? *(uint8_t *const *)pointer : NULL;
}

bool hlo_is_being_traced(uint32_t xla)
{
    const uint8_t *manager = hlo_manager(xla);

    return manager && manager[TRACING_FLAG];
}

void hlo_begin(void)
{
    if (any_sent)
        memset(sent, 0, sizeof(sent));
    any_sent = false;
}

static bool send_proto(uint32_t xla, const uint8_t *bytes, size_t size)
{
    uint64_t hash = hash_bytes(bytes, size);
    _Alignas(8) uint8_t room[sizeof(struct helper_hlo) + HELPER_HLO_PIECE];
    struct helper_hlo *piece = (struct helper_hlo *)room;

    if (sent[hash % SENT_SLOTS] == hash)
        return true;
    for (size_t at = 0; at < size; at += HELPER_HLO_PIECE) {
        *piece = (struct helper_hlo){
            .offset = at,
            .total = size,
            .xla = xla,
            .size = (uint32_t)(size - at < HELPER_HLO_PIECE ? size - at : HELPER_HLO_PIECE)};
        memcpy(piece->bytes, bytes + at, piece->size);
        if (!channel_await_room() || !channel_send(HELPER_HLO, piece, sizeof(*piece) + piece->size))
            return false;
    }
    sent[hash % SENT_SLOTS] = hash;
    any_sent = true;
    return true;
}

/* Both C++ libraries take their memory from malloc. No proto is short enough to lie inside its
 * std::string, but that would not be memory to free. */
static bool serialize_and_send(const struct helper_xla *xla, uint32_t index, void *proto)
{
    uint64_t string[4] = {0};

    ((void (*)(void *, void *))xla->serialize)(string, proto);
    if (xla->libcxx ? !(string[0] & 1) : string[0] == (uint64_t)&string[2])
        return true;

    uint8_t *bytes = (uint8_t *)string[xla->libcxx ? 2 : 0];
    bool done = send_proto(index, bytes, string[1]);
    free(bytes);
    return done;
}

static bool fetch(uint32_t index)
{
    uint8_t *manager = hlo_manager(index);
    const struct helper_xla copy = channel->xla[index];
    const struct helper_xla *xla = &copy;
    struct {
        void **begin;
        void **end;
        void **capacity;
    } protos = {0};
    bool done = true;

    if (!manager)
        return true;
    if (hlo_is_being_traced(index)) /* jax.profiler would lose its modules to us */
        return false;
    ((void (*)(void *))xla->start_tracing)(manager);
    ((void (*)(void *, void *))xla->stop_tracing)(manager, &protos);
    for (void **proto = protos.begin; proto < protos.end; proto++) {
        done = done && serialize_and_send(xla, index, *proto);
        ((void (*)(void *))xla->delete_proto)(*proto);
    }
    free(protos.begin);
    return done;
}

bool hlo_send_new(void)
{
    bool done = true;

    hlo_may_be_new = false;
    for (uint32_t i = 0; i < HELPER_XLA_COUNT; i++)
        done &= fetch(i);
    return done;
}
