"""The job that check_gpu.py records. It needs only JAX with CUDA.

Each line on stdin, or else the one argument, is JSON with the arguments of run().
It answers in JSON.
"""

import contextlib
import json
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

WARM_STEPS = 3


def loss(weights, x):
    for n, w in enumerate(weights):
        with jax.named_scope(f"layer{n}"):
            x = jax.nn.gelu(x @ w)
    with jax.named_scope("loss"):
        return jnp.mean(x**2)


def train_step(weights, x):
    return jax.value_and_grad(loss)(weights, x)


class Job:
    def __init__(self):
        # On the rig a result is whatever its memory held, so nothing is put there and freed.
        weights = jax.device_put(np.full((2048, 2048), 1 / 2048, "float32"))
        self.arguments = [weights] * 4, jax.device_put(np.ones((4096, 2048), "float32"))
        self.steps = {}

    def warm_up(self, graphs):
        options = {} if graphs else {"xla_gpu_graph_min_graph_size": 1 << 30}
        self.steps[graphs] = jax.jit(train_step, compiler_options=options)
        self.run(WARM_STEPS, graphs)

    def run(self, count, graphs=True, read_every=1, profile=None):
        """`profile` is a folder for jax.profiler."""
        with jax.profiler.trace(profile) if profile else contextlib.nullcontext():
            began = time.perf_counter_ns()
            for n in range(count):
                with jax.profiler.StepTraceAnnotation("train", step_num=n):
                    value, _ = self.steps[graphs](*self.arguments)
                    if (n + 1) % read_every == 0 or n + 1 == count:
                        value.block_until_ready()
            took = time.perf_counter_ns() - began
        return {"step_ns": took / count, "loss": repr(value.item())}


def main():
    if jax.default_backend() != "gpu":
        sys.exit("There is no GPU: JAX has found none. PYTHON=build/standin-gpu uses stand-ins.")
    job = Job()
    if sys.argv[1:]:
        request = json.loads(sys.argv[1])
        job.warm_up(request["graphs"])
        print(json.dumps(job.run(**request)), flush=True)
        return

    job.warm_up(graphs=True)
    job.warm_up(graphs=False)
    print(json.dumps({"jax": jax.__version__, "device": jax.devices()[0].device_kind}), flush=True)
    for line in sys.stdin:
        print(json.dumps(job.run(**json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
