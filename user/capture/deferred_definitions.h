/* Holds back the definitions of frames, stacks and ops, and writes each just before its first use.
 * So a part of a recording can stand alone, and names nothing that it does not hold. */
#pragma once

#include "capture/output.h"

struct glossary;

/* With `renumber`, the output's ids count up from 1, as a capture's must. Without it they stay as
 * they are, so that parts can be joined again. */
struct glossary *glossary_new(bool renumber);
void glossary_free(struct glossary *glossary);

/* Returns whether the record is a definition, and so has been dealt with. */
bool glossary_take(struct glossary *glossary, const struct record *record);

void glossary_forget_process(struct glossary *glossary, uint64_t pid);

/* From now on, the output has none of the definitions. */
void glossary_redirect(struct glossary *glossary, struct record_output *output);

/* Writes any other record, after the definitions that it needs. */
void glossary_write(struct glossary *glossary, const struct record *record);

/* Frames are never forgotten, so a recording that goes on for months has to start afresh. */
bool glossary_is_worn(const struct glossary *glossary);
