"""Loops that run ahead of their work, and read a result only now and then."""

from contextlib import nullcontext

import jax
import jax.numpy as jnp
from corpus import truth
from jax.profiler import StepTraceAnnotation


def loop(style, repeats=6):
    """All steps do the same work, in one jitted function or in three."""

    @jax.jit
    def forward(x):
        for _ in range(int(repeats)):
            x = jnp.tanh(x @ x)
        return x

    shift, measure = jax.jit(lambda x: jnp.cos(x @ x)), jax.jit(lambda x: x[0, 0])
    whole = jax.jit(lambda x: (x := forward(x), x[0, 0]))
    x = jnp.eye(400)

    def step(n):
        nonlocal x
        with StepTraceAnnotation("train", step_num=n) if "annotated" in style else nullcontext():
            if "several" in style:
                x = shift(forward(x))
                return measure(x)
            x, loss = whole(x)
            return loss

    float(step(0))
    yield "ready"
    yield truth.train(step, 2, every=10)
