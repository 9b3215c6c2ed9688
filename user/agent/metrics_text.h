/* The agent's metrics, as Prometheus reads them. */
#pragma once

#include "agent/metrics.h"

/* The text format, with the jobs that the viewer may see. Free with g_free(). */
char *metrics_render(struct metrics *metrics, const struct viewer *viewer);
