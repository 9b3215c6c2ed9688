/* Writes a trace that has been read as a whole capture. */
#pragma once

#include "capture/output.h"
#include "import/trace.h"

void conversion_write(struct trace *trace, struct record_output *output);
