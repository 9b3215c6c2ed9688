"""JAX jobs for the rig of tests/cuda, where each kernel takes a known time."""

import ctypes
import gc
import importlib
import queue
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
from corpus import truth
from jax.profiler import StepTraceAnnotation, TraceAnnotation
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def totals():
    """What the driver has run so far: the kernels and their time, for each device."""
    words = (ctypes.c_uint64 * 16).in_dll(ctypes.CDLL("libcuda.so.1"), "standin_totals")
    return np.array(words).reshape(8, 2)


@jax.jit
def model(a, b, c, d):
    with jax.named_scope("encoder"), jax.named_scope("project"):
        projected = a @ a.T  # @project
    with jax.named_scope("wave"):
        wave = jnp.sin(b) + 1  # @wave
    with jax.named_scope("twin0"):
        c = jnp.exp(c) * c
    c, d = jax.lax.optimization_barrier((c, d))
    with jax.named_scope("twin1"):
        d = jnp.exp(d) * d
    with jax.named_scope("total"):
        total = a.sum(0)
    return projected, wave, c, d, total


def warm_model(size=256, device=None):
    """Returns a function that launches it. Its graph is built by then."""
    arguments = [jax.device_put(np.ones((size, size), "float32"), device)] * 4
    for _ in range(3):
        jax.block_until_ready(model(*arguments))
    return lambda: model(*arguments)


def train(launch, count):
    for n in range(int(count)):
        with StepTraceAnnotation("train", step_num=n):
            with TraceAnnotation("load batch"):
                time.sleep(0.003)  # @load
            jax.block_until_ready(launch())


def steps(count):
    launch = warm_model()
    yield "ready"
    while True:
        train(launch, count)
        yield "done"


def from_the_start(count):
    train(warm_model(), int(count) - 3)
    return iter(())


def frees_a_module(count):
    launch, other = warm_model(), jax.jit(lambda x: x * 2)
    other(jnp.ones(4)).block_until_ready()
    yield "ready"
    train(launch, 1)
    other.clear_cache()
    del other
    gc.collect()
    train(launch, int(count) - 1)
    yield "done"


def namesakes():
    """Two modules of one name, on two devices."""
    small, big = (warm_model(size, jax.devices()[n]) for n, size in enumerate((128, 512)))
    yield "ready"
    jax.block_until_ready([small(), big(), big(), big()])
    yield "done"


def eager(count):
    x = jnp.ones((64, 64))
    jnp.sin(x).block_until_ready()
    yield "ready"
    for _ in range(int(count)):
        jnp.sin(x)  # @once
        jnp.sin(jnp.sin(x)).block_until_ready()  # @twice
    yield "done"


def runs_ahead(style, seconds=1):
    """Of its two functions, one takes longer to queue and the other to run."""

    @jax.jit
    def many(xs):
        return [jnp.sin(x) for x in xs]

    @jax.jit
    def heavy(x):
        return (x @ x.T).sum()

    xs, x = [jnp.ones(8 + n) for n in range(30)], jnp.ones((256, 256))

    def step(n):
        many(xs)
        return heavy(x)

    def annotated(n):
        with StepTraceAnnotation("train", step_num=n):
            return step(n)

    float(step(0)), float(step(1))
    yield "ready"
    before = totals()
    seen = truth.train(annotated if style == "annotated" else step, seconds, every=10)
    yield seen | {"gpu_ns": int((totals() - before)[0, 1]) / seen["steps"]}


