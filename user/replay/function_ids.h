/* Tells a process's jitted functions apart.
 *
 * Many functions share a name, such as <lambda>, and a loop may make its function anew each time.
 * So two calls are of one function if they have its name, and either its object or its line. */
#pragma once

#include "model/catalog.h"

struct function_ids;

struct function_ids *function_ids_new(void);
void function_ids_free(struct function_ids *functions);

/* A number, never 0. `line` may be NULL. */
uint32_t function_ids_identify(struct function_ids *functions, const char *name, uint64_t object,
                               const struct source *line);
