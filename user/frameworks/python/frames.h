/* Gives a job's Python frames their names and lines, and defines them in the capture. */
#pragma once

#include "frameworks/job.h"
#include "frameworks/python/python_code.h"

/* The framework's state for one job. */
void *python_frames_new(struct job *job);
void python_frames_free(void *state);

/* The id of a frame that is known by its names. `caller` is as for define_traced_frame(). */
uint32_t python_define_line(struct job *job, const char *function, const char *file, uint32_t line,
                            uint32_t caller);

/* NULL if it is gone. The result lasts until the next call of a function here. */
struct python_code *python_frame_code(struct job *job, const struct python_frame *frame);
uint32_t python_frame_line(const struct job *job, const struct python_code *code,
                           const struct python_frame *frame);

/* The qualified name of the frame's function, or NULL. */
const char *python_frame_function(struct job *job, const struct python_frame *frame);

/* CPython links a frame in over several instructions, and a sample between them leads astray. Such
 * a stack does not show that a function has returned. */
bool python_stack_is_torn(struct job *job, const struct python_stack *stack);

/* The id of a stack of Python frames alone. */
uint32_t python_define_stack(struct job *job, const struct python_stack *stack);

/* The same as frames that name their callers, for an op. Returns the innermost's id. */
uint32_t python_define_trace(struct job *job, const struct python_stack *stack);

/* The trace in which trace `id` has called these frames, of which the innermost is the first. */
uint32_t python_extend_trace(struct job *job, uint32_t id, const struct python_frame *frames,
                             size_t count);

/* How many of the Python frames that native frame runs, or has called. */
size_t python_frames_inside(const struct python_stack *stack, const struct native_frame *frame);

/* As `list_frames` in struct interpreter. */
size_t python_list_frames(void *state, const struct unwound_stack *stack, size_t inner,
                          struct frame_list *frames);

/* The GIL's mutex and condition lie in _PyRuntime, and nothing else there is a futex for long. */
enum wait_reason python_explain_futex(void *state, const struct unwound_stack *stack,
                                      enum sample_role role);
