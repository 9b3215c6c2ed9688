"""Data-parallel training of a plain JAX network on four CPU devices."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from corpus import truth

DEVICES = 4


def predict(params, x):
    with jax.named_scope("wide"):
        x = jnp.tanh(x @ params["wide"])  # @wide
    with jax.named_scope("head"):
        return x @ params["head"]


@jax.jit
def update(params, x, y):
    loss, grads = jax.value_and_grad(lambda p: jnp.mean((predict(p, x) - y) ** 2))(params)
    return jax.tree.map(lambda p, g: p - 0.01 * g, params, grads), loss


def job(cache, seconds):
    jax.config.update("jax_num_cpu_devices", DEVICES)
    hits = truth.use_cache(cache)
    mesh = Mesh(np.array(jax.devices()), ("batch",))
    random = np.random.default_rng(0)

    def put(shape, *axes):
        values = 0.05 * random.normal(size=shape).astype("float32")
        return jax.device_put(values, NamedSharding(mesh, PartitionSpec(*axes)))

    params = {"wide": put((512, 768)), "head": put((768, 16))}
    x, y = put((2048, 512), "batch"), put((2048, 16), "batch")

    def step(n):
        nonlocal params
        params, loss = update(params, x, y)
        return loss

    float(step(0)), float(step(1))
    yield {"cache_hits": len(hits)}
    seen = truth.train(step, seconds, every=4)
    yield seen | {"launches": {"jit_update": seen["steps"]}}
