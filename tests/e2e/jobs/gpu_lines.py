"""JAX jobs for the rig, whose lines only a launch or a module names."""

import importlib
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
from gpu import totals, train


def accumulates(seconds):
    """Two lines launch `add`, one 39 times as often as the other."""
    parameters = [jnp.ones((64 + i % 4, 64)) for i in range(52)]
    gradients = jax.jit(lambda all: (all[0].sum(), [jnp.sin(p) for p in all]))

    def step():
        sums, total = None, 0.0
        for _ in range(4):
            sum(range(300_000))
            loss, own = gradients(parameters)
            sums = own if sums is None else jax.tree.map(jnp.add, sums, own)  # @many adds
            total += loss  # @few adds
        return float(total)

    step()
    yield "ready"
    began, before, steps = time.monotonic(), totals(), 0
    while time.monotonic() < began + float(seconds):
        step()
        steps += 1
    yield {"steps": steps, "busy": (totals() - before)[0, 1] / 1e9 / (time.monotonic() - began)}


def in_another_file(folder):
    Path(folder, "model.py").write_text("def forward(x):\n    return (x @ x).sum() + MARKER\n")
    sys.path.insert(0, folder)
    model = importlib.import_module("model")
    model.MARKER = 1
    forward, x = jax.jit(model.forward), jnp.ones((256, 256))
    forward(x).block_until_ready()
    yield "ready"
    train(lambda: forward(x), 100)
    yield "done"
