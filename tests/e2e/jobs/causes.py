"""Slowdowns that users of JAX have reported. With "mended", each follows its finding's advice.

A job says how long its mean step was, by its own clock.
"""

import dataclasses
import functools
import gc
import multiprocessing
import os
import queue
import subprocess
import tempfile
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from troubles import loop, make_step


def timed(body, seconds=2.0):
    body(0)
    yield None
    began = time.monotonic()
    steps = loop(body, seconds)
    yield {"step_ns": (time.monotonic() - began) / steps * 1e9}


def collecting(how, mended=""):
    """Two million objects are walked again and again: by a call, or as more are made."""
    step, pauses, _hoard = make_step(), [], [[n] for n in range(2_000_000)]

    def body(n):
        step()
        if how == "called" and n % 20 == 19:
            gc.collect()  # @collect
        if how == "automatic":
            [[n] for n in range(50_000)]  # @allocate

    gc.collect()
    if how == "automatic":
        gc.set_threshold(700, 10, 10)
    if mended:
        gc.freeze()
        gc.collect()
    gc.callbacks.append(lambda *_: pauses.append(time.monotonic_ns()))
    for said in timed(body):
        yield said and said | {"gc_ns": sum(pauses[1::2]) - sum(pauses[::2])}
        pauses.clear()


def early_stalls(what, size="8"):
    """A loop too fast to be probed all the time is held up while it still is, and never again.

    At a larger size each launch goes to another thread, so scheduling has gaps too.
    """
    from flax import serialization

    step, _hoard = make_step(size=int(size)), [[n] for n in range(1_000_000)]
    state = {f"w{n}": np.ones(1) for n in range(20_000)}
    stall = {
        "collect": gc.collect,
        "sleep": lambda: time.sleep(0.1),
        "save": lambda: serialization.to_bytes(state),
    }[what]
    gc.collect()
    gc.disable()
    yield "ready"
    began, stalled = time.monotonic(), 0
    for _ in range(3):
        for _ in range(10):
            step()
        stalled -= time.monotonic()
        stall()
        stalled += time.monotonic()
    while time.monotonic() < began + 20 * min(stalled, 0.3):
        step()
    yield stalled * 1e9


def regular_stalls(every, seconds, at_first="0"):
    """Neither its launches nor its scheduling can be probed all the time, except at first."""
    step = make_step(size=2000)
    yield "ready"
    for _ in range(int(at_first)):
        for _ in range(10):
            step()
        time.sleep(0.15)
    end, stalled = time.monotonic() + 4, 0
    while time.monotonic() < end:
        until = time.monotonic() + float(every)
        while time.monotonic() < until:
            step()
        stalled -= time.monotonic()
        time.sleep(float(seconds))  # @regular
        stalled += time.monotonic()
    yield stalled * 1e9


@dataclasses.dataclass(frozen=True)
class Options:
    depth: int
    rate: int


class Settings:
    def __init__(self):
        self.rate = 2

    def apply(self, x):
        return x * self.rate


def recompiling(what, mended=""):
    devices = Mesh(np.array(jax.devices()), ("data",))
    work, x, kept = make_step(), jnp.ones(64), Settings()

    @functools.partial(jax.jit, static_argnames=() if mended else "rate")
    def decay(x, rate):
        return x * rate

    @jax.jit
    def total(batch):
        return sum(leaf.sum() for leaf in jax.tree.leaves(batch))

    scale = jax.jit(lambda x, options: x * options.rate, static_argnums=-1)

    def bump(_, carry):
        return carry + 1

    def one_changed(n, one, other):
        """A batch that is new, and differs in one leaf from the one before."""
        return {f"w{bit}": one if (n ^ n >> 1) >> bit & 1 else other for bit in range(8)}

    def both_ways(batch):
        return decay(batch, rate=1), decay(batch, rate=2)

    sharded = jax.device_put(x, NamedSharding(devices, PartitionSpec("data")))
    copied = jax.device_put(x, NamedSharding(devices, PartitionSpec()))
    calls = {
        "keyword": lambda n: decay(x, rate=0.5 + n),
        "position": lambda n: decay(x, 0.5 + n),
        "object": lambda n: scale(x, Options(2, n)),
        "body": lambda n: jax.lax.fori_loop(0, 5, bump if mended else lambda _, c: c + 1, x),
        "function": lambda n: jax.jit(lambda x: x + 1)(x),
        "structure": lambda n: total({"tokens": x, f"extra{n}": x}),
        "weak": lambda n: total(one_changed(n, 1.0, np.float32(1))),
        "sharding": lambda n: total(one_changed(n, copied, sharded)),
        "modes": lambda n: both_ways(np.ones(n + 1, "float32")),
        "counter": lambda n: (setattr(kept, "rate", n), scale(np.ones(n + 1), kept)),
        "identity": lambda n: scale(x, Settings()),
        "method": lambda n: jax.jit(Settings().apply)(x),
    }
    yield from timed(lambda n: (what in ("weak", "sharding") or work(), calls[what](n)), 0.7)


def slow_dispatch(why, mended=""):
    @jax.jit
    def logged(x):
        if why == "effect" and not mended:
            jax.debug.callback(lambda: None, ordered=True)
        return jnp.sin(x).sum()

    call, x = jax.grad(logged) if why == "transformed" else logged, jnp.ones(8)
    call = jax.jit(call) if mended else call
    yield from timed(lambda n: call(x).block_until_ready())  # @slow


