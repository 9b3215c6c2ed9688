/* The ops that an XSpace's events name. Each of these may return NULL. */
#pragma once

#include "import/xplane.h"

/* On a CPU or a GPU, the event says which op it is for, and the module's HLO the rest. */
struct trace_op *xspace_op_of_event(struct xspace *space, const struct xevent *event);

/* On a TPU, its metadata says everything. */
struct trace_op *xspace_op_of_type(struct xspace *space, struct xplane *plane,
                                   const struct xtype *type, const char *module);
