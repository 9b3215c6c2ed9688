/* Measures, on jitscope itself and in a few milliseconds, what this machine charges for a trap and
 * for a timer's interrupt. A virtual machine can charge many times what bare metal does. */
#pragma once

#include "budget/governor.h"
#include "kernel/loader.h"

struct prices calibrate(struct loader *loader);
