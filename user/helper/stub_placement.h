/* Makes the stub ready in a job: finds libc's functions, and writes the stub into the unused end of
 * a page of code. Nothing runs it yet, and it stays there. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* Returns the stub's address, or 0. */
uint64_t stub_place(pid_t pid, GError **error);
