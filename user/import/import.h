/* Turns the traces of jax.profiler and torch.profiler into a capture. */
#pragma once

#include "base/outdir.h"
#include "capture/reader.h"

/* `paths` are files or log folders, and end with NULL. It writes the capture into `dir`, and none
 * if it fails. */
bool import_traces(char *const *paths, const struct outdir *dir, GError **error);

/* Whether `path` is a trace or a log folder, and no capture. */
bool import_is_needed(const char *path);

/* As capture_reader_open(), but a trace is first imported into a temporary file. */
struct capture_reader *import_open(const char *path, GError **error);
