/* The two kinds of Python frame in a capture. */
#pragma once

#include <stdbool.h>

#include "capture_format.h"

/* FRAME_PYTHON_LIBRARY for a file of Python's standard library, jax or jaxlib; else FRAME_PYTHON.
 */
enum frame_kind python_frame_kind(const char *file);

/* Whether torch.compile wrote it. Such a file is named after a hash, in any folder. */
bool python_is_inductor_file(const char *file);

/* Whether the path's first folder or module is one of `words`, each with a space on both sides. */
bool python_path_begins_with(const char *path, const char *words);

/* Whether it is a framework or a model library. `path` begins with the package's name. */
bool python_is_known_package(const char *path);
