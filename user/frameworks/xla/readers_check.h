/* Tries the readers of XLA's memory on a running job. That its symbols were found does not show
 * that they work on its build. */
#pragma once

#include "frameworks/inspection.h"

/* Reads one of the job's executables, from its launch counter down to an op's shape. Returns what
 * came out, or NULL. Free with g_free(). */
char *readers_check(const struct inspection *inspection, GError **error);
