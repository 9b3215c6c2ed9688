/* What the readers of groups' progress share. Each reads about once a second, and writes only of
 * groups that stand still. */
#pragma once

#include "frameworks/roles.h"
#include "target/process.h"

struct standings {
    struct poll_context context;
    struct process_memory memory;
    enum standing_source source;
    uint64_t read_at;
    unsigned written; /* in the latest reading */
    bool is_voided;   /* this reading has voided the one before */
};

struct standings standings_new(const struct poll_context *context, enum standing_source source);

/* Returns false if no reading is due. */
bool standings_begin(struct standings *standings, bool is_last);

/* Fills in the record's type, process and source. */
void standings_write(struct standings *standings, struct record record, const char *name,
                     const char *group);
void standings_end(struct standings *standings);
