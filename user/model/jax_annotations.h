/* The annotations that JAX puts on its own functions, and on steps. */
#pragma once

enum jax_annotation {
    NOT_JAXS,
    JAX_TRACING,
    JAX_LOWERING,
    JAX_OTHER,
};

enum jax_annotation jax_annotation_kind(const char *name);
