"""Jobs with many threads, deep stacks or many neighbours."""

import sys
import threading
import time

import jax
import jax.numpy as jnp
from inside import for_cpu_seconds


def spin():
    end = time.thread_time() + 0.5
    while time.thread_time() < end:
        sum(range(100_000))  # @spin


def descend(depth):
    return descend(depth - 1) if depth else spin()  # @descend


def deep(threads, depth):
    sys.setrecursionlimit(10_000)
    threading.stack_size(256 << 10)
    never = threading.Event()
    for _ in range(int(threads)):
        threading.Thread(target=never.wait, daemon=True).start()
    yield "ready"
    descend(int(depth))  # @top
    yield "done"


def two_products(seconds):
    """The second has 16 times the FLOPs of the first."""

    @jax.jit
    def chain(x, narrow, wide):
        with jax.named_scope("small"):
            y = jnp.tanh(x @ narrow)
        with jax.named_scope("large"):
            return y @ wide

    x, narrow, wide = (jnp.full(shape, 0.01) for shape in [(512, 256), (256, 256), (256, 4096)])
    return for_cpu_seconds(lambda: chain(x, narrow, wide), seconds)
