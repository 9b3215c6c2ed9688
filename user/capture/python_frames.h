/* The two kinds of Python frame in a capture. */
#pragma once

#include "capture_format.h"

/* FRAME_PYTHON_LIBRARY for a file of Python's standard library, jax or jaxlib; else FRAME_PYTHON.
 */
enum frame_kind python_frame_kind(const char *file);
