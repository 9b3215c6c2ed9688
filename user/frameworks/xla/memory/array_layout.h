/* Finds where one build of jaxlib keeps a client's arrays, and their parts:
 *
 *     PyClient -> PyArray_Storage <-> PyArray_Storage ...     inside each jax.Array's Python object
 *                 '-> ifrt::PjRtArray -> PyUserContext -> Traceback
 *                     '-> a PjRtBuffer for each device -> its memory space -> its device
 *
 * An offset of 0 has not been found. */
#pragma once

#include "frameworks/python/classes.h"

#define ARRAY_MAX_SHARDS 65536

struct array_layout {
    uint32_t head;   /* in the PyClient */
    uint32_t header; /* from the Python object to its storage */
    uint32_t next;   /* from here on, in the storage. The link back follows this one */
    uint32_t owner;  /* the client's Python object, which is `client_object` */
    uint32_t dtype;  /* the shape follows it */
    uint32_t ifrt;
    uint32_t own_traceback; /* before jaxlib 0.8, in a std::optional */
    uint32_t context;       /* in the ifrt array */
    uint32_t buffers;
    uint32_t traceback; /* in the context */
    uint32_t inner;     /* in a buffer of the C API: the way to the plugin's own */
    uint32_t space;     /* in a buffer. What it owns follows, and is NULL once that is donated */
    uint32_t shape;
    uint64_t client_object; /* or 0. Another client's array can take the address of one of ours */
    uint64_t only; /* while `next` is not known: the list's one array, or 0 if it has none */
    bool shape_is_shared;
    bool is_settled; /* enough arrays have spoken for it */
};

/* A list that changes as it is read can seem to have ended, so what would make it shorter than two
 * arrays is believed only after this many looks. */
#define ARRAY_LOOKS 16

/* Finds the head and the links, or else `only`. Fails if the list changed too much to tell. The
 * classes' memory must be a cache, which this clears. */
bool array_layout_find_list(const struct classes *classes, uint64_t client,
                            struct array_layout *layout);

/* Finds the rest, from arrays in the order of the list. */
void array_layout_find_members(const struct classes *classes, const GArray *listed,
                               struct array_layout *layout);

bool array_is_alive(const struct classes *classes, const struct array_layout *layout,
                    uint64_t storage);

/* The address of the first of an ifrt array's std::shared_ptrs to its buffers, or 0. */
uint64_t array_list_buffers(struct memory *memory, uint64_t vector, uint64_t *count);

/* The plugin's own buffer, if it is one of the C API's. */
uint64_t array_inner_buffer(struct memory *memory, const struct array_layout *layout,
                            uint64_t buffer);
