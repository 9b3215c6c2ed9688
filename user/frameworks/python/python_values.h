/* Turns the Python objects that BPF copied at an annotation into text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

#include "frameworks/python/events.h"

/* Appends the characters of a str as UTF-8 with no NUL in it. */
void python_str_append(GString *text, const struct python_value *value, const uint8_t *data);

/* Appends the object at `*at` to `text` as UTF-8 with no NUL in it, and advances. Fails if no whole
 * object lies before `end`.
 *
 * We cannot call str() in the job, so only str, int, float, bool, None and NumPy's plain scalars
 * have their value. Any other object reads "<its.type>". */
bool python_value_append(GString *text, bool *is_number, const uint8_t **at, const uint8_t *end);
