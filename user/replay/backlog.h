/* The work that one thread has launched and that has not finished, and the moments of that thread
 * that wait for it.
 *
 * A loop that does not read its results runs ahead of its work, so the times at which it begins
 * its steps say nothing. A moment counts once all that was launched before it is done. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

struct backlog;

/* `free_moment` is for those that are dropped. */
struct backlog *backlog_new(GDestroyNotify free_moment);
void backlog_free(struct backlog *backlog);

/* A launch is known by its flow, and flows count up. */
void backlog_launch(struct backlog *backlog, uint64_t flow);

/* A launch has an execution on each device, and is done when none is left. These return false if
 * the launch is not one of this thread's. */
bool backlog_begin_execution(struct backlog *backlog, uint64_t flow);
bool backlog_end_execution(struct backlog *backlog, uint64_t flow);

/* Takes all launches to be done. */
void backlog_forget_launches(struct backlog *backlog);

void backlog_add_moment(struct backlog *backlog, void *moment);

/* The oldest moment, if its work is done; or NULL. It is the caller's. */
void *backlog_take_moment(struct backlog *backlog);

size_t backlog_count_moments(const struct backlog *backlog);
void backlog_drop_moments(struct backlog *backlog);
