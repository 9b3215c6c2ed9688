"""A Jupyter kernel whose cells define a model and train it. The job is its front end."""

import ast
import sys
import tempfile
from pathlib import Path

from jupyter_client.manager import KernelManager

SET_UP = """\
import sys
sys.path.append({jobs!r})
from corpus import truth
hits = truth.use_cache({cache!r})
"""

MODEL = """\
import jax, jax.numpy as jnp

def forward(params, x):
    x = jnp.tanh(x @ params[0])
    return x @ params[1]

@jax.jit
def update(params, x):
    loss, grads = jax.value_and_grad(lambda p: jnp.mean(forward(p, x) ** 2))(params)
    return [p - 0.1 * g for p, g in zip(params, grads)], loss
"""

DATA = """\
shapes = (768, 1024), (1024, 8), (512, 768)
*params, x = [0.05 * jax.random.normal(jax.random.key(0), shape) for shape in shapes]

def step(n):
    global params
    params, loss = update(params, x)
    return loss

float(step(0))
"""


def job(cache, seconds):
    with tempfile.TemporaryDirectory() as folder:
        manager = KernelManager(transport="ipc", ip=f"{folder}/kernel")
        manager.kernel_spec.argv[0] = sys.executable
        manager.start_kernel(stdout=sys.stderr)
        client = manager.blocking_client()
        client.start_channels()
        client.wait_for_ready()

        def run(cell, value="None"):
            reply = client.execute(cell, user_expressions={"v": value}, reply=True)["content"]
            assert reply["status"] == "ok", reply
            return ast.literal_eval(reply["user_expressions"]["v"]["data"]["text/plain"])

        run(SET_UP.format(jobs=str(Path(__file__).parents[1]), cache=cache))
        run(MODEL)
        yield {"cache_hits": run(DATA, "len(hits)"), "pid": manager.provisioner.pid}
        seen = run(f"seen = truth.train(step, {seconds}, every=10)", "seen")
        yield seen | {"launches": {"jit_update": seen["steps"]}}
        manager.shutdown_kernel(now=True)
