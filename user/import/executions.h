/* Ties each execution of a module to its launch. Few traces have an id that does so, and otherwise
 * the launches of one function execute in their order on each device. */
#pragma once

#include "import/converter.h"

struct executions;

struct executions *executions_new(void);
void executions_free(struct executions *executions);

/* `function` is "" if it is not known. Each of these returns the key for the event's span. */
uint64_t executions_launch(struct executions *executions, const struct trace_event *launch,
                           const char *function);
uint64_t executions_begin(struct executions *executions, struct converter *converter,
                          const struct trace_event *execution);
