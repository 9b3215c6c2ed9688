"""Jobs that are in the middle of something when a recording begins, or that end at once."""

import threading

import jax
import jax.numpy as jnp
import numpy as np


def compiling():
    """XLA folds the constants of `lookup` for some seconds."""
    table = np.random.default_rng(0).normal(size=(700, 700)).astype("float32")
    lowered = jax.jit(lambda x: x + jnp.cumsum(jnp.asarray(table), 0).max()).lower(1.0)
    thread = threading.Thread(target=lambda: lowered.compile())  # @compile
    thread.start()
    yield thread.native_id
    thread.join()
    yield "done"


def nothing_and_exit():
    @jax.jit
    def forgets(x):
        jnp.linalg.eigh(x @ x)
        return 0.0

    forgets(np.eye(50)).block_until_ready()
    yield from ()
