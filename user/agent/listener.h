/* Accepts connections, decides who is calling, and serves each on a thread of its own. */
#pragma once

#include "agent/capture_requests.h"
#include "agent/live_metrics.h"
#include "base/net.h"

struct service {
    struct capture_requests *requests;
    struct live_metrics *live;
    const GArray *allowed; /* struct net_ranges: the other hosts that may call */
    const char *token;     /* for HTTP, or NULL */
};

struct caller {
    const struct service *service;
    int fd;
    uint32_t user; /* whose processes it may see */
};

struct protocol {
    void (*serve)(const struct caller *caller);
    void (*refuse)(int fd, unsigned http_status, const char *reason); /* must not wait */
};

extern const struct protocol grpc_protocol;
extern const struct protocol http_protocol;

struct listener;

/* Takes over `socket`, and borrows the rest. */
struct listener *listener_open(int socket, const struct protocol *protocol,
                               const struct service *service);

/* Cuts every connection, and waits for their threads. */
void listener_close(struct listener *listener);
