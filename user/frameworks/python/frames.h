/* Gives a job's Python frames their names and lines, and defines them in the capture. */
#pragma once

#include "frameworks/job.h"

/* The framework's state for one job. */
void *python_frames_new(struct job *job);
void python_frames_free(void *state);

/* The id of a frame that is known by its names. `caller` is as for define_traced_frame(). */
uint32_t python_define_line(struct job *job, const char *function, const char *file, uint32_t line,
                            uint32_t caller);

/* The qualified name of the frame's function, or NULL. */
const char *python_frame_function(struct job *job, const struct python_frame *frame);

/* The id of a stack of Python frames alone. */
uint32_t python_define_stack(struct job *job, const struct python_stack *stack);

/* As `list_frames` in struct framework. */
size_t python_list_frames(void *state, const struct unwound_stack *stack, size_t inner,
                          struct frame_list *frames);

/* The GIL's mutex and condition lie in _PyRuntime, and nothing else there is a futex for long. */
enum wait_reason python_explain_futex(void *state, const struct unwound_stack *stack,
                                      enum sample_role role);
