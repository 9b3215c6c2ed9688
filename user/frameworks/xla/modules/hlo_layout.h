/* Finds where one build of XLA keeps the parts of a module. Its classes change every month, and it
 * has no debug information, so each offset is the first that satisfies an invariant. */
#pragma once

#define HLO_MAX_INSTRUCTIONS 1000000

#include "frameworks/xla/modules/hlo_metadata.h"
#include "frameworks/xla/modules/hlo_shape.h"

struct hlo_layout {
    uint32_t computations; /* in an HloModule */
    uint32_t instructions; /* in an HloComputation */
    uint32_t parent;       /* from here on, in an HloInstruction */
    uint32_t name;
    uint32_t metadata;    /* 0 if no instruction has any */
    uint32_t extras;      /* points to its rarer members; 0 if nothing calls a computation */
    uint32_t callees;     /* in those */
    uint32_t operands;    /* 0 if no instruction has any */
    uint32_t shape;       /* 0 if it was not found */
    bool shape_is_shared; /* the instruction has a pointer to it */
};

bool hlo_layout_discover(const struct xla_view *view, uint64_t module, struct hlo_layout *layout,
                         GError **error);

/* GArrays of addresses, or NULL. */
GArray *hlo_list_computations(const struct xla_view *view, uint64_t module, uint32_t offset);
GArray *hlo_list_instructions(const struct xla_view *view, uint64_t computation, uint32_t offset);
GArray *hlo_list_callees(const struct xla_view *view, uint64_t instruction, uint32_t extras,
                         uint32_t offset);

#define HLO_MAX_OPERANDS 8192

uint64_t hlo_find_shape(const struct xla_view *view, uint64_t instruction, uint32_t offset,
                        bool is_shared);
