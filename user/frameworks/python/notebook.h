/* Names the cells of a notebook as IPython's tracebacks do: "Cell In[3]". */
#pragma once

#include "base/memory.h"
#include "frameworks/python/cpython.h"

/* Whether IPython made up this file name for a cell. */
bool notebook_is_cell(const char *file);

/* The name of the cell that has this file name. Free with g_free(). */
char *notebook_name_cell(struct memory *memory, const struct cpython_view *python,
                         const char *file);
