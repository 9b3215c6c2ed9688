/* Reads the JSON that torch.profiler writes through Kineto. */
#pragma once

#include <zlib.h>

#include "base/error.h"
#include "import/trace.h"

/* Fails if the file is JSON of another kind. */
bool kineto_read(struct trace *trace, struct trace_process *process, gzFile file, GError **error);
