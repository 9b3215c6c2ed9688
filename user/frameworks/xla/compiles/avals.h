/* The shapes and types of the arguments that JAX is compiling a function for.
 *
 * Every compilation passes through one Python function, whose first argument is the name and whose
 * third is a tuple of ShapedArrays. The executable keeps both alive. */
#pragma once

#include "base/memory.h"
#include "frameworks/python/cpython.h"

#define AVALS_FUNCTION "UnloadedMeshExecutable.from_hlo"
#define AVALS_NAME_LOCAL 0
#define AVALS_TUPLE_LOCAL 2
#define MAX_AVALS 8192

/* Texts such as "f32[78,8]", with a "~" before a weak type; or NULL if a check fails. */
GPtrArray *avals_read(struct memory *memory, const struct cpython_view *python, uint64_t tuple);

/* "step", or NULL. Free with g_free(). */
char *avals_read_name(struct memory *memory, const struct cpython_view *python, uint64_t str);

/* "f32" or "i8", for one of NumPy's dtypes. Free with g_free(). */
char *avals_read_dtype(struct memory *memory, const struct cpython_view *python, uint64_t dtype);
