/* How surely a range of PyTorch's marks a step, by its name. */
#pragma once

#include "capture_format.h"

enum step_claim step_claim_of_range(const char *name);
