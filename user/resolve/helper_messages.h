/* Turns one helper's messages into records. The job may have written anything into them. */
#pragma once

#include <sys/types.h>

#include "capture/definitions.h"

struct helper_reader;

struct helper_reader *helper_reader_new(struct definitions *definitions, pid_t pid);
void helper_reader_free(struct helper_reader *reader);

/* `messages` is as connection_read() gives them, which it did at `now`. */
void helper_reader_take(struct helper_reader *reader, const uint8_t *messages, size_t size,
                        uint64_t now);

/* No more messages will come. */
void helper_reader_finish(struct helper_reader *reader);
