/* The records that still hold: who is alive, under what names, and which probes are on. */
#pragma once

#include "capture/output.h"

#define NOBODY UINT32_MAX

struct roster;

typedef void roster_visitor(void *context, const struct record *record);

struct roster *roster_new(void);
void roster_free(struct roster *roster);

/* Returns false if the record only repeats what holds already. */
bool roster_take(struct roster *roster, const struct record *record);

/* Visits what holds of one process, or of everything if `pid` is 0. */
void roster_visit(const struct roster *roster, uint64_t pid, roster_visitor *visit, void *context);

/* The user who may look into the process or thread, or NOBODY if that is not known. */
uint32_t roster_process_owner(const struct roster *roster, uint64_t pid);
uint32_t roster_thread_owner(const struct roster *roster, uint64_t tid);
