/* Sorts more events than fit in memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct spool;

/* Sorted by line, then by `begin`, and then the longer first. */
struct spool_key {
    uint64_t begin;
    uint64_t length;
    uint32_t line;
    uint32_t size; /* of the data */
};

/* Takes over `scratch`, an empty file. Whenever `memory` bytes are held, they are moved there. */
struct spool *spool_new(int scratch, size_t memory);
void spool_free(struct spool *spool);

void spool_add(struct spool *spool, const struct spool_key *key, const void *data);

/* Adds `shift` to the `begin` of each event that was added since the last call of this. */
void spool_end_batch(struct spool *spool, uint64_t shift);

/* After the last spool_add(): the data of the next event, which lasts until the next call and may
 * not be aligned; or NULL. */
const void *spool_next(struct spool *spool, struct spool_key *key);

/* Writes the data of one line's events to `out`, in order. Call it for the lines in rising order,
 * after the last spool_add(). */
void spool_copy_line(struct spool *spool, uint32_t line, FILE *out);

/* The errno of the first failure on the scratch file, or 0. */
int spool_error(const struct spool *spool);
