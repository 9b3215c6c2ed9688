#include "helper/connection.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <linux/futex.h>

#include "base/io.h"

static void ring_bell(struct helper_channel *channel)
{
    channel->bell++;
    syscall(SYS_futex, &channel->bell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

/* The helper takes a copy of XLA to be there once it sees the manager. */
static void describe_xla(struct helper_channel *channel, const struct connection_request *request)
{
    channel->plugin = request->plugin;
    for (size_t i = 0; i < HELPER_XLA_COUNT; i++) {
        struct helper_xla *shared = &channel->xla[i];

        memcpy(&shared->start_tracing, &request->xla[i].start_tracing,
               sizeof(*shared) - sizeof(shared->manager));
        __atomic_store_n(&shared->manager, request->xla[i].manager, __ATOMIC_RELEASE);
    }
}

static void describe_pjrt(struct helper_channel *channel, const struct connection_request *request)
{
    channel->pjrt.profiler_lock = request->pjrt.profiler_lock;
    __atomic_store_n(&channel->pjrt.get_table,
                     request->plugin_is_in_use ? request->pjrt.get_table : 0, __ATOMIC_RELEASE);
}

struct connection *connection_open(int fd, const struct connection_request *request, GError **error)
{
    auto_close int owned = fd;
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    int seals = fcntl(fd, F_GET_SEALS);
    struct stat status;

    /* Without the seal, the job could shrink the file and so kill us. */
    if (seals < 0 || !(seals & F_SEAL_SHRINK))
        return NULL;

    struct helper_channel *channel =
        fstat(fd, &status) != 0 || status.st_size != sizeof(*channel)
            ? MAP_FAILED
            : mmap(NULL, sizeof(*channel), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (channel == MAP_FAILED) {
        fail(error, "its helper's shared memory is corrupt");
        return NULL;
    }
    if (fcntl(fd, F_OFD_SETLK, &lock) != 0) {
        munmap(channel, sizeof(*channel));
        fail(error, "another jitscope is using its helper");
        return NULL;
    }

    struct connection *connection = g_new(struct connection, 1);
    *connection = (struct connection){g_steal_fd(&owned), channel, .session = g_random_int() | 1};
    describe_xla(channel, request);
    describe_pjrt(channel, request);
    channel->hlo_request = channel->hlo_answered;
    channel->wants_gpu = request->wants_gpu;
    channel->keeps_cupti = request->keeps_cupti;
    channel->stopping = false;
    channel->session = connection->session;
    ring_bell(channel);
    return connection;
}

void connection_close(struct connection *connection)
{
    if (!connection)
        return;
    if (connection_has_ended(connection))
        madvise(connection->channel->ring, HELPER_RING_SIZE, MADV_REMOVE);
    munmap(connection->channel, sizeof(*connection->channel));
    close(connection->fd);
    g_free(connection);
}

void connection_ask_for_hlo(struct connection *connection, const struct connection_request *request)
{
    describe_xla(connection->channel, request);
    connection->channel->hlo_request++;
    ring_bell(connection->channel);
}

void connection_ask_for_plugin(struct connection *connection,
                               const struct connection_request *request)
{
    describe_pjrt(connection->channel, request);
    ring_bell(connection->channel);
}

void connection_ask_to_stop(struct connection *connection)
{
    connection->channel->stopping = true;
    ring_bell(connection->channel);
}

bool connection_has_begun(struct connection *connection)
{
    return connection->begun |= connection->channel->session_begun == connection->session;
}

bool connection_has_ended(const struct connection *connection)
{
    return connection->channel->session_ended == connection->session;
}

ssize_t connection_read(struct connection *connection, uint8_t *room, size_t size)
{
    size_t used = 0;

    for (size_t passed = 0; connection_has_begun(connection) && passed < size;) {
        uint32_t at = connection->tail % HELPER_RING_SIZE;
        struct helper_header *shared = (struct helper_header *)(connection->channel->ring + at);
        struct helper_header header = {.size = __atomic_load_n(&shared->size, __ATOMIC_ACQUIRE)};

        if (header.size % 8 != 0 || header.size > HELPER_MAX_MESSAGE ||
            at + header.size > HELPER_RING_SIZE)
            return used ? (ssize_t)used : -1;
        if (header.size == 0 || used + header.size > size)
            break;
        header.type = shared->type;
        memcpy(room + used, shared, header.size);
        memcpy(room + used, &header, sizeof(header));
        memset(shared, 0, header.size);
        used += header.size;
        passed += header.size;
        connection->tail += header.size;
    }
    if (connection->begun)
        connection->channel->tail = connection->tail;
    return (ssize_t)used;
}
