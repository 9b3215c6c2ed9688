#include "capture/python_frames.h"

#include <stdbool.h>
#include <string.h>

#include <glib.h>

static bool is_library(const char *file)
{
    const char *packages = g_strrstr(file, "-packages/");

    if (packages)
        return g_str_has_prefix(packages, "-packages/jax/") ||
               g_str_has_prefix(packages, "-packages/jaxlib/");
    return g_str_has_prefix(file, "<frozen ") || strstr(file, "/lib/python3.") ||
           strstr(file, "/lib64/python3.") || strstr(file, "/jax/_src/");
}

enum frame_kind python_frame_kind(const char *file)
{
    return is_library(file) ? FRAME_PYTHON_LIBRARY : FRAME_PYTHON;
}
