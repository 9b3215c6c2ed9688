/* Says why a thread is off its CPU, from its system call and from what the frameworks know. */
#pragma once

#include "frameworks/job.h"

enum wait_reason wait_reason_of(const struct job *job, const struct unwound_stack *stack,
                                enum sample_role role);
