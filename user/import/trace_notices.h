/* Says what an imported trace lacks, and what of it could not be read. */
#pragma once

#include "import/converter.h"

void trace_notices_write(const struct converter *converter, uint64_t time);
