/* A device's plane: a GPU's streams, or a TPU's modules and ops. */
#pragma once

#include "import/xplane.h"

/* Whether it is "/device:KIND:N". */
bool xspace_is_device(const struct xplane *plane, uint64_t *ordinal);
void xspace_read_device(struct xspace *space, struct xplane *plane, uint64_t ordinal);
