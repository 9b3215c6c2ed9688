#include "nvml/reader.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/embed.h"
#include "base/io.h"

#define LIBRARY "libnvidia-ml.so.1"
#define LIBRARY_VARIABLE "JITSCOPE_NVML"
#define IMAGE_FD 3
#define MEMFD_EXECUTABLE 0x10U /* MFD_EXEC, from Linux 6.3 on */
#define EXIT_WAIT_MS 100

extern const uint8_t nvml_reader_image[];
extern const uint8_t nvml_reader_image_end[];

EMBED("nvml_reader_image", NVML_READER_NAME);

struct nvml_reader {
    pid_t pid;
    clockid_t clock;
    int socket;
};

bool nvml_is_wanted(void)
{
    return g_strcmp0(secure_getenv(LIBRARY_VARIABLE), "") != 0;
}

static int open_image(void)
{
    int made = memfd_create(NVML_READER_NAME, MFD_CLOEXEC | MEMFD_EXECUTABLE);
    auto_close int fd = made >= 0 ? made : memfd_create(NVML_READER_NAME, MFD_CLOEXEC);
    size_t size = (size_t)(nvml_reader_image_end - nvml_reader_image);

    return fd >= 0 && write_all(fd, nvml_reader_image, size) ? reopen_regular(fd, O_RDONLY) : -1;
}

/* With no environment, the library is the host's own, and not one that a job's LD_LIBRARY_PATH
 * leads to. */
static int spawn(pid_t *pid, const char *library, int image, int socket)
{
    char *words[] = {NVML_READER_NAME, (char *)library, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, NVML_SOCKET);
    posix_spawn_file_actions_adddup2(&actions, image, IMAGE_FD);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, IMAGE_FD + 1);
    posix_spawn_file_actions_addchdir_np(&actions, "/");

    int code = posix_spawn(pid, "/proc/self/fd/" G_STRINGIFY(IMAGE_FD), &actions, &attributes,
                           words, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return code;
}

struct nvml_reader *nvml_reader_start(GError **error)
{
    const char *chosen = secure_getenv(LIBRARY_VARIABLE);
    int ends[] = {-1, -1};
    int code = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ? 0 : errno;
    auto_close int ours = ends[0];
    auto_close int theirs = ends[1];
    auto_close int image = open_image();
    pid_t pid = 0;

    if (code == 0)
        code = image < 0 ? errno : spawn(&pid, chosen ? chosen : LIBRARY, image, theirs);
    if (code != 0) {
        fail(error, NVML_READER_NAME " could not be started: %s", strerror(code));
        return NULL;
    }

    struct nvml_reader *reader = NEW(struct nvml_reader, .pid = pid, .socket = g_steal_fd(&ours));
    clock_getcpuclockid(pid, &reader->clock);
    return reader;
}

/* One that is stuck inside the driver dies only when that lets it go. */
void nvml_reader_stop(struct nvml_reader *reader)
{
    if (waitpid(reader->pid, NULL, WNOHANG) == 0)
        kill(reader->pid, SIGKILL);
    close(reader->socket);
    for (int i = 0; i < EXIT_WAIT_MS && waitpid(reader->pid, NULL, WNOHANG) == 0; i++)
        g_usleep(1000);
    g_free(reader);
}

int nvml_reader_socket(const struct nvml_reader *reader)
{
    return reader->socket;
}

pid_t nvml_reader_pid(const struct nvml_reader *reader)
{
    return reader->pid;
}

uint64_t nvml_reader_cpu_ns(const struct nvml_reader *reader)
{
    return clock_read(reader->clock);
}

void nvml_reader_ask(struct nvml_reader *reader)
{
    send(reader->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void mend_text(char *text)
{
    text[NVML_TEXT_SIZE - 1] = '\0';
    for (; *text; text++)
        *text = g_ascii_isprint(*text) ? *text : '?';
}

bool nvml_reader_receive(struct nvml_reader *reader, struct nvml_message *message, GError **error)
{
    ssize_t size = recv(reader->socket, message, sizeof(*message), MSG_DONTWAIT | MSG_TRUNC);

    if (size < 0 && errno == ECONNRESET) /* it left a request unread, and maybe a last message */
        size = recv(reader->socket, message, sizeof(*message), MSG_DONTWAIT | MSG_TRUNC);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (size <= 0)
        return fail(error, NVML_READER_NAME " has ended");
    if (size != sizeof(*message) || message->index >= NVML_MAX_GPUS ||
        message->user_count > NVML_MAX_USERS)
        return fail(error, NVML_READER_NAME " sent a message that makes no sense");
    mend_text(message->name);
    mend_text(message->uuid);
    return message->type != NVML_SAYS_FAILED || fail(error, "%s", message->name);
}
