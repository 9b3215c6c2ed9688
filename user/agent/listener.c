#include "agent/listener.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "capture/excerpt.h"

/* Local users together get half of the places, so they cannot shut out root or a scraper. */
#define MAX_CONNECTIONS 64
#define MAX_FOR_USERS 32
#define MAX_FOR_A_CALLER 8

struct connection {
    struct caller caller;
    struct in6_addr host;
    struct gate *gate;
};

struct gate {
    int listener;
    const struct protocol *protocol;
    const struct service *service;
    GThread *thread;
    GThreadPool *servers;
    GMutex lock;
    GPtrArray *connections;
};

static void serve(void *data, void *unused)
{
    g_autofree struct connection *connection = data;
    struct gate *gate = connection->gate;

    gate->protocol->serve(&connection->caller);
    g_mutex_lock(&gate->lock);
    g_ptr_array_remove_fast(gate->connections, connection);
    g_mutex_unlock(&gate->lock);
    close(connection->caller.fd);
}

/* A local user is known by uid on any address, even one that is in the allow-list. */
static bool identify(struct caller *caller, const struct net_address *peer)
{
    const GArray *allowed = caller->service->allowed;
    enum net_peer kind = net_identify_peer(caller->fd, &caller->user);

    for (size_t i = 0; kind == PEER_REMOTE && i < allowed->len; i++) {
        if (net_is_in_range(peer, &g_array_index(allowed, struct net_range, i))) {
            caller->user = EVERY_USER;
            return true;
        }
    }
    return kind == PEER_LOCAL;
}

static bool admit(struct gate *gate, struct connection *newcomer)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&gate->lock);
    bool is_user = newcomer->caller.user != EVERY_USER;
    size_t own = 0;
    size_t users = 0;

    for (size_t i = 0; i < gate->connections->len; i++) {
        const struct connection *other = gate->connections->pdata[i];

        users += other->caller.user != EVERY_USER;
        own += other->caller.user == newcomer->caller.user &&
               (is_user || memcmp(&other->host, &newcomer->host, sizeof(other->host)) == 0);
    }
    if (gate->connections->len == MAX_CONNECTIONS || own == MAX_FOR_A_CALLER ||
        (is_user && users == MAX_FOR_USERS))
        return false;
    g_ptr_array_add(gate->connections, newcomer);
    return true;
}

static void take(struct gate *gate, int fd, const struct net_address *peer)
{
    struct connection *connection = g_new(struct connection, 1);

    *connection = (struct connection){{gate->service, fd, UINT32_MAX}, peer->host, gate};
    if (!identify(&connection->caller, peer)) {
        gate->protocol->refuse(fd, 403, "this address is not in the agent's --allow\n");
    } else if (!admit(gate, connection)) {
        gate->protocol->refuse(fd, 429, "too many connections\n");
    } else {
        g_thread_pool_push(gate->servers, connection, NULL);
        return;
    }
    watch_count_refusal(gate->service->watch);
    close(fd);
    g_free(connection);
}

static void *accept_all(void *data)
{
    struct gate *gate = data;
    struct net_address peer;

    while (!(net_wait(gate->listener, POLLIN, UINT64_MAX / 2) & POLLHUP)) {
        int fd = net_accept(gate->listener, &peer);

        if (fd >= 0)
            take(gate, fd, &peer);
        else
            g_usleep(10000); /* descriptors may have run out */
    }
    return NULL;
}

struct gate *gate_open(int listener, const struct protocol *protocol, const struct service *service)
{
    struct gate *gate = g_new(struct gate, 1);

    *gate = (struct gate){.listener = listener,
                          .protocol = protocol,
                          .service = service,
                          .servers = g_thread_pool_new(serve, NULL, -1, false, NULL),
                          .connections = g_ptr_array_new()};
    g_mutex_init(&gate->lock);
    gate->thread = g_thread_new("gate", accept_all, gate);
    return gate;
}

void gate_close(struct gate *gate)
{
    if (!gate)
        return;
    shutdown(gate->listener, SHUT_RDWR);
    g_thread_join(gate->thread);
    g_mutex_lock(&gate->lock);
    for (size_t i = 0; i < gate->connections->len; i++)
        shutdown(((struct connection *)gate->connections->pdata[i])->caller.fd, SHUT_RDWR);
    g_mutex_unlock(&gate->lock);
    g_thread_pool_free(gate->servers, false, true);
    g_ptr_array_unref(gate->connections);
    g_mutex_clear(&gate->lock);
    close(gate->listener);
    g_free(gate);
}