def busy_for(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:  # @spin
        pass  # @spin too


def held_up(cause, count=20):
    """Between its launches the GPU waits, for one cause."""
    launch, batches = warm_model(), queue.SimpleQueue()
    big = np.ones(8 << 20, "float32")
    yield "ready"
    for n in range(int(count)):
        if cause == "python":
            busy_for(0.03)
        elif cause == "input":
            threading.Timer(0.03, batches.put, [n]).start()
            batches.get()  # @input
        elif cause == "compile" and n % 5 == 1:
            jax.jit(lambda x, n=n: x * n)(big[:4])  # @compile
        elif cause == "transfer":
            jax.device_put(big).block_until_ready()  # @transfer
        jax.block_until_ready(launch())
    yield "done"


def dispatch_bound(count):
    nudge, x = jax.jit(lambda x: x + 1), jnp.ones(8)
    nudge(x).block_until_ready()
    yield "ready"
    for n in range(int(count)):
        with StepTraceAnnotation("train", step_num=n):
            for _ in range(20):
                x = nudge(x)  # @nudge
    x.block_until_ready()
    yield "done"


def sharded(count):
    mesh = Mesh(jax.devices(), "data")
    x = jax.device_put(np.ones((64, 256), "float32"), NamedSharding(mesh, PartitionSpec("data")))

    @jax.jit
    def reduce(x):
        with jax.named_scope("local"):
            y = jnp.sin(x)
        with jax.named_scope("across"):
            return y.sum(0)  # @across

    for _ in range(3):
        reduce(x).block_until_ready()
    yield "ready"
    before = totals()
    for _ in range(int(count)):
        reduce(x).block_until_ready()
    yield (totals() - before)[: len(jax.devices()), 1].tolist()


def synchronous(name, seconds):
    """Small programs that wait for each step."""
    x = jnp.ones((512, 256))
    if name == "two_products":

        @jax.jit
        def chain(x, narrow, wide):
            with jax.named_scope("small"):
                y = jnp.tanh(x @ narrow)
            with jax.named_scope("large"):
                return y @ wide  # @large

        call, arguments = chain, (x, jnp.ones((256, 256)), jnp.ones((256, 4096)))
    else:
        from flax import nnx

        class Model(nnx.Module):
            def __init__(self, rngs):
                self.wide = nnx.Linear(256, 2048, rngs=rngs)
                self.narrow = nnx.Linear(2048, 64, rngs=rngs)

            def __call__(self, x):
                x = self.wide(x)  # @wide
                return self.narrow(nnx.relu(x))

        call, arguments = nnx.jit(lambda model, x: model(x)), (Model(nnx.Rngs(0)), x)

    def step(n):
        call(*arguments).block_until_ready()

    step(0), step(1)
    yield "ready"
    marks = [time.monotonic_ns()]
    while marks[-1] - marks[0] < float(seconds) * 1e9:
        step(len(marks))
        marks.append(time.monotonic_ns())
    yield truth.summarise(marks)


def counted(job, *arguments):
    """Another job, with its kernels' time added to its last answer."""
    module, function = job.rsplit(".", 1)
    parts = getattr(importlib.import_module(module), function)(*arguments)
    yield next(parts)
    before = totals()
    yield next(parts) | {"kernel_ns": int((totals() - before)[:, 1].sum())}


def far_ahead():
    """When it is ready, it has queued more work than a short recording outlasts."""
    launch = warm_model()
    queued = [launch() for _ in range(20)]
    yield "ready"
    queued += [launch() for _ in range(5)]
    queued[14][0].block_until_ready()
    yield "done"


def across_devices(style):
    """Each step uses the next device while Python works on, or each of them in turn."""
    devices, stage = jax.devices(), jax.jit(jnp.sin)
    xs = [stage(jax.device_put(np.ones(64, "float32"), device)) for device in devices]
    x = jax.block_until_ready(xs)[0]
    yield "ready"
    for n in range(40):
        with StepTraceAnnotation("train", step_num=n):
            if style == "in turn":
                for device in devices:
                    x = stage(jax.device_put(x, device)).block_until_ready()
            else:
                stage(xs[n % len(devices)])
                busy_for(0.01)
    yield "done"


def prefetches():
    launch, batches = warm_model(), queue.Queue(2)

    def prefetch():
        for _ in range(30):
            time.sleep(0.005)
            batches.put(jax.device_put(np.ones(1 << 16, "float32")))  # @prefetch

    yield "ready"
    threading.Thread(target=prefetch).start()
    for _ in range(30):
        batches.get()
        jax.block_until_ready(launch())
    yield "done"
