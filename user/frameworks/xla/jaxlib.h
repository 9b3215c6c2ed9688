/* Where to probe one build of jaxlib, and where its objects keep what the probes read. */
#pragma once

#include "frameworks/xla/jaxlib_symbols.h"
#include "kernel/probes.h"
#include "symbols/image.h"
#include "target/maps.h"

/* One bit for each group of probes that lies in jaxlib. */
#define JAXLIB_GROUPS                                                                              \
    (1U << GROUP_LAUNCH | 1U << GROUP_ANNOTATION | 1U << GROUP_COMPILE | 1U << GROUP_TASK |        \
     1U << GROUP_OP)

/* A place where XLA's executor calls an op. */
struct op_call {
    uint64_t returns_to;
    int thunk_register;    /* that holds the op's thunk throughout the call, or -1 */
    int node_registers[2]; /* else perhaps those that hold the graph's nodes and this one's offset
                            */
    struct site site;
    struct site after;
};

struct jaxlib {
    struct jaxlib_symbols *symbols; /* NULL if it is stripped */
    GArray *op_calls;               /* empty if ops cannot be named */
    GArray *probes[GROUP_NATIVE];   /* empty where a group cannot be had */
    struct runtime_layout layout;   /* addresses are the file's; CPython's part is not filled in */
    GPtrArray *problems;            /* one phrase for each feature that had to be dropped */
};

/* The mapping of the library that holds XLA, or NULL. */
const struct mapping *jaxlib_find_mapping(const GPtrArray *mappings);

/* The version of the package around that library, or "(unknown version)". Free with g_free(). */
char *jaxlib_read_version(pid_t pid, const struct mapping *mapping);

struct jaxlib *jaxlib_new(const struct elf_file *file);
void jaxlib_free(struct jaxlib *jaxlib);

/* The layout in a process that added `bias` to the file's addresses. */
struct runtime_layout jaxlib_layout(const struct jaxlib *jaxlib, uint64_t bias);

const struct op_call *jaxlib_find_op_call(const struct jaxlib *jaxlib, uint64_t return_address);

/* Where, from its frame pointer, a method stores `this`; or 0. A thunk's Execute returns an object,
 * and the executor's loop does not. */
int32_t jaxlib_this_spill(struct function *function, bool returns_object);
