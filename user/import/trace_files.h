/* Finds the traces in a log folder, and reads a file of either kind. */
#pragma once

#include "base/outdir.h"
#include "import/trace.h"

/* Appends `path`, or for a folder the latest trace of each host or rank in it. With no `error`, it
 * says nothing. */
bool trace_files_list(const char *path, GPtrArray *files, GError **error);

bool trace_file_is_one(const char *path);

/* Adds a process. `scratch` is where it may keep large files for a while. */
bool trace_file_read(struct trace *trace, const char *path, const struct outdir *scratch,
                     GError **error);
