/* The records that still hold: who is alive, under what names, and which probes are on. */
#pragma once

#include "capture/output.h"

#define NOBODY UINT32_MAX

struct standing_records;

typedef void standing_records_visitor(void *context, const struct record *record);

struct standing_records *standing_records_new(void);
void standing_records_free(struct standing_records *standing);

/* Returns false if the record only repeats what holds already. */
bool standing_records_take(struct standing_records *standing, const struct record *record);

/* Visits what holds of one process, or of everything if `pid` is 0. */
void standing_records_visit(const struct standing_records *standing, uint64_t pid,
                            standing_records_visitor *visit, void *context);

/* The user who may look into the process or thread, or NOBODY if that is not known. */
uint32_t standing_records_process_owner(const struct standing_records *standing, uint64_t pid);
uint32_t standing_records_thread_owner(const struct standing_records *standing, uint64_t tid);
