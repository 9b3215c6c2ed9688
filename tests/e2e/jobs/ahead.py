"""Loops that run ahead of their work, and read a result only now and then."""

import time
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
    yield truth.train(step, 2, every=10, with_marks=True)


def between_bursts():
    """The bursts use up the budget for launches, so most steps are seen by their annotations."""
    forward = jax.jit(lambda x: jnp.tanh(x @ x) @ x)
    x, small = forward(jnp.eye(500)), jnp.sin(jnp.ones(16))
    yield "ready"
    work_ns = []
    for block in range(12):
        for _ in range(2000):
            small = jnp.sin(small)
        began = time.perf_counter_ns()
        for n in range(25):
            with StepTraceAnnotation("train", step_num=25 * block + n):
                x = forward(x)
        x.block_until_ready()
        work_ns.append((time.perf_counter_ns() - began) / 25)
    yield [ns for ns in work_ns for _ in range(25)]


def namesakes():
    """Each step calls two functions of one name."""
    first, second = jax.jit(lambda x: jnp.tanh(x @ x) @ x), jax.jit(lambda x: jnp.sin(x @ x)[0, 0])
    x = jnp.eye(500)

    def step(n):
        y = first(x)
        return second(y)

    float(step(0))
    yield "ready"
    yield truth.train(step, 2, every=10)


def sleeps_between_bursts():
    small = jnp.sin(jnp.ones(16))
    yield "ready"
    for _ in range(100):
        for _ in range(1000):
            small = jnp.sin(small)
        time.sleep(0.02)  # @nap
    yield "done"
