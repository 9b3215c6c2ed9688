/* The host's plane: Python's calls, annotations, dispatch, and the ops that ran on the CPU. */
#pragma once

#include "import/xplane.h"

void xspace_read_host(struct xspace *space, struct xplane *plane);

/* The lines in which jitscope's own export says what its probes missed. */
void xspace_read_gaps(struct xspace *space, struct xplane *plane);
