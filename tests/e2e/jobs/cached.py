"""Jobs that use the persistent compilation cache."""

import jax
import jax.numpy as jnp
import numpy as np
from corpus import truth


def buckets(cache, prefix="layer"):
    """Two executables have one name and the same op names, and each has scopes of its own. The
    short one runs twice as often."""
    hits = truth.use_cache(cache)

    @jax.jit
    def forward(params, h):
        for n, w in enumerate(params):
            with jax.named_scope(f"rows{len(h)}/{prefix}{n}"):
                h = h + jnp.tanh(h @ w)  # @layer
        return h

    params = [jax.device_put(np.eye(96, dtype="float32"))] * 60
    short, long = (np.ones((rows, 96), "float32") for rows in (64, 256))
    jax.block_until_ready([forward(params, short), forward(params, long)])
    yield len(hits)
    for _ in range(200):
        for x in short, short, long:
            forward(params, x).block_until_ready()
    yield {"f32[64,96]": 400, "f32[256,96]": 200}
