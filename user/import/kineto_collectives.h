/* What torch.profiler says of a collective. */
#pragma once

#include <json.h>

#include "import/trace.h"

/* From a kernel's arguments. `name` is NULL if they say nothing. */
struct trace_collective kineto_collective_of_kernel(struct trace *trace, json_object *args);

/* From a range such as "nccl:all_reduce", which is all that older versions have. */
struct trace_collective kineto_collective_of_range(struct trace *trace, const char *name,
                                                   json_object *args);
