/* What jitscope needs from each of PyTorch's libraries: some addresses, and where to probe. */
#pragma once

#include "frameworks/torch/events.h"
#include "kernel/probes.h"

#define TORCH_CPU_FILE "libtorch_cpu.so"

/* An op whose arguments' shapes are probed. */
struct shaped_op {
    const char *name; /* of its struct in at::_ops */
    unsigned tensors; /* how many of its first arguments are that */
};

extern const struct shaped_op shaped_ops[];
extern const size_t shaped_op_count;

struct libtorch {
    GArray *probes[GROUP_COUNT]; /* NULL for a group that it has none of */
    GPtrArray *problems;         /* a sentence for each feature that is missing */

    uint64_t allocator; /* in libc10_cuda.so: the pointer to the one in use, or 0 */

    /* The pointer to a flight recorder of collectives, and a table of more by back end; or 0. */
    uint64_t flight_recorder;
    uint64_t flight_registry;

    /* The rest is libtorch_cpu.so's alone. */
    struct torch_layout layout;
    GHashTable *op_handles; /* the name of a struct in at::_ops, to the address of its handle */
    uint64_t tls_module_slot;
    uint64_t current_node;  /* its offset among the thread-local variables */
    unsigned node_sequence; /* which word of a Node is its sequence number; 0 if it is unknown */
};

/* These are as library_load() wants them. */
void *libtorch_read_cpu(const struct elf_file *file);
void *libtorch_read_python(const struct elf_file *file);
void *libtorch_read_c10(const struct elf_file *file);
void *libtorch_read_c10_cuda(const struct elf_file *file);
void *libtorch_read_cuda(const struct elf_file *file);
void libtorch_free(void *library);

/* "add_Tensor" for the symbol of at::_ops::add_Tensor::call, or NULL. Free with g_free(). */
char *libtorch_op_of_call(const char *symbol);
