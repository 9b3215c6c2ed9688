/* A notice says what a recording lacks, or what else its reader has to know.
 *
 * It is a RECORD_NOTICE, whose strings are its text for people, its kind, and then the name and the
 * value of each field. Programs go by the kind and the fields, and never by the text. */
#pragma once

#include <stdarg.h>

#include "base/json.h"
#include "capture/output.h"

/* `shape` is the kind, and then a field's name for each conversion in `format`, with spaces
 * between. A "-" leaves a conversion out, and so does the end of the list. Up to there, only %s,
 * %d, %u and %f may be used. Free it with record_free(). */
struct record *notice_new(const char *shape, const char *format, ...) G_GNUC_PRINTF(2, 3);
struct record *notice_new_valist(const char *shape, const char *format, va_list args)
    G_GNUC_PRINTF(2, 0);

/* A copy for one of several captures. Its text begins with `capture`, which is also a field. */
struct record *notice_about(const struct record *notice, const char *capture);

const char *notice_text(const struct record *notice);

/* "other" in the first release's captures, which have only the text. */
const char *notice_kind(const struct record *notice);
bool notice_is(const struct record *notice, const char *kind);

/* "" if it has no such field. */
const char *notice_field(const struct record *notice, const char *name);

/* Puts `notices`, a list of their texts, and `notice_details`, a list of objects. */
void notices_put(json_object *object, const GPtrArray *notices);
