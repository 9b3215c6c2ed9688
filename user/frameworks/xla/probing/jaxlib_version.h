/* jaxlib's library does not say which version it is, but the Python file beside it does. */
#pragma once

#include "frameworks/python/cpython.h"
#include "target/maps.h"

/* The version that the process has loaded, whatever has been installed since. Free with g_free().
 */
char *jaxlib_version_read(pid_t pid, const struct mapping *mapping,
                          const struct cpython_view *python);
