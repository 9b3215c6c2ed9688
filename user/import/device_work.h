/* Writes a device's work, each piece after the call that queued it. */
#pragma once

#include "import/converter.h"

/* Keeps a call until its work comes. `op` is the one that it was made in, or NULL. */
void device_work_note_call(struct converter *converter, const struct trace_event *call,
                           const struct eager_op *op);

void device_work_take(struct converter *converter, const struct sorted_event *next);

void device_work_note_collective(const struct sorted_event *next);
void device_work_take_hlo(const struct converter *converter, const struct sorted_event *piece,
                          uint64_t time);

/* After a process's last event. */
void device_work_finish(struct converter *converter, const struct trace_process *process);
