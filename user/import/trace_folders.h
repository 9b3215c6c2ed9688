/* Which of the traces in a log folder are read. */
#pragma once

#include "base/containers.h"

#define TRACE_KINDS                                                                                \
    "give jax.profiler's .xplane.pb, torch.profiler's .json, or the folder that holds them"

/* Whether its name is that of a trace. */
bool trace_has_name(const char *path);

/* Adds `path`, or if that is a folder its latest traces. With an `error`, it says which it left
 * out. */
bool trace_folders_list(const char *path, GPtrArray *files, GError **error);
