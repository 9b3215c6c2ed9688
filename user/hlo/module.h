/* A copy of what an optimised HLO module says about its instructions, read from a running job. */
#pragma once

#include "frameworks/xla/hlo_metadata.h"
#include "frameworks/xla/hlo_shape.h"

#define HLO_MAX_INSTRUCTIONS 1000000

struct hlo_instruction {
    const char *name;
    struct hlo_origin origin;
    struct hlo_shape shape;
    bool is_plumbing; /* it does no work of its own: a parameter, a constant, a tuple or the like */
    GArray *callees;  /* addresses of computations, or NULL */
    struct hlo_instruction *caller; /* of its computation; NULL in the entry computation */
    struct hlo_instruction **operands;
    size_t operand_count;
    const struct hlo_instruction *donor; /* see hlo_inherit.h */
};

struct hlo_module {
    char *name;
    const char *root_scope; /* "jit(step)", or "" */
    GPtrArray *instructions;
    GHashTable *by_name;
    GHashTable *computations; /* by address: a GPtrArray of its instructions */
    GStringChunk *strings;
    GPtrArray *frames;
    bool has_shapes;
    /* It is one of JAX's own functions, called outside jit. Its stack is that of whichever line
     * called it first, and says nothing of later calls. */
    bool is_shared_by_callers;
};

/* Reads all of the module or none. The caller must make sure that it was not freed meanwhile. */
struct hlo_module *hlo_module_read(const struct xla_view *view, uint64_t address,
                                   size_t max_instructions, GError **error);
void hlo_module_free(struct hlo_module *module);

/* For a module that comes another way: fill in its instructions between these two. */
struct hlo_module *hlo_module_new(const char *name);
void hlo_module_finish(struct hlo_module *module);

typedef struct hlo_module HloModule;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HloModule, hlo_module_free)

/* XLA names an instruction after its opcode, or after JAX's primitive: "copy.3". */
bool hlo_is_named_for(const struct hlo_instruction *instruction, const char *opcode);

/* The instructions that do work inside a fusion or a call, at any depth. */
GPtrArray *hlo_list_members(const struct hlo_module *module,
                            const struct hlo_instruction *instruction);

/* Whether it, or one of its members, has a scope that is not inherited. */
bool hlo_has_own_scope(const struct hlo_instruction *instruction, const GPtrArray *members);

/* Split by ';', and cut once they are longer than `limit`. Free with g_free(). */
char *hlo_list_operand_shapes(const struct hlo_instruction *instruction, size_t limit);

/* Whether JAX compiles a module of this name by itself, and it may have nothing to do. */
bool hlo_may_be_idle(const char *module);

/* True if all that is left of a function of the user's passes arguments and constants on. */
bool hlo_module_is_idle(const struct hlo_module *module);
