/* An executable's xla::BufferAssignment: the allocations that one run of it needs. */
#pragma once

#include "frameworks/python/classes.h"

struct allocation {
    uint64_t address;
    uint64_t details; /* from jaxlib 0.12.2 an object beside it, or else `address` */
    uint32_t details_size;
    uint64_t bytes;
    bool is_argument;
    bool is_output;
    bool is_temporary; /* none of the three is true of a constant */
};

/* A GArray of struct allocation, or NULL. */
GArray *buffer_plan_read(struct memory *memory, uint64_t executable);

struct planned_value {
    uint64_t instruction;
    int rank; /* of `index`, which is its place in that instruction's tuple */
    uint64_t index[4];
};

/* A GArray of struct planned_value: what is in it when it is fullest. */
GArray *buffer_plan_read_peak(const struct classes *classes, const struct allocation *allocation);
