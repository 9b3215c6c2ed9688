/* The arguments of Kineto's events. `object` and `args` may be NULL, or of any type. */
#pragma once

#include <glib.h>
#include <json.h>

#include "capture_format.h"

const char *kineto_text(json_object *object, const char *key); /* or "" */
uint64_t kineto_number(json_object *object, const char *key);  /* or 0 */

/* Sets `shapes` to those of an op's tensors, as "f32[16,64];f32[64]". False if it has none. */
bool kineto_list_shapes(json_object *args, GString *shapes);

/* Returns the name that a recording would have, and sets `details` as xprof reads them. */
const char *kineto_describe_work(enum gpu_work_kind kind, const char *name, json_object *args,
                                 GString *details);
