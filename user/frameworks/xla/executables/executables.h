/* JAX's own list of its loaded executables, which ties each to its module and its launch counter.
 *
 * The way in is jax._src.xla_bridge._backends. It holds a PyClient for each back end, and that the
 * head of a list of PyLoadedExecutables. */
#pragma once

#include "frameworks/python/cpython.h"
#include "frameworks/xla/executables/loaded_executable.h"
#include "frameworks/xla/executables/route.h"
#include "frameworks/xla/xla_view.h"

/* What has been learnt of one process. Zero it before the first use. */
struct executable_finder {
    uint64_t globals;        /* of xla_bridge */
    uint32_t head;           /* in a PyClient */
    uint32_t next;           /* in a PyLoadedExecutable; the link back follows it */
    struct chosen_route way; /* from its handle to a CpuExecutable */
};

/* The addresses of the PyClients, as a GArray of uint64_t. NULL if JAX's module was not found. */
GArray *executables_list_clients(struct executable_finder *finder, const struct xla_view *view,
                                 const struct cpython_view *python);

/* Changes when any of those clients gets a new executable. */
uint64_t executables_newest(const struct executable_finder *finder, const struct xla_view *view,
                            const GArray *clients);

/* A GArray of struct executable, the newest first. NULL if the list was not found, or changed
 * under the walk. `module_offset` is where an xla::Executable points to its HloModule. */
GArray *executables_list(struct executable_finder *finder, const struct xla_view *view,
                         const struct cpython_view *python, uint32_t module_offset);

/* The same, with at most that many of each client. */
GArray *executables_list_newest(struct executable_finder *finder, const struct xla_view *view,
                                const struct cpython_view *python, uint32_t module_offset,
                                size_t most);
