/* The helper's shared memory. The input is what the job has put in the ring. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "helper/connection.h"
#include "resolve/helper_messages.h"
#include "support.h"

static void check_record(struct record_output *output, const struct record *record)
{
    for (size_t i = 0; i < record->string_count; i++)
        g_assert_cmpuint(strlen(record->strings[i]), <, HELPER_MAX_MESSAGE);
}

static struct connection *open_channel(void)
{
    int fd = memfd_create(HELPER_CHANNEL_NAME, MFD_ALLOW_SEALING);

    g_assert_true(ftruncate(fd, sizeof(struct helper_channel)) == 0);
    g_assert_true(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
    return connection_open(fd, &(struct connection_request){.wants_gpu = true}, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static _Alignas(8) uint8_t room[HELPER_MAX_MESSAGE];
    struct record_output output = {check_record};
    struct connection *connection = open_channel();
    struct definitions *definitions = definitions_new(&output);
    struct helper_reader *reader = helper_reader_new(definitions, getpid());

    connection->channel->session_begun = connection->session;
    connection->tail = size % 2 ? HELPER_RING_SIZE - 256 : 0;
    for (size_t i = 0; i < size; i++)
        connection->channel->ring[(connection->tail + i) % HELPER_RING_SIZE] = data[i];
    for (ssize_t used; (used = connection_read(connection, room, sizeof(room))) > 0;) {
        g_autofree uint8_t *exact = g_memdup2(room, (size_t)used);

        helper_reader_take(reader, exact, (size_t)used, UINT32_MAX);
    }
    helper_reader_finish(reader);
    helper_reader_free(reader);
    definitions_free(definitions);
    connection_close(connection);
    return 0;
}
