/* Reads the XSpace that jax.profiler, a plugin's profiler or jitscope's own export writes. */
#pragma once

#include "import/xplane.h"

/* The process's epoch is kept unless the space has its own. */
void xspace_read(struct xspace *space);
