#include "base/spool.h"

#include <errno.h>
#include <string.h>

#include <glib.h>

#include "base/io.h"

#define READ_SIZE (64U << 10)

struct entry {
    struct spool_key key;
    size_t offset; /* of its data */
};

/* A sorted stretch of the scratch file, in which each key is followed by its data. */
struct run {
    uint64_t offset; /* of what has not been read */
    uint64_t end;
    GByteArray *buffer;
    size_t taken;
    uint64_t shift;
    struct spool_key key; /* of the next event, whose data is at `taken` */
    bool finished;
};

struct spool {
    int scratch;
    int error;
    size_t memory;
    uint64_t scratch_size;
    GArray *entries;
    GByteArray *data;
    GArray *runs;
    guint batched;    /* runs that have their shift */
    struct run *lent; /* its event is the caller's, and it has yet to advance */
    bool reading;
};

struct spool *spool_new(int scratch, size_t memory)
{
    struct spool *spool = g_new(struct spool, 1);

    *spool = (struct spool){.scratch = scratch,
                            .memory = memory,
                            .entries = g_array_new(false, false, sizeof(struct entry)),
                            .data = g_byte_array_new(),
                            .runs = g_array_new(false, false, sizeof(struct run))};
    return spool;
}

void spool_free(struct spool *spool)
{
    for (size_t i = 0; i < spool->runs->len; i++)
        g_byte_array_unref(g_array_index(spool->runs, struct run, i).buffer);
    g_array_unref(spool->runs);
    g_array_unref(spool->entries);
    g_byte_array_unref(spool->data);
    close(spool->scratch);
    g_free(spool);
}

static int compare_keys(const void *left, const void *right)
{
    const struct spool_key *a = left;
    const struct spool_key *b = right;

    if (a->line != b->line)
        return a->line < b->line ? -1 : 1;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    return (a->length < b->length) - (a->length > b->length);
}

static void write_out(struct spool *spool, GByteArray *bytes)
{
    if (!spool->error && !write_all(spool->scratch, bytes->data, bytes->len))
        spool->error = errno;
    spool->scratch_size += bytes->len;
    g_byte_array_set_size(bytes, 0);
}

static void write_run(struct spool *spool)
{
    struct run run = {.offset = spool->scratch_size, .buffer = g_byte_array_new()};

    g_array_sort(spool->entries, compare_keys);
    for (size_t i = 0; i < spool->entries->len; i++) {
        const struct entry *entry = &g_array_index(spool->entries, struct entry, i);

        g_byte_array_append(run.buffer, (const uint8_t *)&entry->key, sizeof(entry->key));
        g_byte_array_append(run.buffer, spool->data->data + entry->offset, entry->key.size);
        if (run.buffer->len >= READ_SIZE)
            write_out(spool, run.buffer);
    }
    write_out(spool, run.buffer);
    run.end = spool->scratch_size;
    g_array_append_val(spool->runs, run);
    g_array_set_size(spool->entries, 0);
    g_byte_array_set_size(spool->data, 0);
}

void spool_add(struct spool *spool, const struct spool_key *key, const void *data)
{
    struct entry entry = {*key, spool->data->len};

    g_array_append_val(spool->entries, entry);
    g_byte_array_append(spool->data, data, key->size);
    if (spool->data->len + spool->entries->len * sizeof(entry) >= spool->memory)
        write_run(spool);
}

/* Makes sure that the run's buffer holds `size` bytes from `taken` on. */
static bool fill(struct spool *spool, struct run *run, size_t size)
{
    size_t held = run->buffer->len - run->taken;

    if (held >= size)
        return true;
    if (spool->error || size - held > run->end - run->offset)
        return false;

    size_t wanted = MIN(MAX(size, READ_SIZE), run->end - run->offset);
    g_byte_array_remove_range(run->buffer, 0, (guint)run->taken);
    g_byte_array_set_size(run->buffer, (guint)(held + wanted));
    run->taken = 0;
    if (read_at(spool->scratch, run->buffer->data + held, wanted, run->offset) != (ssize_t)wanted)
        spool->error = EIO;
    run->offset += wanted;
    return !spool->error;
}

static void advance(struct spool *spool, struct run *run)
{
    run->finished = !fill(spool, run, sizeof(run->key));
    if (run->finished)
        return;
    memcpy(&run->key, run->buffer->data + run->taken, sizeof(run->key));
    run->key.begin += run->shift;
    run->taken += sizeof(run->key);
    run->finished = !fill(spool, run, run->key.size);
}

/* There are a few dozen runs, too few for a heap to pay. */
static struct run *first_run(const struct spool *spool)
{
    struct run *first = NULL;

    for (size_t i = 0; i < spool->runs->len; i++) {
        struct run *run = &g_array_index(spool->runs, struct run, i);

        if (!run->finished && (!first || compare_keys(&run->key, &first->key) < 0))
            first = run;
    }
    return first;
}

void spool_end_batch(struct spool *spool, uint64_t shift)
{
    write_run(spool);
    while (spool->batched < spool->runs->len)
        g_array_index(spool->runs, struct run, spool->batched++).shift = shift;
}

static struct run *peek(struct spool *spool)
{
    if (!spool->reading) {
        write_run(spool);
        g_array_unref(spool->entries); /* to give their memory back */
        g_byte_array_unref(spool->data);
        spool->entries = g_array_new(false, false, sizeof(struct entry));
        spool->data = g_byte_array_new();
        for (size_t i = 0; i < spool->runs->len; i++)
            advance(spool, &g_array_index(spool->runs, struct run, i));
        spool->reading = true;
    }
    if (spool->lent) {
        spool->lent->taken += spool->lent->key.size;
        advance(spool, g_steal_pointer(&spool->lent));
    }
    return first_run(spool);
}

const void *spool_next(struct spool *spool, struct spool_key *key)
{
    struct run *run = peek(spool);

    if (!run)
        return NULL;
    *key = run->key;
    spool->lent = run;
    return run->buffer->data + run->taken;
}

void spool_copy_line(struct spool *spool, uint32_t line, FILE *out)
{
    for (struct run *run; (run = peek(spool)) && run->key.line == line; spool->lent = run)
        fwrite_unlocked(run->buffer->data + run->taken, 1, run->key.size, out);
}

int spool_error(const struct spool *spool)
{
    return spool->error;
}
