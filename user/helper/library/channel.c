#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include <dirent.h>
#include <linux/futex.h>
#include <linux/memfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "helper.h"

#define NAME_SLOTS 16384
#define MAX_TRIES 1000
#define ROOM_PATIENCE (2000 * MILLISECOND)

struct helper_channel *channel;
static int channel_fd = -1;
static atomic_bool is_open;
static atomic_uint writers;
static atomic_uint_fast64_t sent_names[NAME_SLOTS];

/* CUDA and ptrace can each bring in a copy of this library, and only the first may work. */
static bool another_copy_has_one(void)
{
    static const char wanted[] = "/memfd:" HELPER_CHANNEL_NAME " ";
    DIR *fds = opendir("/proc/self/fd");
    char link[sizeof(wanted) - 1];
    bool found = false;

    for (const struct dirent *entry; fds && !found && (entry = readdir(fds));)
        found = readlinkat(dirfd(fds), entry->d_name, link, sizeof(link)) == sizeof(link) &&
                memcmp(link, wanted, sizeof(link)) == 0;
    if (fds)
        closedir(fds);
    return found;
}

bool channel_open(void)
{
    if (another_copy_has_one())
        return false;

    int fd = (int)syscall(SYS_memfd_create, HELPER_CHANNEL_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *memory = MAP_FAILED;

    if (fd >= 0 && ftruncate(fd, sizeof(*channel)) == 0)
        memory = mmap(NULL, sizeof(*channel), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        close(fd);
        return false;
    }
    madvise(memory, sizeof(*channel), MADV_DONTFORK);
    madvise(memory, sizeof(*channel), MADV_DONTDUMP);
    channel = memory;
    channel->knows_pjrt = true;
    channel_fd = fd;
    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL); /* jitscope waits for this */
    return true;
}

/* The job may have closed the descriptor, and have a file of its own there now. */
static bool fd_is_ours(void)
{
    return fcntl(channel_fd, F_GET_SEALS) == (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
}

void channel_forget(void)
{
    if (fd_is_ours())
        close(channel_fd);
    channel_fd = -1;
    channel = NULL;
    is_open = false;
    writers = 0;
}

bool channel_has_recorder(void)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};

    return fd_is_ours() && fcntl(channel_fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void channel_wait(unsigned bell, uint64_t ns)
{
    struct timespec timeout = {(time_t)(ns / (1000 * MILLISECOND)),
                               (long)(ns % (1000 * MILLISECOND))};

    syscall(SYS_futex, &channel->bell, FUTEX_WAIT, bell, ns ? &timeout : NULL, NULL, 0);
}

static void release_ring(void)
{
    while (writers > 0)
        nap();
    if (madvise(channel->ring, sizeof(channel->ring), MADV_REMOVE) != 0)
        memset(channel->ring, 0, sizeof(channel->ring));
}

void channel_begin(void)
{
    release_ring();
    for (size_t i = 0; i < NAME_SLOTS; i++)
        sent_names[i] = 0;
    channel->head = 0;
    channel->tail = 0;
    channel->dropped = 0;
    is_open = true;
}

/* A recorder that is still there has yet to read the rest, and frees the memory itself. */
void channel_end(void)
{
    is_open = false;
    if (!channel_has_recorder())
        release_ring();
}

/* The masks keep a write inside the ring whatever the shared words hold. */
static uint8_t *reserve(uint32_t size)
{
    uint64_t head = atomic_load_explicit(&channel->head, memory_order_relaxed);

    for (int tries = 0; tries < MAX_TRIES; tries++) {
        uint32_t at = head % HELPER_RING_SIZE & ~7U;
        uint32_t padding = at + size > HELPER_RING_SIZE ? HELPER_RING_SIZE - at : 0;

        if (head + padding + size - channel->tail > HELPER_RING_SIZE)
            return NULL;
        if (!atomic_compare_exchange_weak(&channel->head, &head, head + padding + size))
            continue;
        if (padding)
            __atomic_store_n((uint32_t *)(channel->ring + at), padding, __ATOMIC_RELEASE);
        return channel->ring + (padding ? 0 : at);
    }
    return NULL;
}

bool channel_send(enum helper_type type, const void *message, size_t size)
{
    uint32_t padded = ((uint32_t)size + 7) & ~7U;
    struct helper_header *header = NULL;

    writers++;
    if (is_open && (header = (struct helper_header *)reserve(padded))) {
        memcpy(header + 1, (const struct helper_header *)message + 1, size - sizeof(*header));
        header->type = type;
        __atomic_store_n(&header->size, padded, __ATOMIC_RELEASE);
    } else if (is_open && type != HELPER_NAME) {
        channel->dropped++;
    }
    writers--;
    return header;
}

bool channel_await_room(void)
{
    for (uint64_t end = boot_time() + ROOM_PATIENCE;
         channel->head - channel->tail > HELPER_RING_SIZE / 2; nap())
        if (boot_time() > end || !channel_has_recorder())
            return false;
    return true;
}

uint64_t hash_bytes(const void *bytes, size_t size)
{
    uint64_t hash = size;

    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;

        if (size - at >= 8)
            memcpy(&word, (const char *)bytes + at, 8);
        else
            memcpy(&word, (const char *)bytes + at, size - at);
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 29;
    }
    return hash ? hash : 1;
}

uint64_t channel_name(const char *text)
{
    return channel_sized_name(text, text ? strnlen(text, HELPER_MAX_NAME) : 0, &(bool){false});
}

uint64_t channel_sized_name(const char *text, size_t size, bool *is_new)
{
    size = size < HELPER_MAX_NAME ? size : HELPER_MAX_NAME;

    uint64_t hash = hash_bytes(text, size);
    _Alignas(8) char room[sizeof(struct helper_name) + HELPER_MAX_NAME + 1];
    struct helper_name *name = (struct helper_name *)room;

    if (size == 0 || sent_names[hash % NAME_SLOTS] == hash)
        return hash;
    *is_new = true;
    name->hash = hash;
    memcpy(name->text, text, size);
    name->text[size] = '\0';
    if (channel_send(HELPER_NAME, name, sizeof(*name) + size + 1))
        sent_names[hash % NAME_SLOTS] = hash;
    return hash;
}

uint32_t own_thread_id(void)
{
    return (uint32_t)syscall(SYS_gettid);
}
