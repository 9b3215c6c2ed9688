/* Tells when JAX has made a client on a plugin. It loads plugins that it never uses, and a TPU's
 * profiler fails if it starts before the client. */
#pragma once

#include "frameworks/roles.h"

bool back_ends_have_plugin(pid_t pid, const struct facts *facts);

/* These make a struct counter_reader, which sets the process's `plugin_is_in_use` once it is. */
void *back_ends_start(const struct poll_context *context);
void back_ends_poll(void *state, bool is_last);
