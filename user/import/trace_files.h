/* Reads a trace of either kind. */
#pragma once

#include "base/outdir.h"
#include "import/trace.h"

/* Whether it is a trace, or looks meant to be one. */
bool trace_file_is_one(const char *path);

/* Adds a process. `scratch` is where it may keep large files for a while. */
bool trace_file_read(struct trace *trace, const char *path, const struct outdir *scratch,
                     GError **error);
