#include "model/jax_annotations.h"

#include <glib.h>

enum jax_annotation jax_annotation_kind(const char *name)
{
    static const char *const others[] = {"shard_args",
                                         "backend_compile",
                                         "backend_compile_and_load",
                                         "np.asarray(jax.Array)",
                                         "ArrayImpl._value",
                                         "ArrayImpl.copy_to_host_async",
                                         "ExecuteReplicated.__call__",
                                         "PmapComputation.compile",
                                         "PmapExecutable.call",
                                         "pickle_util.dumps",
                                         "pickle_util.loads",
                                         NULL};

    if (g_str_has_prefix(name, "trace_to_jaxpr"))
        return JAX_TRACING;
    if (g_str_equal(name, "lower_sharding_computation") ||
        g_str_equal(name, "lower_parallel_callable"))
        return JAX_LOWERING;
    return g_strv_contains(others, name) ? JAX_OTHER : NOT_JAXS;
}
