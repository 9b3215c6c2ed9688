/* jitscope's end of one helper's channel. Not thread-safe. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "helper_protocol.h"

struct connection_request {
    bool wants_gpu; /* through CUPTI */
    bool keeps_cupti;
    bool has_modules; /* these two say what the process has that the helper could be of use for */
    bool has_driver;
    struct helper_xla xla[HELPER_XLA_COUNT];
    struct helper_plugin plugin;
    struct helper_pjrt pjrt; /* the helper is told of it only once it is in use */
    bool plugin_is_in_use;
};

struct connection {
    int fd;
    struct helper_channel *channel; /* the job can change any of it at any time */
    unsigned session;
    uint64_t tail;
    bool begun;
};

/* Takes over `fd`, and asks for a session. Fails with no error if the helper is not ready yet. */
struct connection *connection_open(int fd, const struct connection_request *request,
                                   GError **error);
void connection_close(struct connection *connection);

void connection_ask_for_hlo(struct connection *connection,
                            const struct connection_request *request);
void connection_ask_for_plugin(struct connection *connection,
                               const struct connection_request *request);
void connection_ask_to_stop(struct connection *connection);
bool connection_has_begun(struct connection *connection);
bool connection_has_ended(const struct connection *connection);

/* Copies whole messages, with sizes that have been checked, into `room`, which holds at least
 * HELPER_MAX_MESSAGE. Returns how many bytes, or -1 if the ring is corrupt. */
ssize_t connection_read(struct connection *connection, uint8_t *room, size_t size);
