/* What a thread is waiting for, from its system call and its stack. */
#pragma once

#include "capture_format.h"
#include "frameworks/python/cpython.h"
#include "symbols/unwind.h"

enum wait_reason wait_reason_of(const struct stack_event *event, const struct native_stack *stack,
                                const struct cpython_view *python, enum sample_role role);