def eager(what, mended=""):
    work, x = make_step(300_000), jnp.arange(200.0)

    def arithmetic(y):
        for _ in range(200):
            y = jnp.sin(y)  # @arithmetic
        return y

    bodies = {
        "indexing": lambda: [float(x[n]) for n in range(200)],  # @indexing
        "indexing mended": lambda: [float(value) for value in np.asarray(x)],
        "arithmetic": lambda: arithmetic(x),
        "arithmetic mended": functools.partial(jax.jit(arithmetic), x),
    }
    body = bodies[f"{what} {mended}".strip()]
    yield from timed(lambda n: (what == "indexing" and work(), jax.block_until_ready(body())))


def tiny_ops(mended=""):
    def turn(carry, _):
        if mended:
            return jnp.sin(carry) * jnp.roll(carry, -1), None
        return [jnp.sin(a) * b for a, b in zip(carry, carry[1:] + carry[:1], strict=True)], None

    def total(start):
        return sum(jax.lax.scan(turn, start, None, length=500)[0])  # @scan

    start = jnp.arange(40.0)
    start, gradient = start if mended else list(start), jax.jit(jax.grad(total))
    yield from timed(lambda n: jax.block_until_ready(gradient(start)))


def loop_copies(mended=""):
    def turn(i, table):
        if mended:
            rows = jnp.stack([table[i + 1] + 1, table[i + 1], table[i] * 2])
            return jax.lax.dynamic_update_slice_in_dim(table, rows, i, 0)
        return table.at[i].set(table[i + 1] + 1).at[i + 2].set(table[i] * 2)

    refresh = jax.jit(lambda table: jax.lax.fori_loop(0, 20, turn, table))  # @refresh
    table = jnp.ones((2048, 1024))
    yield from timed(lambda n: refresh(table).block_until_ready())


def folding(size=600, mended=""):
    """XLA computes with the array that the function closed over, as it compiles."""
    table = np.random.default_rng(0).normal(size=(int(size), 600)).astype("float32")

    def lookup(x, given=None):
        return x + jnp.cumsum(jnp.asarray(table) if given is None else given, 0).max()

    jnp.zeros(1)
    yield None
    began = time.monotonic()
    jax.jit(lookup)(1.0, table if mended else None).block_until_ready()  # @lookup
    yield {"step_ns": (time.monotonic() - began) * 1e9}


def checkpointing(mended=""):
    import orbax.checkpoint as ocp

    step = make_step()
    state = {f"w{n}": jax.random.normal(jax.random.key(n), (2048, 1024)) for n in range(4)}
    held = []
    with tempfile.TemporaryDirectory() as folder:
        options = ocp.CheckpointManagerOptions(enable_async_checkpointing=False, max_to_keep=1)
        manager = ocp.CheckpointManager(folder, options=options)

        def body(n):
            step()
            if n and n % (4000 if mended else 40) == 0:
                began = time.monotonic_ns()
                manager.save(n, args=ocp.args.StandardSave(state))  # @save
                held.append(time.monotonic_ns() - began)

        manager.save(0, args=ocp.args.StandardSave(state))
        for said in timed(body, 3.0):
            yield said and said | {"checkpoint_ns": sum(held)}


def walking(mended=""):
    from flax import nnx

    model = nnx.Sequential(*[nnx.Linear(8, 8, rngs=nnx.Rngs(n)) for n in range(12)])
    forward, x = nnx.jit(lambda model, x: model(x)), jnp.ones(8)
    call = functools.partial(forward, model)
    if mended:
        graph, state = nnx.split(model)
        leaves, tree = jax.tree.flatten(state)
        forward = jax.jit(lambda leaves, x: nnx.merge(graph, tree.unflatten(leaves))(x))
        call = functools.partial(forward, leaves)
    yield from timed(lambda n: call(x).block_until_ready())  # @walk


def chatty():
    """Its one launch is shorter than the probes on it."""
    add, x = jax.jit(lambda x: x + 1), jnp.ones(4)
    yield from timed(lambda n: add(x))


def long_turn():
    """After some short executions comes one that does not end."""
    count = jax.jit(lambda turns, x: jax.lax.fori_loop(0, turns, lambda _, x: jnp.sin(x), x))
    x = jnp.ones(100_000)
    count(2, x).block_until_ready()
    yield None
    for _ in range(20):
        count(2, x).block_until_ready()
    count(10**9, x).block_until_ready()


def steady(work):
    step, x = jax.jit(lambda x: jnp.sin(x) * jnp.cos(x)), jnp.ones(int(work) * 100_000)
    yield from timed(lambda n: step(x).block_until_ready())


def augment(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(10_000))  # @augment


def load(batches, go, how):
    go.wait()
    if how == "reading":
        command = ["sh", "-c", "while echo; do sleep 0.03; done"]
        source = subprocess.Popen(command, stdout=subprocess.PIPE)
    while True:
        if how == "reading":
            source.stdout.readline()  # @read
        else:
            augment(0.03 if how == "computing" else 0.01)
        batches.put(0)


def starved(how, mended=""):
    """Its input comes from another process, or from a thread that reads."""
    context = multiprocessing.get_context("fork")
    batches, go = queue.Queue(2) if how == "reading" else context.Queue(2), context.Event()
    kind = threading.Thread if how == "reading" else context.Process
    workers = [kind(target=load, args=(batches, go, how), daemon=True) for _ in range(2)]
    for worker in workers[: 1 + bool(mended)]:
        worker.start()

    step = make_step(1000)
    go.set()
    for said in timed(lambda n: (batches.get(), step())):
        yield said or getattr(workers[0], "pid", os.getpid())


def decode(_):
    time.sleep(0.03)  # @decode


def starved_by_pool():
    """A thread of the pool's passes each result on."""
    batches = multiprocessing.get_context("fork").Pool(1).imap(decode, range(10_000))
    step = make_step(1000)
    yield from timed(lambda n: (next(batches), step()))
